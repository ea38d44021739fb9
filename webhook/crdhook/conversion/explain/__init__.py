"""An account of one conversion, for `crdhook explain`. Start at `account`.

It is pieced together afterwards, from the objects and events of ordinary conversions, so the server records nothing.

| Module | Job |
|---|---|
| `account` | The whole route, and what the stash did on each step |
| `rule_effects` | What the rules of one step did |
| `effect` | One line of the account |
"""
