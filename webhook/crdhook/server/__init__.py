"""The HTTPS service."""
