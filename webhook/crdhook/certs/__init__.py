"""Issuing, reloading and rotating certificates."""
