"""What each replica keeps right in the background: the Secret, the CRDs and the webhook configurations.

A replica is one pod of `crdhook serve --service`. Each runs a `Reconciler`, and none is a leader: they all work out
the same result, and write it under a resourceVersion precondition.

| Module | Job |
|---|---|
| `reconciler` | One pass, and when to make the next. Start at `Reconciler._reconcile`. |
| `watches`, `live_kinds` | Hearing of a change, and reading again only the kind that it concerns |
| `secret` | The shared certificates |
| `routing`, `rollout` | When calls to the Service will reach pods, and only pods of this release |
| `strays` | The configurations of another release |
| `drift`, `renamed` | Faults that a replica reports but cannot repair |
| `backoff`, `notices` | Not writing too often, and not logging too often |
"""
