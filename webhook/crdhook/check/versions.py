"""Mistakes between two versions that lose no data, so that no law shows them."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.list_identity import NATURAL_KEYS, list_shape
from crdhook.conversion.step import flow
from crdhook.conversion.step.direction import Direction
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, VALUES, Path, find, overlap, parse, show, under
from crdhook.jsontree.values import MISSING, Object, member, same
from crdhook.problems import Finding
from crdhook.schema.structural import Schema


def version_findings(converter: Converter) -> Iterator[Finding]:
    entries = {entry["name"]: entry for entry in converter.crd.manifest["spec"]["versions"]}
    for direction in converter.directions:
        if not direction.up:
            continue
        older, newer = entries[direction.source.name], entries[direction.target.name]
        yield from _todos(direction)
        yield from _renamed_enums(direction, converter.crd.kind)
        yield from _scale_paths(direction, older, newer)
        if direction.target.served:
            yield from _left_behind(direction, older, newer)


def _todos(direction: Direction) -> Iterator[Finding]:
    versions = f"{direction.source.name} and {direction.target.name}"
    for todo in direction.todos:
        name = show(todo.path)
        yield Finding("error", "todo", name, f"{name} is still a todo between {versions}: {todo.why}")


def _is_draft(direction: Direction, *paths: Path) -> bool:
    drafts = {todo.rule for todo in direction.todos}
    fields = [field for field in (*direction.fields, *direction.back.fields) if field.rule in drafts]
    return any(overlap(field.path, path) for field in fields for path in paths)


def _renamed_enums(direction: Direction, kind: str) -> Iterator[Finding]:
    """An enum whose values the newer version refuses, while nothing leads to some of its own."""
    source, target = direction.source, direction.target
    for path, options in _enums(source.schema, ()):
        there = direction.translate(path)
        allowed = (target.schema.at(there) or Schema()).openapi.get("enum") if there else None
        if not there or not allowed:
            continue
        results = []
        for option in options:
            obj = {"apiVersion": source.api_version, "kind": kind, "metadata": {}} | _holding(path, option)
            results += [value for _, value in find(direction.apply(obj), there)]
        refused = [value for value in results if value not in allowed and value in options]
        unused = [value for value in allowed if value not in results]
        if refused and unused:
            table = ", ".join(f"{value!r}: {_successor(value, unused)}" for value in refused)
            message = f"{show(path)} in {source.name} may be {_listed(refused)}, which {target.name} refuses"
            message += f"; there, nothing becomes {_listed(unused)}"
            fix = f"map the values, with values({show(there)!r}, {{{table}}})"
            yield Finding("error", "enum-renamed", f"{show(path)} in {source.name}", message, fix)


def _enums(schema: Schema, path: Path) -> Iterator[tuple[Path, list[Any]]]:
    if schema.openapi.get("enum"):
        yield path, schema.openapi["enum"]
    for step, child in flow.children(schema):
        yield from _enums(child, path + step)


def _holding(pattern: Path, value: Any) -> Any:
    """The least that has the value at this pattern."""
    for segment in reversed(pattern):
        value = [value] if segment is ITEMS else {"a" if segment is VALUES else segment: value}
    return value


def _successor(value: Any, options: list[Any]) -> str:
    by_lower_case = {str(option).lower(): option for option in options}
    close = get_close_matches(str(value).lower(), by_lower_case, 1)
    return repr(by_lower_case[close[0]]) if close else "..."


def _listed(values: list[Any]) -> str:
    return " or ".join(map(repr, values))


def _field(json_path: str) -> Path:
    """Empty for a JSONPath that is more than a field's name."""
    try:
        return parse(json_path.removeprefix("."))
    except DefinitionError:
        return ()


def _scale_paths(direction: Direction, older: Object, newer: Object) -> Iterator[Finding]:
    """/scale is one number for an object, whichever version it is asked through."""
    source, target = direction.source.name, direction.target.name
    was, now = (member(entry, "subresources", "scale") or {} for entry in (older, newer))
    for key in [key for key in was if was[key] and now.get(key)]:
        old, new = _field(was[key]), _field(now[key])
        is_by_function = any(overlap(old, cover) for cover in direction.covers)
        if direction.translate(old) == new or is_by_function or _is_draft(direction, old, new):
            continue
        message = (
            f"/scale uses {show(old)} in {source} and {show(new)} in {target}, and no rule joins the two, "
            "so what is scaled in one version does not change in the other"
        )
        fix = f"write rename({show(old)!r}, {show(new)!r}), in place of any removed() and added() for them"
        yield Finding("error", "scale-paths", f"{show(old)} in {source}", message, fix)


def _left_behind(direction: Direction, older: Object, newer: Object) -> Iterator[Finding]:
    """What each version has to declare for itself. kubectl and autoscalers move to the newest one unasked."""
    source, target = direction.source.name, direction.target.name
    effects = {"scale": "`kubectl scale` and autoscalers fail", "status": "controllers cannot write status"}
    for name, effect in effects.items():
        if member(older, "subresources", name) is not None and member(newer, "subresources", name) is None:
            message = f"{target} lacks the {name} subresource that {source} has, so {effect} there"
            yield Finding("warning", "subresource-missing", f"{name} in {target}", message, f"give {target} one too")
    columns = newer.get("additionalPrinterColumns") or []
    names, fields = {each["name"].lower() for each in columns}, {_field(each["jsonPath"]) for each in columns}
    for column in older.get("additionalPrinterColumns") or ():
        field = _field(column["jsonPath"])
        is_shown = column["name"].lower() in names or (field and direction.translate(field) in fields)
        is_default = not columns and field == ("metadata", "creationTimestamp")
        if not (is_shown or is_default or direction.hides(field)):
            message = f"{target} lacks the column {column['name']} that {source} has, so `kubectl get` leaves it out"
            subject = f"{column['name']} in {target}"
            yield Finding("warning", "column-missing", subject, message, f"give {target} the column too")


# The lists that hold hidden data, and whose items nothing is declared to identify.

_UNDECLARED = (
    "A list with hidden data and no declared identity; an edit that leaves one of its items in doubt is refused"
)


def undeclared_lists(converter: Converter, stashed: Collection[tuple[str, Path]]) -> list[Finding]:
    """A warning for each. `stashed` has the version and path of fields that the search saw go into the stash."""
    found: dict[Path, Finding] = {}
    for direction in converter.directions:
        seen = [path for version, path in stashed if version == direction.source.name]
        changed = [path for path in seen if any(overlap(path, rule) for rule in direction.changed + direction.covers)]
        for field in (*direction.hidden, *map(direction.source.schema.pattern, changed)):
            for path in _lists_around(direction, field):
                older = path if direction.up else direction.translate(path) or path
                found.setdefault(older, _finding(direction, older))
    return list(found.values())


def _lists_around(direction: Direction, field: Path) -> Iterator[Path]:
    for depth, segment in enumerate(field[:-1]):
        path = field[:depth]
        if segment is not ITEMS or any(under(path, hidden) for hidden in direction.hidden):
            continue
        shape = list_shape(direction, path)
        if not shape.keys and not shape.by_position:
            yield path


def _finding(direction: Direction, path: Path) -> Finding:
    """`path` is the older version's, by which a step's first rule names the list."""
    older, newer = (direction.source, direction.target) if direction.up else (direction.target, direction.source)
    item = older.schema.at((*path, ITEMS))
    key = next((name for name in NATURAL_KEYS if item and name in item.properties), "KEY")
    name = show(path)
    fix = f"begin step({older.name!r}, {newer.name!r}) with keyed_by({name!r}, {key!r}) or by_position({name!r})"
    return Finding("warning", "list-identity", f"{name} in {older.name}", _UNDECLARED, fix)


# Where an API meets a limit of lossless conversion, as far as its schemas and steps show.

_STORAGE = "The storage version is not served, so no client sees objects as they are stored"
_BETWEEN = "Not served, but between other versions; only one at an end of the steps can be deleted"
_REQUIRED = "Required in only one version, with no default; the other can create objects that this one cannot edit"
_DEFAULT = "A default in only one version; a PUT that changes nothing can still write"
_SPLIT = "One field in one version and several in the other; in server-side apply, its parts have no separate owners"


def limits(converter: Converter) -> Iterator[Finding]:
    """A note for each case of a limit."""
    crd = converter.crd
    if crd.storage not in crd.served:
        yield Finding("info", "storage-unserved", crd.storage, _STORAGE)
    for name in crd.versions:
        neighbours = sum(direction.source.name == name for direction in converter.directions)
        if name not in crd.served and neighbours > 1:
            yield Finding("info", "version-between", name, _BETWEEN)
    for direction in converter.directions:
        if direction.source.served and direction.target.served:
            yield from _field_limits(direction, direction.source.schema, ())


def _field_limits(direction: Direction, parent: Schema, at: Path) -> Iterator[Finding]:
    """Compare each field below `at` with its counterpart in the target version, if it has one."""
    target = direction.target.schema
    for step, field in flow.children(parent):
        path = at + step
        target_path = direction.translate(path)
        counterpart = target.at(target_path) if target_path else None
        case = f"{show(path)} in {direction.source.name}"

        if field.default is not MISSING:
            is_changed = target_path != path or any(under(path, each) for each in direction.changed)
            if not _defaults_alike(field, counterpart, is_changed=is_changed):
                yield Finding("info", "one-sided-default", case, _DEFAULT)
        elif _requires(parent, path) and not _is_always_set(target, target_path):
            yield Finding("info", "one-sided-required", case, _REQUIRED)

        if counterpart is None or target_path is None:
            continue
        is_split = direction.up and any(each.kind == "split" and each.path == path for each in direction.fields)
        if is_split or (field.type == "string" and counterpart.properties):
            yield Finding("info", "shared-owner", case, _SPLIT)
        is_item = direction.shows_first_item(path) or direction.back.shows_first_item(target_path)
        if counterpart.type == field.type or is_item:
            yield from _field_limits(direction, field, path)


def _defaults_alike(field: Schema, counterpart: Schema | None, *, is_changed: bool) -> bool:
    """Where a rule moves or changes the field, any default will do."""
    if counterpart is None or counterpart.default is MISSING:
        return False
    return is_changed or same(field.default, counterpart.default)


def _is_always_set(root: Schema, path: Path | None) -> bool:
    """Whether the field exists, and is required or has a default."""
    if not path:
        return False
    field = root.at(path)
    return field is not None and (_requires(root.at(path[:-1]), path) or field.default is not MISSING)


def _requires(parent: Schema | None, path: Path) -> bool:
    return parent is not None and path[-1] in (parent.openapi.get("required") or ())
