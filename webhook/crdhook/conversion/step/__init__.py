"""One direction of a step between two versions: checked and compiled at load, then run on objects.

At load, `compile` has each `ops.Op` reshape the source's schema (`flow`), and `coverage` compares the outcome with the
target's schema. At run time only the edits of `run` are left. Other packages see a step through `direction.Direction`.
"""
