"""Running users' mutators, and keeping an object writable when it predates one.

A release adds a mutator that defaults a field of an immutable spec. It would make that edit in every update of an older
object, and get each of them refused. So such an edit is left out, where the caller sent the stored value.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from crdhook.admission.hooks import Mutator
from crdhook.admission.lookups import LookupFailed
from crdhook.admission.request import AdmissionRequest, Views, instantiate
from crdhook.admission.updates import Update, parts_by_identity
from crdhook.conversion import Event
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, clone, member, same
from crdhook.problems import Cause
from crdhook.schema.structural import ANY, Schema


@dataclass
class Mutation:
    """What the mutators made of one object, in the version that it came in."""

    objects: list[Object]
    """The object as it came, and after each mutator that edited it."""
    editors: list[Mutator] = field(default_factory=list)
    failures: list[Cause] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    """What happened on the way back from each mutator's version."""

    @property
    def result(self) -> Object:
        return self.objects[-1]


def run_mutators(mutators: list[Mutator], given: Views, request: AdmissionRequest) -> Mutation:
    """Call each mutator in turn. One that raises edits nothing."""
    obj, schema = given.json(given.version), given.own.schema
    mutation = Mutation([obj])
    if not schema.well_typed(obj) and _api_server_will_refuse(schema, obj, request.old):
        return mutation
    old = given.of(request.old) if request.old else None
    for mutator in mutators:
        result = _run(mutator, given.of(mutation.result), old, request, mutation.events)
        if isinstance(result, BaseException):
            message = mutator.describe_failure(result)
            mutation.failures.append(Cause((), message, source=mutator.name, error=result, unjudged=True))
        elif result is not mutation.result:
            mutation.objects.append(_without_new_finalizers(result, obj))
            mutation.editors.append(mutator)
    if mutation.failures and _api_server_will_refuse(schema, mutation.result, request.old):
        mutation.failures = [cause for cause in mutation.failures if isinstance(cause.error, LookupFailed)]
    return mutation


def _run(
    mutator: Mutator, given: Views, old: Views | None, request: AdmissionRequest, events: list[Event]
) -> Object | BaseException:
    """Convert to the mutator's version, call it, and convert back. Returns the edited object, or what was raised."""
    version = mutator.version
    # A copy shares no parts, so each instance has JSON of its own.
    before = clone(given.json(version.name))
    subject = instantiate(version, before, {})
    stored = old.subject(version) if old and mutator.wants_old else None

    def refuse_result(returned: Any) -> None:
        if returned is not subject:
            raise TypeError("a mutator edits the object in place, and returns nothing")

    error = mutator.call(subject, stored, request, refuse_result)
    if error is not None:
        return error
    try:
        if version.model is not None:
            from crdhook.models.instances import to_json

            subject = to_json(subject)
        after = clone(subject) | {"apiVersion": before["apiVersion"], "kind": before["kind"]}
    except Exception as not_json:
        return not_json
    if same(before, after):
        return given.json(given.version)
    edited = given.of(after)
    result = edited.json(given.version)
    events += edited.events.get(given.version, ())
    return result


def _api_server_will_refuse(schema: Schema, obj: Object, old: Object | None) -> bool:
    """Whether the write breaks the schema in a new way. That message helps more than a mutator's exception."""
    from crdhook.schema.validation import validate

    return bool(validate(schema, schema.defaulted(obj), schema.defaulted(old) if old else MISSING))


def _without_new_finalizers(obj: Object, written: Object) -> Object:
    """The API server refuses new finalizers on a terminating object, so putting one back would wedge it."""
    if not member(written, "metadata", "deletionTimestamp"):
        return obj
    given = member(written, "metadata", "finalizers") or []
    now = member(obj, "metadata", "finalizers") or []
    if all(name in given for name in now):
        return obj
    metadata = obj["metadata"] | {"finalizers": [name for name in now if name in given]}
    if not metadata["finalizers"] and "finalizers" not in written["metadata"]:
        del metadata["finalizers"]
    return obj | {"metadata": metadata}


def schema_objections(update: Update, *, only_transitions: bool) -> Iterator[Cause]:
    """What the written version's schema and CEL rules refuse, and the transition rules of all versions."""
    from crdhook.cel.validator import evaluate_rules  # most apps load these late or never
    from crdhook.schema.validation import validate

    for version in update.new.versions.values():
        new, old = update.new.defaulted(version), update.old.defaulted(version)
        if only_transitions or version.name != update.new.version:
            violations = evaluate_rules(version.schema, new, old, lambda rule, _: rule.mentions_old_self).errors
        else:
            violations = validate(version.schema, new, old) or evaluate_rules(version.schema, new, old).errors
        yield from (replace(violation, version=version.name) for violation in violations)


def has_unasked_edits(mutation: Mutation, stored: Views) -> bool:
    """Whether the mutators changed anything that the caller had left as it is stored."""
    version = stored.own
    edited, *earlier = (stored.of(obj).defaulted(version) for obj in reversed(mutation.objects))
    return not same(edited, _undone(version.schema, (), edited, stored.defaulted(version), edited, earlier))


def leave_out(
    mutation: Mutation, edited: Object, stored: Views, refused: Views, objection: Cause
) -> tuple[Object, list[Cause]]:
    """`edited` without the edits that the objection is about, and a warning for each mutator that made one.

    `refused` is the object that met the objection. Only where that differs from the stored one is an edit left out.
    """
    version = stored.versions[objection.version]
    old, refused_object = stored.defaulted(version), refused.defaulted(version)
    path = objection.path
    while path and same(get(refused_object, path), get(old, path)):  # an edit nearby has brought up an old fault
        path = path[:-1]
    views = stored.of(edited)
    before = views.defaulted(version)
    steps = [stored.of(obj).defaulted(version) for obj in mutation.objects]
    after = _undone(version.schema, path, before, old, refused_object, steps[:-1])
    if same(after, before):
        return edited, []
    place = views.for_caller(Cause(objection.path, "", version=version.name, warning=True), views.version)
    warnings = [
        replace(place, message=f"{mutator.label} was left out: {objection.message}", source=mutator.name)
        for mutator, given, result in zip(mutation.editors, steps, steps[1:], strict=False)
        if not same(get(given, path), get(result, path))
    ]
    result = _with_changes(views.json(version.name), before, after)
    return stored.of(result).json(views.version), warnings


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
