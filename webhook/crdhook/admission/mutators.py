"""Running users' mutators."""

from typing import Any

from crdhook.admission.hooks import Mutator
from crdhook.admission.lossless import losses
from crdhook.admission.request import Cause, Verdict, Write
from crdhook.admission.views import Views, instantiate
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.jsontree.values import Object, clone, member, same


def run_mutators(converter: Converter, mutators: list[Mutator], obj: Object, write: Write, verdict: Verdict) -> Object:
    schema = converter.version_of(obj).schema
    if not schema.well_typed(obj):
        return obj  # the API server refuses it next, with the better message
    old = Views(converter, write.old) if write.old else None
    events: list[Event] = []
    for mutator in mutators:
        result = _run(converter, mutator, obj, old, write, events)
        if not isinstance(result, BaseException):
            obj = result
            continue
        from crdhook.schema.validation import validate

        finding = Cause("", f"{mutator.label} raised {type(result).__name__}: {result}", mutator.name, result)
        if write.old and isinstance(_run(converter, mutator, write.old, old, write, []), BaseException):
            verdict.warnings.append(finding)  # it fails on the stored object too, which must stay writable
        elif not set(validate(schema, obj)) - set(validate(schema, write.old) if write.old else ()):
            verdict.denials.append(finding)
    verdict.warnings += losses.warnings(converter, converter.version_of(obj).name, events)
    return _without_new_finalizers(obj, write.object)


def _run(
    converter: Converter, mutator: Mutator, obj: Object, old: Views | None, write: Write, events: list[Event]
) -> Object | BaseException:
    version = mutator.version
    # A copy shares no parts, so each instance has JSON of its own.
    before = clone(converter.convert(obj, version.name, storable=False))
    built: dict[int, tuple[Any, Any]] = {}
    subject = instantiate(version, before, built)

    def refuse(returned: Any) -> None:
        if returned is not subject:
            raise TypeError("a mutator edits the object in place, and returns nothing")

    error = mutator.call(subject, old.subject(version) if old and mutator.wants_old else None, write, refuse)
    if error is not None:
        return error
    try:
        if version.model is not None:
            from crdhook.models.instances import dump

            subject = dump(subject, {id(instance): data for instance, data in built.values()})
        after = clone(subject) | {"apiVersion": before["apiVersion"], "kind": before["kind"]}
    except Exception as not_json:
        return not_json
    return obj if same(before, after) else converter.convert(after, obj["apiVersion"], events, storable=False)


def _without_new_finalizers(obj: Object, written: Object) -> Object:
    """The API server refuses new finalizers on a terminating object, so putting one back would wedge it."""
    given = member(written, "metadata", "finalizers") or []
    now = member(obj, "metadata", "finalizers") or []
    if not member(written, "metadata", "deletionTimestamp") or all(name in given for name in now):
        return obj
    metadata = obj["metadata"] | {"finalizers": [name for name in now if name in given]}
    if not metadata["finalizers"] and "finalizers" not in written["metadata"]:
        del metadata["finalizers"]
    return obj | {"metadata": metadata}
