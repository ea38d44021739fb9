"""What a CRD says, and what the API server makes of it. Nothing here knows of models or of conversion.

crd, structural                  a CRD's names and versions, and the shape of each version. Start here
validation, formats, objectmeta  pruning and validating an object
amounts                          durations and quantities
lint, lint_schema                whether the API server would accept a CRD
changes                          what replacing a CRD would break
managed_fields                   who owns which field
"""
