"""Plain JSON values: paths into them, edits and differences. Nothing here knows of schemas.

Every review passes through this code, which is why it tests types with `type(value) is dict`. Values may share
subtrees, so nothing here changes its argument. `MISSING` stands for an absent value, and None for null.
"""
