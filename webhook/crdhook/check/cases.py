"""The cases to judge, made at random but close to the fields that the rules name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from crdhook.check.generate import Generator, places
from crdhook.check.round_trip import RoundTrip
from crdhook.conversion.step.direction import RuleField
from crdhook.jsontree.paths import Path, get, overlap, show
from crdhook.jsontree.values import MISSING, Object, clone
from crdhook.schema.structural import ENVELOPE, Schema
from crdhook.schema.validation import prune, shown

# What clients do to objects: edits, and the partial and odd objects that reach a webhook.


class ClientEdit(NamedTuple):
    """One change to an object, such as `ClientEdit("set", ("spec", "size"), 3)`."""

    op: Literal["set", "remove", "insert", "move"]
    path: Path
    value: Any = None
    """For `move`, the item's new index."""

    def __str__(self) -> str:
        if self.op == "remove":
            return f"remove {show(self.path)}"
        preposition = {"set": "to", "insert": "as", "move": "to index"}[self.op]
        return f"{self.op} {show(self.path)} {preposition} {shown(self.value)}"

    def apply(self, obj: Any) -> Any:
        """A copy with the change made. An object that has no such place comes back unchanged."""
        return self._apply_below(obj, self.path)

    def _apply_below(self, node: Any, path: Path) -> Any:
        key: Any = path[0]
        if node is MISSING and self.op == "set" and all(type(segment) is str for segment in path):
            node = {}
        container_type = list if type(key) is int else dict
        if type(node) is not container_type:
            return node
        node = node.copy()
        if len(path) == 1:
            self._change(node, key)
            return node
        child = self._apply_below(get(node, (key,)), path[1:])
        if child is not MISSING:
            node[key] = child
        return node

    def _change(self, container: Any, key: Any) -> None:
        present = get(container, (key,)) is not MISSING
        if self.op == "insert":
            container.insert(key, self.value)
        elif self.op == "set" and (present or type(key) is str):
            container[key] = self.value
        elif self.op == "remove" and present:
            del container[key]
        elif self.op == "move" and present:
            container.insert(self.value, container.pop(key))


def stored(schema: Schema, obj: Object) -> Object:
    """The object as the API server keeps it: pruned, then defaulted."""
    result: Object = schema.defaulted(prune(schema, obj)[0])
    return result


def edit(generator: Generator, schema: Schema, obj: Object, near: list[Path]) -> ClientEdit:
    """Change, add or clear a field, or reorder, insert or delete an item; more often than not close to `near`."""
    path, value = _place_to_edit(generator, obj, near)
    node = schema.at(path) or Schema()
    name = next((segment for segment in reversed(path) if isinstance(segment, str)), "")
    if type(value) is list:
        item_edit = _edit_item(generator, node, path, len(value), name)
        if item_edit is not None:
            return item_edit
    if type(value) is dict and (not path or generator.below(4)):
        fields = [key for key in node.properties if path or key not in ENVELOPE]
        key = generator.pick(fields or ["a", "b", "d"])
        return ClientEdit("set", (*path, key), generator.value(node.child(key) or Schema(), 3, key))
    if generator.below(3):
        return ClientEdit("set", path, generator.value(node, 3, name))
    return ClientEdit("remove", path)


def _place_to_edit(generator: Generator, obj: Object, near: list[Path]) -> tuple[Path, Any]:
    """A path and its value. Lists get more than their share, because their items are the hardest to follow."""
    candidates = [((), obj), *places(obj)]
    if near and generator.below(4):
        pattern = generator.pick(near)
        candidates = [(path, value) for path, value in candidates if overlap(path[:-1], pattern)]
    lists = [(path, value) for path, value in candidates if type(value) is list]
    if lists and generator.below(3) == 0:
        return generator.pick(lists)
    return generator.pick(candidates)


def _edit_item(generator: Generator, schema: Schema, path: Path, length: int, name: str) -> ClientEdit | None:
    """Move, remove or insert one item of a list. One time in seven None, to have the list changed as a whole."""
    action = generator.pick(("move", "move", "remove", "remove", "insert", "insert", None))
    if action is None:
        return None
    index = generator.below(length or 1)
    if action == "move" and length > 1:
        distance = 1 + generator.below(length - 1)
        return ClientEdit("move", (*path, index), (index + distance) % length)
    if action != "insert" and length:
        return ClientEdit("remove", (*path, index))
    item = generator.value(schema.items or Schema(), 3, name)
    return ClientEdit("insert", (*path, generator.below(length + 1)), item)


def set_or_remove(path: Path, value: Any) -> ClientEdit:
    """The edit that gives a path this value, which may be MISSING."""
    if value is MISSING:
        return ClientEdit("remove", path)
    return ClientEdit("set", path, clone(value))


def damaged(generator: Generator, obj: Object, replacements: list[Any]) -> Object:
    """The object with a few subtrees replaced, where MISSING stands for removing one."""
    paths = [path for path, _ in places(obj)]
    if MISSING in replacements and generator.below(3) == 2 and paths:
        # What a field manager applies: one field, and nothing else.
        envelope = {key: value for key, value in obj.items() if key in ENVELOPE}
        return envelope | dict(_only(obj, _deep_path(generator, paths)))
    for _ in range(1 + generator.below(4)):
        if not paths:
            break
        obj = set_or_remove(_deep_path(generator, paths), generator.pick(replacements)).apply(obj)
        paths = [path for path, _ in places(obj)]
    return obj


def _deep_path(generator: Generator, paths: list[Path]) -> Path:
    """The deeper of two picks, or small objects would mostly lose their whole spec."""
    return max(generator.pick(paths), generator.pick(paths), key=len)


def _only(node: Any, path: Path) -> Any:
    """The value at a path, inside parents that hold nothing else."""
    if not path:
        return node
    child = _only(node[path[0]], path[1:])
    if type(node) is list:
        return [child]
    return {path[0]: child}


# Whole cases.

_DAMAGE: list[list[Any]] = [[], [], [], [], [MISSING], [MISSING], [MISSING, None], ["x", 7, True, [], {}, [7]]]
"""What to put in place of some fields. Half of the objects stay valid; the others are partial or wrongly typed."""

_ORIGINS = ("target", "any version", "sample", "source", "source", "source", "source")


@dataclass(frozen=True)
class Case:
    """An object in the trip's source version, and what a client of the target version does to it."""

    trip: RoundTrip
    obj: Object
    edits: tuple[ClientEdit, ...] = ()
    """Made in the target version, before the object is converted back."""


def storable(trip: RoundTrip, obj: Object) -> bool:
    """Whether the API server could hold this object. Stored objects may predate any constraint but their types."""
    schema = trip.source.schema
    # A null field is pruned, but a null list item is refused.
    null_items = (schema.at(path) for path, value in places(obj) if value is None and type(path[-1]) is int)
    return schema.well_typed(obj) and all(item is None or item.nullable for item in null_items)


def generate_case(generator: Generator, trip: RoundTrip, samples: Sequence[Object]) -> Case:
    """An object, perhaps damaged, with one to three edits if it can be stored and converted."""
    source_focus, target_focus = _focus(generator, trip)
    obj = _converted_object(generator, trip, target_focus, samples)
    if obj is None:
        generator.focus(trip.source.schema, source_focus)
        obj = generator.object(trip.converter.crd, trip.source.name)
    replacements = generator.pick(_DAMAGE)
    if replacements:
        obj = damaged(generator, trip.bare(obj), replacements)

    generator.focus(trip.target.schema, target_focus)
    if not storable(trip, obj):
        return Case(trip, obj)
    try:
        current = stored(trip.target.schema, trip.there(stored(trip.source.schema, obj)))
    except (Exception, SystemExit):
        return Case(trip, obj)  # for the judge to report
    edits = []
    for _ in range(generator.pick((1, 1, 1, 2, 3))):
        change = edit(generator, trip.target.schema, current, target_focus)
        current = change.apply(current)
        edits.append(change)
    return Case(trip, obj, tuple(edits))


def _focus(generator: Generator, trip: RoundTrip) -> tuple[list[Path], list[Path]]:
    """A few of the fields that rules name, in the source and in the target, so that small objects meet the rules."""
    in_source = _some_paths(generator, trip.named)
    in_target = _some_paths(generator, trip.named_there)
    source, target = trip.source.name, trip.target.name
    return (
        in_source + _translated(trip, in_target, target, source),
        in_target + _translated(trip, in_source, source, target),
    )


def _some_paths(generator: Generator, fields: list[RuleField]) -> list[Path]:
    if not fields:
        return []
    count = generator.pick((1, 3, 6))
    return [generator.pick(fields).path for _ in range(count)]


def _translated(trip: RoundTrip, paths: list[Path], from_version: str, to_version: str) -> list[Path]:
    """The other version's names for the fields, or for their closest parents."""
    found = []
    for path in paths:
        for depth in range(len(path), 0, -1):
            translated = trip.converter.translate(path[:depth], from_version, to_version)
            if translated:
                found.append(translated)
                break
    return found


def _converted_object(
    generator: Generator, trip: RoundTrip, target_focus: list[Path], samples: Sequence[Object]
) -> Object | None:
    """Now and then, an object that began as a sample or in another version. Otherwise None.

    Such an object has a stash, and the values that the rules expect.
    """
    crd = trip.converter.crd
    origin = generator.pick(_ORIGINS)
    if origin == "source" or (origin == "sample" and not samples):
        return None
    generator.focus(trip.target.schema, target_focus)
    version = trip.target.name
    if origin != "target":
        version = generator.pick(list(crd.versions))  # unused for a sample, but every seed depends on it
    original = generator.pick(samples) if origin == "sample" else generator.object(crd, version)
    try:
        return dict(clone(trip.back(original)))
    except (Exception, SystemExit):
        return None  # the opposite trip reports it
