"""Test support."""

from crdhook.testing.strategies import objects

__all__ = ["objects"]
