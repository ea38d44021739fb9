"""Users' code that does not return: finding it, naming it, and serving on without it."""
