"""Admission: decide whether a write is allowed, and edit it on its way in. Start at `pipeline.Admission`.

    request           `AdmissionRequest` goes in, and `AdmissionResponse` comes out
    pipeline          what /mutate and /validate run, and in which order
    target            what the pipeline needs to know about a kind
    per_version       the pipeline for a kind that only the API server can convert
    hooks             users' checks and mutators, and how they are called
    annotations       refuses one that is annotated with another version's model
    checks, mutators  running them for one write
    refused_edits     leaves out a mutator's edit that would make an older object unwritable
    subresources      a Scale, a Binding or an Eviction, as the write that it amounts to
    views             one object in each version, converted on demand
    updates           what an update changes
    immutable_fields  `Resource.immutable`; `immutable_helper` has the function of that name
    equivalence       what is only another spelling, and so no change to those
    deprecations      `Resource.deprecated`
    modes             what `--check-mode` may change
    simulate          a whole write without a cluster, for `crdhook validate` and the test client
    unknown_fields    its "did you mean" for a field that the schema lacks
    lookup/           the parameter `cluster`, through which a check reads other objects
    lossless/         the built-in mutator and checks, which protect the stash

Nothing here knows of HTTP: `server.admit` turns an AdmissionReview into a `AdmissionRequest`.
"""
