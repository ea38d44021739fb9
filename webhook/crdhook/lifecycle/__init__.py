"""What looks at, or rewrites, every object of a kind in a cluster. Each command fills in a `report.Report`.

    audit       before a release: would this app convert and accept every live object?
    release     the replicas' own way from one release to the next, by means of the next two
    migrate     after the storage version has changed: store every object in the new one
    retire      before a version is removed: migrate, and move its `ownership`
    unregister  before the server is uninstalled: detach the CRD from the webhook
    doctor      at any time: why can the API server not use the webhook?

Here `live` is the CRD as the cluster has it, and `app` is the one that the local code declares.
"""
