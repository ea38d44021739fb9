"""Where an API meets a limit of lossless conversion, as far as its schemas and steps show."""

from collections.abc import Iterator

from crdhook.conversion.converter import Converter
from crdhook.conversion.step import flow
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import Path, show, under
from crdhook.jsontree.values import MISSING, same
from crdhook.problems import Finding
from crdhook.schema.structural import Schema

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
