"""A real API server on loopback, for tests."""
