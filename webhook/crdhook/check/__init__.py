"""The search for objects on which an app goes wrong: the engine of `crdhook check`.

`findings` gathers it all. For conversion, `search` makes cases, has each judged, and shrinks those that break a law.

| Module | Job |
|---|---|
| `generate`, `texts` | Valid objects and strings for a schema |
| `client_edits` | What clients do to objects: edits, and partial or wrongly typed objects |
| `round_trip` | One pair of versions, converted with and without the stash |
| `cases` | One object, one pair of versions, and edits to make in between |
| `judge` | The five laws, for one case. It calls `rule_faults`, `stored_trip` and `edits_win` |
| `scopes`, `tracing` | Verifying and suggesting the `reads` of a `function` |
| `speed` | Rules that take too long |
| `observations` | What judging gives back |
| `shrink` | A failing case, cut down to a few lines |
| `releases`, `lost_hooks` | For `crdhook diff`: where two releases convert differently; the checks that are gone |
| `hooks`, `hook_runs`, `hook_code` | The search for checks and mutators; one run; what their source says |
| `rounding` | Fields that one version shows coarser than another |
| `versions` | Drafts, and mistakes in enums, scale and columns |
| `limits` | What the CRD and the steps show without any object |

Throughout, the *source* is the version that the object starts in, and the *target* is the one that it visits.
"""
