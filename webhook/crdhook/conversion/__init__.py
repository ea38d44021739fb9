"""Converting objects between the versions of a kind, with nothing lost. Start at converter.py.

rules         what users write: `rename`, `added`, `function` and so on
step          compiles a step's rules at load, and runs them. It knows nothing of the stash
stash         keeps what a version cannot express in an annotation, and brings it back
routes        one object crossing steps: the place where rules and the stash meet
legacy        reads a Go webhook's annotation as part of the stash, and keeps it current
last_applied  converts kubectl's annotation along with its object
explain       shows what a stash holds, and what a conversion did
"""
