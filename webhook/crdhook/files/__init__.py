"""Reading and writing manifests as kubectl does.

Reading starts at `documents.read_documents`, and changing a file at `rewrite.rewrite`.

| Module | Job |
|---|---|
| `sources` | Files, folders and standard input as text, and text back into files |
| `documents` | A file's text as documents, and a document as objects |
| `syntax`, `jsonstream` | A document's YAML or JSON as parser events |
| `nodes`, `scalars` | Those events as values, each with the place where it was written |
| `slips` | A syntax error, explained as the common slip that caused it |
| `crd` | A CRD from a file |
| `diff` | Two texts as a unified diff |
| `emit` | A value as new YAML |
| `embedded` | YAML inside a string field, for `yaml_to_object` and `object_to_yaml` |
| `rewrite` | A document with a new value, and its old comments. It calls `editor`, `layout` and `origins` |
"""
