"""One apply for each release: the replicas take the CRDs to what the Deployment's newest pods have.

One rule sets the order: whatever the API server may send to a pod, or get back from it, both must know. So

    a version enters the CRD after the rollout, and leaves it before: old pods clear it while the new one is unready
    a field enters the CRD before the rollout, and leaves it after, once no object has a value in it

No step remembers anything. Each reads the cluster, and writes under a resourceVersion precondition, so any replica may
be killed at any point, and two that both believe they lead only waste work.

    replica    the thread in each pod. Start at `Releases._pass`
    readiness  what a new pod does, and waits for, before it takes calls
    steps      what the leader does to one CRD
    fields     schemas that have the fields of two releases
    stamp      the annotation that says which release a CRD has reached
    lease      who leads
    status     what `crdhook wait` and `doctor` say

`cluster.rollout` tells which pods there are, and what they know.
"""
