"""Checks, ratcheting, mutation and the guard."""
