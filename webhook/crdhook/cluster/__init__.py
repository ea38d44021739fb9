"""Everything that talks to an API server.

client.py is the face: `ApiClient` takes paths and gives dicts. Below it, transport.py sends and retries, and access/
finds the cluster and logs in as kubectl would.

"Wiring" is what points a cluster at the server: a CRD's `spec.conversion`, and the two webhook configurations.
register.py writes it once, for a URL. reconcile/ keeps it right for a Service, one `Link` (wiring.py) at a time.
"""
