"""What a change from one schema of a version to another does to stored objects and to clients."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment, show
from crdhook.jsontree.values import MISSING, same
from crdhook.problems import Finding, Level
from crdhook.schema.structural import ANY, Schema
from crdhook.schema.validation import shown

_NEW_VERSION = "keep this version as it is, and make the change in a new version joined to it by"
_NARROWING = (
    "first enforce it with a check that has warn=True, run `crdhook audit`, and mend the objects and manifests "
    "that it names; or make the change in a new version"
)
_REFUSED = "manifests that were valid may now be refused"
_BOUNDS = {
    "minimum": 1,
    "maximum": -1,
    "minLength": 1,
    "minItems": 1,
    "minProperties": 1,
    "maxLength": -1,
    "maxItems": -1,
    "maxProperties": -1,
}
"""The direction in which each bound gets tighter."""
_MERGING = {"x-kubernetes-list-type": "atomic", "x-kubernetes-map-type": "granular", "x-kubernetes-list-map-keys": []}
"""The keywords that steer server-side apply, and what holds without them."""
_WIDER_FORMATS = {("int32", "int64"), ("float", "double")}


def schema_changes(old: Schema, new: Schema, version: str, path: Path = ()) -> Iterator[Finding]:
    """Each difference that matters, such as the error `v1 spec.size: maximum tightens from 9 to 5`."""
    if new is ANY or old is new:
        return
    subject = _subject(version, path)
    if new.type not in (old.type, "any"):
        message = f"changes type from {old.type} to {new.type}: typed clients fail to decode it, and {_REFUSED}"
        yield Finding("error", "type", subject, message, f"{_NEW_VERSION} transform()")
        return
    changes = (
        *_enum_changes(old, new),
        *_bound_changes(old, new),
        *_constraint_changes(old, new),
        *_behaviour(old, new),
    )
    for level, check, message, fix in changes:
        yield Finding(level, check, subject, message, fix)
    yield from _field_changes(old, new, version, path)


def _subject(version: str, path: Path) -> str:
    return f"{version} {show(path)}".rstrip()


def _field_changes(old: Schema, new: Schema, version: str, path: Path) -> Iterator[Finding]:
    required = _newly_required(old, new)
    for name in required:
        message = "is newly required: manifests without it are refused, and so are edits beside it in stored objects"
        fix = "keep it optional or give it a default; or set it in every object and manifest first, and then require it"
        yield Finding("error", "required", _subject(version, (*path, name)), message, fix)
    segments: list[Segment] = [*sorted({*old.properties, *new.properties})]
    if old.items:
        segments.append(ITEMS)
    elif old.values:
        segments.append(VALUES)
    for segment in segments:
        before, after = old.child(segment), new.child(segment)
        subject = _subject(version, (*path, segment))
        if before is None:
            if segment not in required:
                yield Finding("info", "field-added", subject, "is new")
        elif after is None:
            message = "is removed: its values are pruned from every object, and manifests that set it are refused"
            yield Finding("error", "field-removed", subject, message, f"{_NEW_VERSION} removed() or rename()")
        elif before is ANY and after is not ANY:
            message = f"could hold anything, and now has a schema: {_REFUSED}"
            yield Finding("warning", "field-added", subject, message, "run `crdhook audit` first")
        else:
            yield from schema_changes(before, after, version, (*path, segment))


def _newly_required(old: Schema, new: Schema) -> list[str]:
    """A field with a default does not count, since the API server fills it in."""
    names = set(new.openapi.get("required") or ()) - set(old.openapi.get("required") or ())
    return sorted(name for name in names if (new.child(name) or ANY).default is MISSING)


_Change = tuple[Level, str, str, str]
"""A `Finding` without its subject."""


def _narrowed(check: str, what: str) -> _Change:
    return "error", check, f"{what}: {_REFUSED}", _NARROWING


def _enum_changes(old: Schema, new: Schema) -> Iterator[_Change]:
    was, now = old.openapi.get("enum"), new.openapi.get("enum")
    if not now:
        return
    if not was:
        yield _narrowed("enum", f"is newly limited to {_listed(now)}")
        return
    if gone := _lacking(was, now):
        yield _narrowed("enum", f"no longer allows {_listed(gone)}")
    if gained := _lacking(now, was):
        yield "info", "enum-widened", f"now allows {_listed(gained)}, which older clients may not expect", ""


def _bound_changes(old: Schema, new: Schema) -> Iterator[_Change]:
    for keyword, direction in _BOUNDS.items():
        was, now = _bound(old, keyword), _bound(new, keyword)
        if now is None:
            continue
        if was is None or now.tightness(direction) > was.tightness(direction):
            yield _narrowed("bound", f"{keyword} tightens from {was or 'none'} to {now}")


def _constraint_changes(old: Schema, new: Schema) -> Iterator[_Change]:
    """Whether one pattern or rule allows all that another does cannot be told, so any change counts as narrowing."""
    for keyword in ("pattern", "format", "multipleOf", "allOf", "anyOf", "oneOf", "not"):
        was = old.openapi.get(keyword) or None
        now = new.openapi.get(keyword) or None
        if now is not None and not same(was, now) and not _is_wider(keyword, was, now, new):
            yield _narrowed("constraint", f"{keyword} changes from {_value(was)} to {shown(now)}")
    known = _rules(old)
    for rule in _rules(new):
        if rule not in known:
            yield _narrowed("constraint", f"gains the CEL rule {shown(rule)}")


def _behaviour(old: Schema, new: Schema) -> Iterator[_Change]:
    """Changes to how the API server defaults, prunes and merges the value."""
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


@dataclass(frozen=True)
class _Bound:
    value: float
    exclusive: bool

    def tightness(self, direction: int) -> tuple[float, bool]:
        return direction * self.value, self.exclusive

    def __str__(self) -> str:
        return f"{self.value} (exclusive)" if self.exclusive else str(self.value)


def _bound(schema: Schema, keyword: str) -> _Bound | None:
    """In one spelling: for an integer, `greater than 0` is `at least 1`, and `minItems: 0` is no bound."""
    value = schema.openapi.get(keyword)
    if value is None or (value == 0 and keyword in ("minLength", "minItems", "minProperties")):
        return None
    exclusive = bool(schema.openapi.get(f"exclusive{keyword.title()}"))
    if exclusive and schema.type == "integer" and value == int(value):
        return _Bound(value + _BOUNDS[keyword], exclusive=False)
    return _Bound(value, exclusive)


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
