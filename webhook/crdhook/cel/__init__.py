"""A schema's `x-kubernetes-validations`, judged as the API server judges them. Start at `validator` or `lint`.

cel-expr-python parses, type-checks and runs the rules. It is an extra, and only `rules.load_compiler` imports it.
This package adds what Kubernetes adds to CEL:

    shapes       the CEL type of each place in a schema
    checker      rule text -> a typed syntax tree (`syntax`), whose literals `literals` vets
    rewrite      that tree -> one that calls `library` and `equality` where Kubernetes differs from the engine
    cost         the rules that pass here, but may be too costly for the API server
    program      runs the tree on `values`, and words errors as the API server does
"""
