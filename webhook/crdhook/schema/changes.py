"""What a change from one schema of a version to another does to stored objects and to clients."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment, show
from crdhook.jsontree.values import MISSING, same
from crdhook.schema.structural import ANY, Schema
from crdhook.schema.validation import shown

Level = Literal["error", "warning", "info", "ok"]


@dataclass(frozen=True)
class Finding:
    """One row of a report. An error makes the command exit with 1."""

    level: Level
    check: str
    subject: str
    message: str
    fix: str = ""


_NEW_VERSION = "keep this version as it is, and make the change in a new version joined to it by"
_NARROWING = (
    "first enforce it with a check that has warn=True, run `crdhook audit`, and mend the objects and manifests "
    "that it names; or make the change in a new version"
)
_REFUSED = "manifests that were valid may now be refused"
_BOUNDS = {"minimum": 1, "maximum": -1} | {
    end + what: sign for end, sign in (("min", 1), ("max", -1)) for what in ("Length", "Items", "Properties")
}
_MERGING = {"x-kubernetes-list-type": "atomic", "x-kubernetes-map-type": "granular", "x-kubernetes-list-map-keys": []}
_WIDER_FORMATS = {("int32", "int64"), ("float", "double")}


def schema_changes(old: Schema, new: Schema, version: str, path: Path = ()) -> Iterator[Finding]:
    def subject(at: Path) -> str:
        return f"{version} {show(at)}".rstrip()

    if new is ANY or old is new:
        return
    if old.type != new.type:
        message = f"changes type from {old.type} to {new.type}: typed clients fail to decode it, and {_REFUSED}"
        yield Finding("error", "type", subject(path), message, f"{_NEW_VERSION} transform()")
        return
    for level, check, message, fix in (*_constraints(old, new), *_behaviour(old, new)):
        yield Finding(level, check, subject(path), message, fix)
    required = set(new.openapi.get("required") or ()) - set(old.openapi.get("required") or ())
    required = {name for name in required if (new.child(name) or ANY).default is MISSING}
    for name in sorted(required):
        message = "is newly required: manifests without it are refused, and so are edits beside it in stored objects"
        fix = "keep it optional or give it a default; or set it in every object and manifest first, and then require it"
        yield Finding("error", "required", subject((*path, name)), message, fix)
    segments: list[Segment] = [*sorted({*old.properties, *new.properties})]
    segments += [ITEMS] if old.items else [VALUES] if old.values else []
    for segment in segments:
        at, before, after = (*path, segment), old.child(segment), new.child(segment)
        if before is None:
            if segment not in required:
                yield Finding("info", "field-added", subject(at), "is new")
        elif after is None:
            message = "is removed: its values are pruned from every object, and manifests that set it are refused"
            yield Finding("error", "field-removed", subject(at), message, f"{_NEW_VERSION} removed() or rename()")
        elif before is ANY and after is not ANY:
            message = f"could hold anything, and now has a schema: {_REFUSED}"
            yield Finding("warning", "field-added", subject(at), message, "run `crdhook audit` first")
        else:
            yield from schema_changes(before, after, version, at)


_Change = tuple[Level, str, str, str]


def _constraints(old: Schema, new: Schema) -> Iterator[_Change]:
    def narrowed(check: str, what: str) -> _Change:
        return "error", check, f"{what}: {_REFUSED}", _NARROWING

    before, after = old.openapi, new.openapi
    if allowed := after.get("enum"):
        if not before.get("enum"):
            yield narrowed("enum", f"is newly limited to {_listed(allowed)}")
        else:
            if gone := _lacking(before["enum"], allowed):
                yield narrowed("enum", f"no longer allows {_listed(gone)}")
            if gained := _lacking(allowed, before["enum"]):
                yield "info", "enum-widened", f"now allows {_listed(gained)}, which older clients may not expect", ""
    for keyword, sign in _BOUNDS.items():
        was, now = _bound(old, keyword), _bound(new, keyword)
        if now and (was is None or (sign * now[0], now[1]) > (sign * was[0], was[1])):
            spelled = [f"{b[0]}{' (exclusive)' if b[1] else ''}" if b else "none" for b in (was, now)]
            yield narrowed("bound", f"{keyword} tightens from {spelled[0]} to {spelled[1]}")
    for keyword in ("pattern", "format", "multipleOf", "allOf", "anyOf", "oneOf", "not"):
        first, second = before.get(keyword) or None, after.get(keyword) or None
        if second is not None and not same(first, second) and not _is_wider(keyword, first, second, new):
            yield narrowed("constraint", f"{keyword} changes from {_value(first)} to {shown(second)}")
    known = _rules(old)
    for rule in _rules(new):
        if rule not in known:
            yield narrowed("constraint", f"gains the CEL rule {shown(rule)}")


def _behaviour(old: Schema, new: Schema) -> Iterator[_Change]:
    if not same(old.default, new.default):
        message = (
            f"default changes from {_value(old.default)} to {_value(new.default)}: "
            "objects and manifests that leave it out change their meaning"
        )
        yield "error", "default", message, "set it in every object and manifest first, or change it in a new version"
    if old.nullable and not new.nullable:
        yield "error", "nullable", "is no longer nullable: stored nulls are pruned or defaulted", _NARROWING
    if old.preserve and not (new.preserve or new.values):
        message = "no longer preserves unknown fields: they are pruned from every object"
        yield "error", "field-removed", message, "declare each field in use first; `crdhook audit` names the others"
    for keyword, usual in _MERGING.items():
        was, now = old.openapi.get(keyword) or usual, new.openapi.get(keyword) or usual
        if was != now:
            message = f"{keyword} changes from {shown(was)} to {shown(now)}: server-side apply merges it differently"
            yield "error", "merging", message, f"{_NEW_VERSION} a step"
            break


def _bound(schema: Schema, keyword: str) -> tuple[float, bool] | None:
    value = schema.openapi.get(keyword)
    if value is None or (value == 0 and keyword.startswith("min") and keyword != "minimum"):
        return None
    exclusive = bool(schema.openapi.get(f"exclusive{keyword.title()}"))
    if exclusive and schema.type == "integer" and value == int(value):
        return value + _BOUNDS[keyword], False
    return value, exclusive


def _is_wider(keyword: str, old: Any, new: Any, schema: Schema) -> bool:
    if keyword == "format":
        return (old, new) in _WIDER_FORMATS or (old is None and new in ("int64", "double"))
    if keyword == "anyOf" and schema.type == "int-or-string":
        return bool(new == [{"type": "integer"}, {"type": "string"}])  # only repeats the type
    return keyword == "multipleOf" and old is not None and old % new == 0


def _rules(schema: Schema) -> list[str]:
    rules = schema.openapi.get("x-kubernetes-validations") or ()
    return [" ".join(str(rule.get("rule")).split()) for rule in rules if type(rule) is dict]


def _lacking(values: list[Any], others: list[Any]) -> list[Any]:
    return [value for value in values if not any(same(value, other) for other in others)]


def _listed(values: list[Any]) -> str:
    return ", ".join(map(shown, values))


def _value(value: Any) -> str:
    return "none" if value is None or value is MISSING else shown(value)
