"""Structural schemas: from models and from CRDs, with paths and validation."""
