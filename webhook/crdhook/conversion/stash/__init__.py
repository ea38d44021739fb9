"""What a version cannot express: saved on the way out, and restored on the way back.

| Module | Job |
|---|---|
| `format`, `inflate` | The stored text: records of entries |
| `annotation`, `status_note` | Where in an object that text lives |
| `save` | Finds what a step would lose, by converting back and comparing |
| `restore` | Puts entries back, unless that would undo a client's edit (`contradictions`) |
| `locate`, `list_identity` | Where an entry belongs after its lists were edited |
| `earlier_tables` | The same, for lists as releases 0.1.0 and 0.2.0 described them |
| `provenance`, `way` | Telling a client's edit from a change of the app |
| `doubts` | Telling a dropped copy from a loss |
| `empty_lists` | Parents that server-side apply takes for unused |
| `later_fields` | Fields of a CRD that is ahead of this app |

Three forms of one object recur. The *original* is in the entries' version. *Returned* is the original after the rules
have taken it to the other version and back. *With defaults* is the same, had the API server defaulted it over there:
fingerprints are taken of that, so that defaulting does not look like an edit.
"""
