"""From pydantic models to a CRD, and from JSON to model instances. Pydantic only declares here; it validates nothing.

| Module | Job |
|---|---|
| `crd` | A whole CRD from its `Version`s. Start here. |
| `translate` | The schema of a model, type by type |
| `keywords`, `markers` | What `Field` and markers such as `ListMap` add to a node of that schema |
| `descriptions` | Kubernetes' own descriptions, for a version that asks for them |
| `verify` | Refusing a node that the API server would, in the words of models |
| `instances`, `objects` | JSON as instances, and their edits as JSON again; the same for whole objects |
| `wire`, `annotations` | Names and values as JSON; the alternatives of a type |
| `unsupported` | The error for a construct that a CRD cannot express |
| `base`, `kubernetes` | `Model`, and the base of the models in `crdhook.k8s` |
| `meta`, `version` | The shared types and options that `crdhook.fields` exports |
"""
