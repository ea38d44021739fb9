"""Building blocks for checks."""

from collections.abc import Iterator
from typing import Any

from crdhook.admission.request import Problem
from crdhook.errors import DefinitionError
from crdhook.schema.paths import parse


def immutable(obj: Any, old: Any, *paths: str) -> Iterator[Problem]:
    """A problem for each of these fields that an update changes, sets or clears. None on CREATE."""
    for path in paths:
        now = _value(obj, path)
        if old is not None and now != _value(old, path):
            yield Problem(path, "is immutable")


def _value(node: Any, path: str) -> Any:
    for segment in parse(path):
        if not isinstance(segment, str):
            raise DefinitionError(f"immutable({path!r}): name the whole list or map")
        if isinstance(node, dict):
            node = node.get(segment)
        elif hasattr(node.__class__, "model_fields"):
            from crdhook.admission.typed import layout_of

            fields = layout_of(node.__class__).fields
            if segment not in fields:
                raise DefinitionError(f"immutable({path!r}): no field {segment}; the fields are {', '.join(fields)}")
            node = getattr(node, fields[segment][0])
        else:
            return None
    return node
