"""Hidden values that a write would lose although the caller did not remove them: the write is refused.

The client is only warned where a refusal would do more harm: of values in status, which controllers must be able to
write, of what no read shows any more, and on an update that must always be allowed.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from crdhook.admission.guard.inheritance import inherit
from crdhook.admission.request import AdmissionRequest, AdmissionResponse
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.stash.annotation import annotated
from crdhook.conversion.stash.restore import UNMATCHED_EARLIER, UNMATCHED_ITEM
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, member, same
from crdhook.problems import Cause

SOURCE = "stash-dropped"
_DECLARE = "The app can declare what identifies the list's items, with keyed_by() or by_position()"


def report_guarded(converter: Converter, request: AdmissionRequest, response: AdmissionResponse) -> None:
    """Tell of what the guard gave up. An update is refused on /validate, since mutators may yet undo its edit."""
    refused, tolerated = _sorted_out(converter, request, response.events)
    response.causes += _warnings(converter, request.version, tolerated)
    if request.old is None:
        way_out = f"To do without it, take it out of the annotation {converter.stash.key}, or leave that out"
        for cause, count, event in _grouped(converter, request.version, refused):
            response.causes.append(replace(cause, message=f"{_values(count)} would be lost: {event.reason}. {way_out}"))


def report_stored(converter: Converter, request: AdmissionRequest, new: Views, response: AdmissionResponse) -> None:
    """Refuse what the object, as it will be stored, has lost of the one before it or will lose in a conversion."""
    events = [event for found in new.events.values() for event in found if event.kind == "dropped"]
    refused, tolerated = _sorted_out(converter, request, events)
    response.causes += _warnings(converter, request.version, tolerated)
    if (
        request.old
        and not request.subresource
        and _stashes(converter, request.old) != _stashes(converter, request.object)
    ):
        events = []
        inherit(converter, request.old, request.object, set(), events)
        refused += _sorted_out(converter, request, events)[0]
    response.causes += _denials(converter, request, refused)


def report_mutated(
    converter: Converter, request: AdmissionRequest, events: list[Event], response: AdmissionResponse
) -> None:
    """Tell of what was lost on the way back from the versions that mutators edited the object in."""
    refused, tolerated = _sorted_out(converter, request, events)
    response.causes += _warnings(converter, request.version, tolerated)
    for cause, count, event in _grouped(converter, request.version, refused):
        message = f"{_values(count)} would be lost to a mutator of another version: {event.reason}"
        response.causes.append(replace(cause, message=f"{message}. {_DECLARE}"))


def _stashes(converter: Converter, obj: Object) -> list[str | None]:
    return [member(obj, "metadata", "annotations", key) for key in converter.stash.keys]


def _sorted_out(
    converter: Converter, request: AdmissionRequest, events: list[Event]
) -> tuple[list[Event], list[Event]]:
    """The losses that the write is refused for, and the others."""
    losses = [event for event in events if event.kind in ("dropped", "corrupt")]
    if not losses or request.subresource or not _is_an_edit(converter, request):
        return [], losses
    past = set()
    if request.old and converter.version_of(request.old).name == converter.crd.storage:
        past = {(loss.version, loss.path) for loss in converter.stash.read(request.old).lost}  # gone from etcd already
    refused: list[Event] = []
    tolerated: list[Event] = []
    for event in losses:
        is_past = (event.version, event.path) in past or event.reason == UNMATCHED_EARLIER
        is_at_stake = event.kind == "dropped" and not is_past
        (refused if is_at_stake and event.path[0] != "status" else tolerated).append(event)
    return refused, tolerated


def _is_an_edit(converter: Converter, request: AdmissionRequest) -> bool:
    """Whether the write sets fields, labels or annotations, of an object that is not being deleted."""
    if request.old is None:
        return True
    if member(request.old, "metadata", "deletionTimestamp"):
        return False
    return not same(_editable(converter, request.old), _editable(converter, request.object))


def _editable(converter: Converter, obj: Object) -> Object:
    for key in (*converter.stash.keys, converter.stash.forget_key):
        obj = annotated(obj, key, "")
    metadata = [member(obj, "metadata", name) or {} for name in ("labels", "annotations")]
    fields: Object = converter.version_of(obj).schema.defaulted(obj)
    return fields | {"metadata": metadata, "status": None}


def _denials(converter: Converter, request: AdmissionRequest, events: list[Event]) -> Iterator[Cause]:
    crd = converter.crd
    name = member(request.object, "metadata", "name")
    for cause, count, event in _grouped(converter, request.version, events):
        resource = f"{crd.plural}.{event.version}.{crd.group}"
        if event.reason == UNMATCHED_ITEM:
            way_out = (
                f"Make the edit in {event.version} (kubectl edit {resource} {name}), or remove the item in one write "
                f"and add the new one in the next. {_DECLARE}"
            )
        else:
            forget = f"{converter.stash.forget_key}={event.version}"
            way_out = f"`crdhook explain` shows it. To give it up: kubectl annotate {resource} {name} {forget}"
        yield replace(cause, message=f"{_values(count)} would be lost: {event.reason}. {way_out}")


def _warnings(converter: Converter, caller: str, events: list[Event]) -> Iterator[Cause]:
    for cause, count, event in _grouped(converter, caller, events):
        if event.path:
            message = f"{_values(count)} {'was' if count == 1 else 'were'} dropped: {event.reason}"
            yield replace(cause, message=message, warning=True)
        else:
            message = f"is unreadable, at least in part ({event.reason}), and that part was dropped"
            yield Cause(("metadata", "annotations", converter.stash.key), message, source=SOURCE, warning=True)


def _values(count: int) -> str:
    return "a hidden value" if count == 1 else f"{count} hidden values"


def _grouped(converter: Converter, caller: str, events: list[Event]) -> Iterator[tuple[Cause, int, Event]]:
    """For each field and reason: a cause with no message yet, how many list items lose it, and one event."""
    groups: dict[tuple[str, Path, str], dict[Path, Event]] = defaultdict(dict)
    for event in events:
        groups[event.version, _pattern(converter, event), event.reason][event.path] = event
    for (version, pattern, _), by_path in groups.items():
        event = next(iter(by_path.values()))
        path = event.path if len(by_path) == 1 else pattern
        yield Cause(path, "", version="" if version == caller else version, source=SOURCE), len(by_path), event


def _pattern(converter: Converter, event: Event) -> Path:
    """`spec.pools[*].weight` for `spec.pools[2].weight`. A path that this app does not know stays as it is."""
    version = converter.crd.versions.get(event.version)
    if version and version.schema.at(event.path):
        return version.schema.pattern(event.path)
    return event.path
