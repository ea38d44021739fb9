"""The annotation in which a Go webhook keeps what a version cannot hold: a snapshot of the object in another version.

| Module | Job |
|---|---|
| `snapshot` | One such annotation: what a user declares, and reading and writing its JSON |
| `stash` | Presents snapshots as stash records, so that nothing else has to know of them |
| `finder` | Notices annotations of this sort that an app does not declare |
"""
