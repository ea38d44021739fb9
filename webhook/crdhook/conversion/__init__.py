"""Converting objects between the versions of a kind, with nothing lost. Start at converter.py.

| Module | Job |
|---|---|
| `rules` | What users write: `rename`, `added`, `function` and so on |
| `step` | Compiles a step's rules at load, and runs them. It knows nothing of the stash |
| `routes` | The tree of steps, and the route between any two versions |
| `stash` | Keeps what a version cannot express in an annotation, and brings it back |
| `legacy` | Reads a Go webhook's annotation as part of the stash, and keeps it current for a way back |
| `trip` | One object crossing steps: the place where rules and the stash meet |
| `hidden`, `explain` | Showing what a stash holds, and what a conversion did |
| `events` | What a conversion reports of itself |
"""
