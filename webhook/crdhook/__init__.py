"""Lossless conversion and admission webhooks for Kubernetes CRDs."""
