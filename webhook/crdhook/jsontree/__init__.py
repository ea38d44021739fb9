"""Plain JSON values: paths into them, edits and differences. Nothing here knows of schemas."""
