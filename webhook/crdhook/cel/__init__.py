"""A schema's `x-kubernetes-validations`, judged as the API server judges them. Start at `validator`.

cel-expr-python parses, type-checks and runs the rules. It is an extra, and only `rules.load_compiler` imports it.
This package adds what Kubernetes adds to CEL:

    shapes   the CEL type of each place in a schema
    checker  rule text -> a typed tree (`syntax`) -> one that calls `library` and `equality` where Kubernetes differs
    program  runs that tree on `values`, and words errors as the API server does
"""
