"""Issuing, reloading and rotating certificates. Nothing here talks to a cluster.

`tls` serves a pair, from a folder or from the Secret that the replicas share. `rotation` decides what that Secret
should hold, and `cluster.secret` reads and writes it.

A "leaf" is a serving certificate, and a "bundle" the CAs of a caBundle.
"""
