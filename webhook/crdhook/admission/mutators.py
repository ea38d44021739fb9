"""Running users' mutators."""

from dataclasses import dataclass, field
from typing import Any

from crdhook.admission.hooks import Mutator
from crdhook.admission.lookups import LookupFailed
from crdhook.admission.request import AdmissionRequest, Cause
from crdhook.admission.target import Target
from crdhook.admission.views import Views, instantiate
from crdhook.conversion.events import Event
from crdhook.jsontree.values import MISSING, Object, clone, member, same
from crdhook.schema.structural import Schema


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


def run_mutators(target: Target, mutators: list[Mutator], obj: Object, request: AdmissionRequest) -> Mutation:
    """Call each mutator in turn. One that raises edits nothing."""
    mutation = Mutation([obj])
    schema = target.version_of(obj).schema
    if not schema.well_typed(obj) and _api_server_will_refuse(schema, obj, request.old):
        return mutation
    old = Views(target, request.old) if request.old else None
    for mutator in mutators:
        result = _run(target, mutator, mutation.result, old, request, mutation.events)
        if isinstance(result, BaseException):
            mutation.failures.append(Cause("", mutator.describe_failure(result), mutator.name, result, unjudged=True))
        elif result is not mutation.result:
            mutation.objects.append(_without_new_finalizers(result, obj))
            mutation.editors.append(mutator)
    if mutation.failures and _api_server_will_refuse(schema, mutation.result, request.old):
        mutation.failures = [cause for cause in mutation.failures if isinstance(cause.error, LookupFailed)]
    return mutation


def _run(
    target: Target, mutator: Mutator, obj: Object, old: Views | None, request: AdmissionRequest, events: list[Event]
) -> Object | BaseException:
    """Convert to the mutator's version, call it, and convert back. Returns the edited object, or what was raised."""
    version = mutator.version
    # A copy shares no parts, so each instance has JSON of its own.
    before = clone(target.convert(obj, version.name, []))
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
        return obj
    return target.convert(after, obj["apiVersion"], events)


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
