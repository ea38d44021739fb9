"""The one likely way to exceed the API server's limit on a rule's cost, and yet not the engine's limit on loops.

Cost is not counted here. But `self.all(x, x in other)` on 2,000 items loops only 2,000 times, and costs 4,000,000.
"""

from typing import Any

from crdhook.cel.syntax import TypedTree, children, descendants

LONGEST_SAFE_LIST = 700
"""The limit is 1,000,000, and `sets.equivalent` costs twice the product of its lists' lengths."""

_SCANS = {"@in", "_==_", "indexOf", "lastIndexOf", "isSorted", "sum", "min", "max", "join"}
_PAIRWISE = {"sets.contains", "sets.equivalent", "sets.intersects", "distinct", "sort", "@sortByAssociatedKeys"}


def is_quadratic(tree: TypedTree) -> bool:
    """Whether the expression goes through a list of the object's for each item of another."""
    for expr in descendants(tree.root):
        if expr.call.function in _PAIRWISE and not any(operand.HasField("list") for operand in children(expr)):
            return True
        for inner in descendants(expr.loop.step) if expr.HasField("loop") else ():
            operands = children(inner) if inner.call.function in _SCANS else []
            if any(tree.type_of(operand).name == "list" and not operand.HasField("list") for operand in operands):
                return True
    return False


def longest_list(value: Any) -> int:
    if type(value) is list:
        return max(len(value), *map(longest_list, value), 0)
    return max(map(longest_list, value.values()), default=0) if type(value) is dict else 0
