"""What an install consists of, as plain objects. Nothing here talks to a cluster.

The objects are described once, with a slot wherever a user's values decide. `crdhook manifests` fills the slots in,
and `crdhook chart` writes them as Helm expressions.

| Module | Job |
|---|---|
| `manifests` | All the objects, in order. Start here. |
| `values` | What users may set, with defaults |
| `slots`, `derived` | How an object depends on the values |
| `chart`, `helm` | The chart's files, and objects as template text |
| `workload`, `rbac`, `lookups` | What runs the server, and its permissions |
| `webhooks`, `exemptions` | What points the API server at it. `register` and the reconciler write the same. |
| `monitoring`, `cert_manager`, `network_policy` | What a value switches on |
| `names` | Names and paths that every command must agree on |
"""
