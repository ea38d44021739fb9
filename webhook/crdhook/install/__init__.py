"""What an install consists of, as plain objects. Nothing here talks to a cluster.

Start at manifests.py, which lists the objects for `crdhook manifests`. workload.py has those that run the server, and
rbac.py its permissions. webhooks.py has the parts that point the API server at it; `register` and the reconciler
write the same parts, so that the three never disagree.
"""
