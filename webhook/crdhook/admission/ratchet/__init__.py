"""Excusing the violations that the stored object has already."""
