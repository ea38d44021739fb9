"""The check behind `Resource.immutable`."""

from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Any

from crdhook.admission.equivalence import equivalent
from crdhook.admission.request import Problem
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, VALUES, Path, parse, show
from crdhook.jsontree.values import Object, key_of, member
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import Schema


def immutable_check(version: VersionInfo, text: str, label: str) -> Callable[[Object, Object], Iterator[Problem]]:
    """A check, on dicts, that the field never changes. Raises `DefinitionError` for a path that cannot be followed.

    With `spec.volumes[*].size`, volumes may come, go and move. One that stays must keep its size.
    """
    path = parse(text)
    schemas = require_path(version, path, label)
    _require_keyed_lists(path, schemas, label)
    own_schema = schemas[-1]

    def changes(new: Any, old: Any, at: Path) -> Iterator[Path]:
        if len(at) == len(path):
            if not equivalent(own_schema, new, old):
                yield at
            return
        segment = path[len(at)]
        if isinstance(segment, str):
            yield from changes(member(new, segment), member(old, segment), (*at, segment))
            return
        pairs = _common_entries(new, old) if segment is VALUES else _common_items(new, old, schemas[len(at)].keys)
        for key, now, before in pairs:
            yield from changes(now, before, (*at, key))

    def immutable(obj: Object, old: Object) -> Iterator[Problem]:
        return (Problem(show(changed), "is immutable") for changed in changes(obj, old, ()))

    return immutable


def _require_keyed_lists(path: Path, parents: list[Schema], label: str) -> None:
    """Raises `DefinitionError` if the path leads into a list whose items cannot be matched with their old selves."""
    for depth, segment in enumerate(path):
        items = show(path[:depth])
        if type(segment) is int:
            raise DefinitionError(f"{label}: an item's position can change; write {items}[*], or name the whole list")
        if segment is ITEMS and not parents[depth].keys:
            raise DefinitionError(
                f"{label}: {items} has no keys to match its items by; "
                "declare them with ListMap or x-kubernetes-list-map-keys, or name the whole list"
            )


def _common_entries(new: Any, old: Any) -> Iterator[tuple[str | int, Any, Any]]:
    """Each key that both maps have, with its new value and its stored one."""
    if type(new) is dict and type(old) is dict:
        yield from ((key, value, old[key]) for key, value in new.items() if key in old)


def _common_items(new: Any, old: Any, keys: tuple[str, ...]) -> Iterator[tuple[str | int, Any, Any]]:
    """Each item that the stored list has too, with its index and its stored self."""
    if type(new) is not list or type(old) is not list:
        return
    stored: dict[str, list[Any]] = {}
    for item in old:
        stored.setdefault(key_of(item, keys), []).append(item)
    for index, item in enumerate(new):
        matches = stored.get(key_of(item, keys))
        if not matches:
            continue
        yield index, item, matches[0]
        if len(matches) > 1:  # an object that predates the keys can repeat one, and those items match in order
            del matches[0]


def require_path(version: VersionInfo, path: Path, label: str) -> list[Schema]:
    """The schema at each step of the path, from the root. Raises `DefinitionError` if the version has no such field."""
    from crdhook.schema.objectmeta import METADATA  # brings in validation, which most apps load late or never

    parents: list[Schema] = []
    node = version.schema
    for depth, segment in enumerate(path):
        parents.append(node)
        child = METADATA if path[: depth + 1] == ("metadata",) else node.child(segment)
        if child is None:
            raise DefinitionError(
                f"{label}: {version.name} has no {show(path[: depth + 1])}; {_fix(node, path, depth)}"
            )
        node = child
    return [*parents, node]


def _fix(parent: Schema, path: Path, depth: int) -> str:
    """Advice for a path whose segment at `depth` is not in `parent`."""
    if parent.items:
        return f"{show(path[:depth])} is a list, whose items are {show(path[:depth])}[*]"
    if close := get_close_matches(str(path[depth]), parent.properties, 1):
        return f"did you mean {show((*path[:depth], close[0], *path[depth + 1 :]))}?"
    if parent.properties:
        return f"the fields there are {', '.join(parent.properties)}"
    return f"name {show(path[:depth])} itself"
