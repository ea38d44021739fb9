"""The commands that look at, or rewrite, every object of a kind in a cluster. Each fills in a `report.Report`.

In the order of a version's life, which is also a good order to read them in:

    audit       before a release: would this app convert and accept every live object?
    migrate     after the storage version has changed: store every object in the new one
    retire      before a version is removed: migrate, and clear it out of managedFields and stashes
    unregister  before the server is uninstalled: detach the CRD from the webhook
    doctor/     at any time: why can the API server not use the webhook?

What they are built from:

    api             the API server, with a rate limit, retries and paging
    writers         which field managers write in which version
    stashed         which stash entries are real data
    legacy          a Go webhook's annotation: audit reports it, and migrate has it moved
    side_by_side    for audit: each object in every version at once
    differences     for audit: what clients would read differently
    storage_switch  for migrate: waiting until no write can land in the old version
    lost_owners     for migrate: keeping the API server from erasing managedFields
    ownership       for retire: moving managedFields to another version

Here `live` is the CRD as the cluster has it, and `app` is the one that the local code declares.
"""
