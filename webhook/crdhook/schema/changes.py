"""What replacing one CRD with another would break."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment, show
from crdhook.jsontree.values import MISSING, Object, member, same
from crdhook.problems import Finding, Level
from crdhook.schema.crd import Crd, is_unpruned, unpruned_finding
from crdhook.schema.structural import ANY, Schema
from crdhook.schema.validation import shown

# What a change from one schema of a version to another does to stored objects and to clients.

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


# The whole CRD: its names, its versions and its storage.

_RECREATE = "keep it; or declare a second kind, copy the objects over, move the clients, and then delete this CRD"


def crd_changes(old: Crd, new: Crd) -> Iterator[Finding]:
    """The findings of `crdhook diff`: names first, then each version, then storage."""
    yield from _name_changes(old, new)
    may_stay_unpruned = is_unpruned(new.manifest) and len(new.versions) == 1
    if is_unpruned(old.manifest) and not may_stay_unpruned:
        yield unpruned_finding("error", old.name)
    before, after = _entries(old), _entries(new)
    for name in before:
        if name in after:
            yield from _serving(name, before[name], after[name])
            yield from _subresource_changes(name, before[name], after[name])
            yield from schema_changes(old.versions[name].schema, new.versions[name].schema, name)
        else:
            yield _removal(old, name)
    for name in after:
        if name not in before:
            yield Finding("info", "version-added", name, "is new")
    if new.storage != old.storage:
        yield _storage_change(old, new)


def _entries(crd: Crd) -> dict[str, Object]:
    return {entry["name"]: entry for entry in crd.manifest["spec"]["versions"]}


def _storage_change(old: Crd, new: Crd) -> Finding:
    message = f"becomes the storage version in place of {old.storage}"
    if new.storage in old.versions:
        return Finding("info", "storage", new.storage, message, f"afterwards, run `crdhook migrate {new.name}`")
    message += " in the release that adds it, so the release before cannot read what is written from then on"
    fix = "to be able to roll back, release the new version first and switch storage in the next release"
    return Finding("warning", "storage", new.storage, message, fix)


def disagreements(crd: Crd, source: str, target: str) -> list[Finding]:
    """What is lost or misread when an object only has its apiVersion changed, as under the strategy None."""
    changes = schema_changes(crd.versions[source].schema, crd.versions[target].schema, source)
    return [change for change in changes if change.check in ("field-removed", "type", "enum")]


def _names(crd: Crd) -> Object:
    """With the names that the API server fills in, and with the group and scope."""
    spec = crd.manifest["spec"]
    defaults = {"singular": crd.kind.lower(), "listKind": f"{crd.kind}List"}
    return {**defaults, **spec["names"], "group": spec["group"], "scope": spec["scope"]}


def _name_changes(old: Crd, new: Crd) -> Iterator[Finding]:
    before, after = _names(old), _names(new)
    effects = {
        "scope": "the API server refuses that",
        "kind": "the API server refuses that",
        "group": "that makes another CRD, without the objects of this one",
        "plural": "that makes another CRD, without the objects of this one",
        "singular": "kubectl commands that use the old name fail",
        "listKind": "typed clients fail to decode lists",
    }
    for key, effect in effects.items():
        follows_kind = old.kind != new.kind and key in ("singular", "listKind")
        if before[key] != after[key] and not follows_kind:
            message = f"changes from {before[key]} to {after[key]}: {effect}"
            yield Finding("error", "scope" if key == "scope" else "name", key, message, _RECREATE)
    for key in ("shortNames", "categories"):
        for name in before.get(key) or ():
            if name not in (after.get(key) or ()):
                message = f"loses {name}: kubectl commands that use it no longer find this kind"
                yield Finding("error", "name", key, message, "keep it until no script uses it")


def _removal(old: Crd, name: str) -> Finding:
    """The fix lists the steps that are still to take before the version can go."""
    stored = member(old.manifest, "status", "storedVersions")
    steps = [f"run `crdhook retire {old.name} {name}`", "remove it"]
    if old.versions[name].served:
        steps[:0] = ["move the clients that `crdhook audit` names", "release served=False"]
    if name == old.storage:
        steps.insert(0, "release another storage version")
    fix = "; ".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
    if name == old.storage or name in (stored or ()):
        message = "is removed while in storedVersions: the API server refuses that, since objects may be stored in it"
        return Finding("error", "version-stored", name, message, fix)
    if old.versions[name].served:
        return Finding("error", "version-removed", name, "is removed while served: its clients get 404", fix)
    if not stored:
        message = "is removed, and this CRD has no status to show that no object is stored in it"
        return Finding("error", "version-removed", name, message, f"{fix}. Compare with the cluster to confirm it")
    message = "is removed. It is neither served nor stored, but managedFields that name it would break apply"
    return Finding("warning", "version-removed", name, message, fix)


def _serving(name: str, old: Object, new: Object) -> Iterator[Finding]:
    if old.get("served") and not new.get("served"):
        fix = "release it as deprecated first, and move the clients that `crdhook audit` names"
        message = "is no longer served: its clients get 404"
        yield Finding("warning" if old.get("deprecated") else "error", "served", name, message, fix)
    elif new.get("served") and not old.get("served"):
        yield Finding("info", "served", name, "is now served")
    if new.get("deprecated") and not old.get("deprecated"):
        yield Finding("info", "deprecated", name, "is now deprecated: its clients get a warning")


def _subresource_changes(name: str, old: Object, new: Object) -> Iterator[Finding]:
    """Status and scale, and the selectable fields."""
    fix = "keep this version as it is, and make the change in a new version"
    for subresource in ("status", "scale"):
        was = member(old, "subresources", subresource)
        now = member(new, "subresources", subresource)
        subject = f"{name} /{subresource}"
        if was is not None and now is None:
            yield Finding("error", "subresource", subject, "is removed: its clients get 404", fix)
        elif was is None and now is not None and subresource == "status":
            yield Finding("error", "subresource", subject, "is new: status in other writes is now ignored", fix)
        elif was and any(now.get(key) != path for key, path in was.items()):
            yield Finding("error", "subresource", subject, "reads or writes other fields than before", fix)
    for field in old.get("selectableFields") or ():
        if field not in (new.get("selectableFields") or ()):
            subject = f"{name} {str(member(field, 'jsonPath')).removeprefix('.')}"
            yield Finding("error", "selectable", subject, "is no longer selectable: field selectors on it fail", fix)
