"""Issuing, reloading and rotating certificates. Nothing here talks to a cluster.

The server gets its certificate in one of two ways, and both end in `Tls.use` (tls.py):

- from files that someone else maintains (folder.py);
- from a Secret that the replicas share. rotation.py decides what it should hold, secret_format.py says how that is
  stored, and `cluster.reconcile.secret` reads and writes it.

issue.py makes the certificates. A "leaf" is a serving certificate, and a "bundle" is the CAs in a `caBundle`.
"""
