"""A real API server on loopback, for tests. It has no nodes or controllers, so no pod runs.

Start at cluster.py: a `Cluster` runs etcd and kube-apiserver (control_plane.py) and any `crdhook serve` (server.py),
and waits until the API server acts on a change (sync.py). fixtures.py lets a run of pytest share one.
"""
