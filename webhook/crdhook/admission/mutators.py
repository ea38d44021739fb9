"""Running users' mutators."""

from typing import TYPE_CHECKING, Any

from crdhook.admission.hooks import Mutator
from crdhook.admission.lookup.query import LookupFailed
from crdhook.admission.request import Cause, Verdict, Write
from crdhook.admission.target import Target
from crdhook.admission.views import Views, instantiate
from crdhook.conversion.events import Event
from crdhook.jsontree.values import Object, clone, member, same
from crdhook.schema.structural import Schema

if TYPE_CHECKING:
    from crdhook.models.instances import Built


def run_mutators(target: Target, mutators: list[Mutator], obj: Object, write: Write, verdict: Verdict) -> Object:
    """The object after each mutator in turn, in the version that it came in.

    A mutator that raises edits nothing. The verdict gets a denial or a warning for it.
    """
    schema = target.version_of(obj).schema
    if not schema.well_typed(obj):
        return obj  # the API server refuses it next, with the better message
    old = Views(target, write.old) if write.old else None
    events: list[Event] = []
    for mutator in mutators:
        result = _run(target, mutator, obj, old, write, events)
        if not isinstance(result, BaseException):
            if reason := target.unacceptable_edit(write, obj, result):
                verdict.warnings.append(Cause("", f"{mutator.label} was left out: {reason}", mutator.name))
            else:
                obj = result
            continue
        cause = Cause("", mutator.describe_failure(result), mutator.name, result)
        if isinstance(result, LookupFailed):
            verdict.denials.append(cause)  # it is no fault of this object, nor of the stored one
        elif write.old and isinstance(_run(target, mutator, write.old, old, write, []), BaseException):
            verdict.warnings.append(cause)  # it fails on the stored object too, which must stay writable
        elif not _api_server_will_refuse(schema, obj, write.old):
            verdict.denials.append(cause)
    verdict.warnings += target.loss_warnings(target.version_of(obj).name, events)
    return _without_new_finalizers(obj, write.object)


def _run(
    target: Target, mutator: Mutator, obj: Object, old: Views | None, write: Write, events: list[Event]
) -> Object | BaseException:
    """Convert to the mutator's version, call it, and convert back. Returns the edited object, or what was raised."""
    version = mutator.version
    # A copy shares no parts, so each instance has JSON of its own.
    before = clone(target.convert(obj, version.name, []))
    built: Built = {}
    subject = instantiate(version, before, built)
    stored = old.subject(version) if old and mutator.wants_old else None

    def refuse_result(returned: Any) -> None:
        if returned is not subject:
            raise TypeError("a mutator edits the object in place, and returns nothing")

    error = mutator.call(subject, stored, write, refuse_result)
    if error is not None:
        return error
    try:
        if version.model is not None:
            from crdhook.models.instances import dump

            subject = dump(subject, {id(instance): data for instance, data in built.values()})
        after = clone(subject) | {"apiVersion": before["apiVersion"], "kind": before["kind"]}
    except Exception as not_json:
        return not_json
    if same(before, after):
        return obj
    return target.convert(after, obj["apiVersion"], events)


def _api_server_will_refuse(schema: Schema, obj: Object, old: Object | None) -> bool:
    """Whether the write breaks the schema in a new way. That message helps more than the mutator's exception."""
    from crdhook.schema.validation import validate

    violations = set(validate(schema, obj))
    if old:
        violations -= set(validate(schema, old))
    return bool(violations)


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
