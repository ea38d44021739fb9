"""What each replica keeps right in the background: the Secret, the CRDs and the webhook configurations.

A replica is one pod of `crdhook serve --service`. Each runs a `Reconciler`, and none is a leader: they all work out
the same result, and write it under a resourceVersion precondition. Start at `Reconciler._reconcile`, which is one pass.
"""
