"""What an install consists of, as plain objects. Nothing here talks to a cluster. Start at `manifests`.

The objects are described once, with one of `slots` wherever the user's `values` decide. `crdhook manifests` fills the
slots in, and `chart` writes them as Helm expressions. `webhooks` has what `register` and the replicas write.
"""
