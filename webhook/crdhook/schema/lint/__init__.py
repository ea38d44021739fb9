"""The rules by which the API server refuses a CRD, and a few slips that it accepts although they cannot work.

`crdhook check` starts at `crd.lint`. Models are held to the same rules when they load.

| Module | What it judges |
|---|---|
| `crd` | Names, and each version's columns, scale and selectable fields |
| `tree` | A whole schema: its root, embedded objects, and where defaults may stand |
| `nodes` | The keywords of one node. It calls `branches`, `lists` and `validations` |
| `bounds` | Numeric limits that refuse every value |
"""
