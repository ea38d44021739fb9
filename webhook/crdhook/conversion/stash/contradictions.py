"""Comparing what a client wrote with what the rules would show it, had some entries been restored."""

from typing import Any

from crdhook.conversion.stash.list_identity import list_shape, places_of
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.diff import unlike_both
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, key_of, same
from crdhook.schema.structural import ANY, ENVELOPE, Schema

_NO_ENVELOPE = dict.fromkeys(ENVELOPE)


def is_as_written(got: Object, written: Object) -> bool:
    """Whether the two are the same, apart from apiVersion, kind and metadata."""
    return same(got | _NO_ENVELOPE, written | _NO_ENVELOPE)


def contradictions(direction: Direction, got: Object, written: Object, baseline: Object) -> list[Path]:
    """Where the client would see neither what it wrote nor `baseline`, which is what the rules alone make of that."""
    written = _lined_up(direction, written, got, baseline, ())
    found = []
    for path in unlike_both(got, written, baseline):
        shown, wrote = get(got, path), get(written, path)
        # A move drops the parent that it empties. Saving brings that back, with whatever it hid.
        dropped_parent = shown is MISSING and (is_hollow(wrote) or is_hollow(get(baseline, path)))
        # A default contradicts neither the null that apply leaves, nor a hidden value, which saving brings back.
        is_hidden = wrote is not MISSING and get(baseline, path) is MISSING
        schema = direction.source.schema.at(path) or ANY
        only_defaulted = (wrote is None or is_hidden) and _holds_only_defaults(schema, shown)
        if not (path[0] in ENVELOPE or dropped_parent or only_defaulted):
            found.append(path)
    return found


def _holds_only_defaults(schema: Schema, value: Any) -> bool:
    chosen = schema.undefaulted(value)
    return chosen is MISSING or chosen == [] or is_hollow(chosen)


def is_hollow(value: Any) -> bool:
    return type(value) is dict and all(map(is_hollow, value.values()))


def _lined_up(direction: Direction, written: Any, got: Any, baseline: Any, path: Path) -> Any:
    """`written` with its lists in the order of the other two, and without the items that the rules leave out."""
    if written is got or type(written) is not type(got):
        return written
    if type(written) is dict:
        return {
            key: _lined_up(direction, value, got.get(key), get(baseline, (key,)), (*path, key))
            for key, value in written.items()
        }
    if type(written) is not list or type(baseline) is not list or len(baseline) != len(got):
        return written
    shape = list_shape(direction, path)
    in_one_order = all(key_of(a, shape.keys) == key_of(b, shape.keys) for a, b in zip(got, baseline, strict=True))
    if not in_one_order or (places := places_of(written, baseline, shape)) is None:
        return written
    items = {place: item for item, place in zip(written, places, strict=True) if place is not None}
    return [
        _lined_up(direction, items[place], got[place], baseline[place], (*path, place)) for place in range(len(got))
    ]


def amended(direction: Direction, written: Any, before: Any, after: Any, path: Path = ()) -> Any:
    """`written` with the changes that turned `before` into `after`. What only `written` has, it keeps."""
    if same(before, after):
        return written
    if type(after) is dict and type(written) is dict:
        children = {
            key: amended(
                direction, written.get(key, MISSING), get(before, (key,)), after.get(key, MISSING), (*path, key)
            )
            for key in written | after
        }
        return {key: child for key, child in children.items() if child is not MISSING}
    comparable = type(written) is type(before) is type(after) is list and len(before) == len(after)
    if comparable and (places := places_of(written, before, list_shape(direction, path))):
        return [
            item if place is None else amended(direction, item, before[place], after[place], (*path, place))
            for item, place in zip(written, places, strict=True)
        ]
    return after
