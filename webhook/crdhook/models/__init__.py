"""From pydantic models to a CRD, and from JSON to model instances."""
