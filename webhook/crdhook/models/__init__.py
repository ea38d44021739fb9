"""From pydantic models to a CRD, and from JSON to model instances. Pydantic only declares here; it validates nothing.

`crd` makes a whole CRD, `translate` the schema of a model, and `markers` what annotations add to one node of that.
`instances` goes from JSON to models and back, and `base` has `Model` and the types that every API shares.
"""
