"""What each replica keeps right in the background: the Secret, the CRDs and the webhook configurations.

A replica is one pod of `crdhook serve --service`. Each runs a `Reconciler`, and none is a leader: they all work out
the same result, and write it under a resourceVersion precondition.

| Module | Job |
|---|---|
| `reconciler` | One pass, and when to make the next. Start at `Reconciler._reconcile`. |
| `watches`, `live_kinds` | Hearing of a change, and reading again only the kind that it concerns |
| `secret` | The certificates, shared or mounted |
| `routing` | When calls to the Service will reach pods |
| `leftovers`, `roles` | The webhooks and the permissions of other releases |
| `drift`, `renamed` | Faults that a replica reports but cannot repair |
| `backoff`, `notices` | Not writing too often, and not logging too often |
"""
