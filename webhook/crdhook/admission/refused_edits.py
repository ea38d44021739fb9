"""Keeping an object writable when it predates a mutator.

A release adds a mutator that defaults a field of an immutable spec. It would make that edit in every update of an older
object, and get each of them refused. So such an edit is left out, where the caller sent the stored value.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from crdhook.admission.mutators import Mutation
from crdhook.admission.request import Cause
from crdhook.admission.updates import Update, parts_by_identity
from crdhook.admission.views import Views
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import ANY, Schema


class Objection(NamedTuple):
    """Why an update would be refused, and where."""

    version: VersionInfo
    path: Path
    reason: str


def schema_objections(update: Update, *, only_transitions: bool) -> Iterator[Objection]:
    """What the written version's schema and CEL rules refuse, and the transition rules of all versions."""
    from crdhook.cel.validator import evaluate_rules  # most apps load these late or never
    from crdhook.schema.validation import validate

    for version in update.new.target.versions.values():
        new, old = update.new.defaulted(version), update.old.defaulted(version)
        if only_transitions or version.name != update.new.version:
            violations = evaluate_rules(version.schema, new, old, lambda rule, _: rule.mentions_old_self).errors
        else:
            violations = validate(version.schema, new, old) or evaluate_rules(version.schema, new, old).errors
        yield from (Objection(version, violation.path, violation.message) for violation in violations)


def has_unasked_edits(mutation: Mutation, stored: Views) -> bool:
    """Whether the mutators changed anything that the caller had left as it is stored."""
    version = stored.target.versions[stored.version]
    edited, *earlier = (Views(stored.target, obj).defaulted(version) for obj in reversed(mutation.objects))
    return not same(edited, _undone(version.schema, (), edited, stored.defaulted(version), edited, earlier))


def leave_out(
    mutation: Mutation, edited: Object, stored: Views, refused: Views, objection: Objection
) -> tuple[Object, list[Cause]]:
    """`edited` without the edits that the objection is about, and a warning for each mutator that made one.

    `refused` is the object that met the objection. Only where that differs from the stored one is an edit left out.
    """
    target, version = stored.target, objection.version
    old, refused_object = stored.defaulted(version), refused.defaulted(version)
    path = objection.path
    while path and same(get(refused_object, path), get(old, path)):  # an edit nearby has brought up an old fault
        path = path[:-1]
    views = Views(target, edited)
    before = views.defaulted(version)
    steps = [Views(target, obj).defaulted(version) for obj in mutation.objects]
    after = _undone(version.schema, path, before, old, refused_object, steps[:-1])
    if same(after, before):
        return edited, []
    field = views.field_name(objection.path, version.name, views.version) if objection.path else ""
    warnings = [
        Cause(field, f"{mutator.label} was left out: {objection.reason}", mutator.name)
        for mutator, given, result in zip(mutation.editors, steps, steps[1:], strict=False)
        if not same(get(given, path), get(result, path))
    ]
    result = _with_changes(views.json(version.name), before, after)
    return target.convert(result, edited["apiVersion"], []), warnings


def _undone(schema: Schema, path: Path, edited: Any, stored: Any, refused: Any, earlier: list[Any]) -> Any:
    """`edited` with the stored values below `path` put back, wherever the write had them at an `earlier` step."""
    if same(edited, stored) or same(refused, stored):
        return edited
    was_as_stored = any(same(value, stored) for value in earlier)
    has_parts = type(edited) is dict or (type(edited) is list and bool(schema.keys))
    if not has_parts or type(stored) is not type(edited):
        if was_as_stored:
            return stored
        if not has_parts:
            return edited
    if was_as_stored and not path and same(edited, refused):
        return stored  # in its order too

    parts, *others = (parts_by_identity(schema, node) for node in (edited, stored, refused, *earlier))
    is_list = type(edited) is list
    for key in [path[0]] if path and not is_list else list(parts | others[0]):
        below = schema.child(0 if is_list else key) or ANY
        stored_part, refused_part, *earlier_parts = (each.get(key, MISSING) for each in others)
        parts[key] = _undone(below, path[1:], parts.get(key, MISSING), stored_part, refused_part, earlier_parts)
    kept = {key: part for key, part in parts.items() if part is not MISSING}
    return list(kept.values()) if is_list else kept


def _with_changes(obj: Any, before: Any, after: Any) -> Any:
    """`obj`, changed as `before` was to give `after`. Those two have defaults that must not be written into it."""
    if same(before, after):
        return obj
    if not type(obj) is type(before) is type(after) is dict:
        return after
    fields = {key: _with_changes(obj.get(key, MISSING), before.get(key, MISSING), after[key]) for key in after}
    return {key: value for key, value in fields.items() if value is not MISSING}
