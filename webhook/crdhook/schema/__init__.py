"""What a CRD says, and what the API server makes of it. Nothing here knows of models or of conversion.

| Module | Job |
|---|---|
| `definition`, `structural` | A CRD's names and versions, and the shape of each version. Start here. |
| `validation` | Pruning and validating an object. It calls `formats` and `numbers`; `objectmeta` judges metadata. |
| `openapi`, `lint` | Whether a CRD is well formed, and whether the API server would accept it |
| `names`, `json_paths` | The forms of a CRD's names, and its paths to its own fields |
| `changes`, `crd_changes` | What replacing a schema or a CRD would break |
| `unknown` | The fields of an object that its schema lacks |
| `managed_fields` | Who owns which field |
"""
