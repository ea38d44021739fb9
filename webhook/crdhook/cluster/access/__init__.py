"""Reach the cluster that kubectl would, as the user that kubectl would be.

The `kubernetes` package loads a cluster and a user into a connection pool (connection.py). The other files stand in
for the steps that it takes differently from kubectl, and each says how.
"""
