"""Reach the cluster that kubectl would, as the user that kubectl would be.

`kubeconfig.find_target` chooses the cluster and the user, and a `login.Session` gives a `Connection` for them.

The `kubernetes` package, called "the package" in these files, loads a cluster and a user into a connection pool
(connection.py). The other files stand in for the steps that it takes differently from kubectl, and each says how.
"""
