"""From pydantic models to a CRD, and from JSON to model instances. Pydantic only declares here; it validates nothing.

| Module | Job |
|---|---|
| `crd` | A whole CRD from its `Version`s. Start here. |
| `translate` | The schema of a model, type by type |
| `keywords`, `markers` | What `Field` and markers such as `ListMap` add to a node of that schema |
| `verify` | Refusing a node that the API server would, in the words of models |
| `instances` | The objects that checks and mutators get, and their edits as JSON again |
| `wire`, `annotations` | Names and values as JSON; the alternatives of a type |
| `unsupported` | The error for a construct that a CRD cannot express |
| `shared`, `kubernetes` | The bases of the models that crdhook ships, those of `crdhook.k8s` among them |
| `meta`, `version` | The shared types and options that `crdhook.fields` exports |
"""
