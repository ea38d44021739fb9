"""Everything that talks to an API server, through `client.ApiClient`.

"Wiring" is what points a cluster at the server: a CRD's `spec.conversion`, and the two webhook configurations.
"""
