"""The readers that answer the look-ups of checks and mutators: `live` from the API server, `offline` from objects."""
