"""Everything that talks to an API server, through `client.ApiClient`.

"Wiring" is what points a cluster at the server: a CRD's `spec.conversion`, and the two webhook configurations.

    kubeconfig, login, connection  reaching the cluster that kubectl would, as the same user
    wiring, tokens                 one piece of wiring, and `register`; the secret path of the API server's calls
    reconciler                     what each replica keeps right, with `secret`, `roles` and `watches`
    rollout                        which pods there are, and what they know
    lookups, offline               the readers behind a check's `cluster`
"""
