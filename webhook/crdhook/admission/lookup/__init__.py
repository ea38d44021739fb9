"""Look-ups: how a check or mutator reads other objects. Start at `view.ClusterView`, the parameter `cluster`.

    kinds     what `looks_up=` declares
    query     one question, and the `LookupReader` that answers it
    snapshot  remembers the answers, so that they are the same throughout a review

Nothing here does I/O. The readers are in `cluster.lookups`, and come in through `Admission.configured`.
"""
