"""Plain JSON values: paths into them, edits and differences. Nothing here knows of schemas.

Every review passes through this code, which is why it tests types with `type(value) is dict`. Values may share
subtrees, so nothing here changes its argument. `MISSING` stands for an absent value, and None for null.

| Module | Job |
|---|---|
| `values` | Encoding, copying and comparing, as the API server does |
| `paths`, `children` | Naming a place in a value, and reading it |
| `edit`, `order` | A changed copy of a value |
| `diff`, `patch` | Where values differ, as paths or as a JSON Patch |
| `fingerprints` | A short hash of a value |
| `bisect` | Which of many changes do no harm |
| `nesting` | Objects that are thousands of levels deep |
"""
