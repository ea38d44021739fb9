"""The built-in checks: a write that conversion could not carry in full is refused while the client can act.

    stash-room      the stash would not fit in the annotations, in some version
    convertible     a rule cannot convert a value to a newer version
    hidden-fields   a stash that the client brought holds what this app cannot check
    applied-fields  server-side apply has lost a field of the manifest, or another manager's
    legacy-room     only a warning: a legacy annotation would not fit, so a Go webhook would find nothing

`changes` adds what the other versions' schemas refuse. A fault that the stored object has already is never
refused, so that the object stays writable.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from crdhook.admission.guard.changes import invalid_changes
from crdhook.admission.guard.inheritance import inherit, is_first_status
from crdhook.admission.request import AdmissionRequest, AdmissionResponse, Views
from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.conversion.explain import unknown_data
from crdhook.conversion.legacy import encode_snapshot, with_snapshot
from crdhook.conversion.stash.annotation import annotated, annotation_bytes, noted_text
from crdhook.conversion.stash.restore import UNMATCHED_EARLIER, UNMATCHED_ITEM
from crdhook.conversion.step.direction import Direction
from crdhook.errors import ConversionError
from crdhook.jsontree.paths import Path, get, overlap
from crdhook.jsontree.values import MISSING, Object, encode_sorted, member, same
from crdhook.problems import Cause
from crdhook.schema import managed_fields

_MOST_NAMED = 5


def refusals(converter: Converter, request: AdmissionRequest, new: Views, old: Views | None) -> list[Cause]:
    """What all of the built-in checks find in a create or an update."""
    found: list[Cause] = []
    for version in converter.crd.versions:
        if converter.stash.is_on(new.json(version)):
            found += _no_room(converter, version, new, old)
        if new.events.get(version):
            found += _unconvertible(converter, version, new, old)
    brings_stash = new.may_have_stash and _brings_a_stash(converter, request)
    if brings_stash:
        found += _cannot_be_checked(converter, request, new.version)
    invalid = list(invalid_changes(converter, new, old, brings_stash=brings_stash))
    if invalid:
        found += _beyond_unconvertible(converter, invalid, found)
    if converter.writes_legacy and not request.subresource:
        found += _no_room_for_legacy(converter, new)
    if request.manager:
        for path, message in lost_in_apply(converter, request, new.version):
            found.append(Cause(path, message, source="applied-fields"))
    if request.manager and old:
        for version, path, message in lost_with_parent(converter, request, old):
            found.append(Cause(path, message, version=version, source="applied-fields"))
    return found


def _beyond_unconvertible(converter: Converter, invalid: list[Cause], found: list[Cause]) -> list[Cause]:
    """A value that does not convert is missing from the storage version. That needs no second refusal."""
    storage = converter.crd.storage
    failed = {converter.translate(each.path, each.version, storage) for each in found if each.source == "convertible"}
    return [each for each in invalid if each.source != "storage-schema" or each.path not in failed]


def _brings_a_stash(converter: Converter, request: AdmissionRequest) -> bool:
    """Whether the stash may have entries from the client: on a create, with the first status, or with no guard."""
    if not converter.can_stash:
        return bool(converter.stash.read(request.object).records) or converter.stash.is_on(request.object)
    if request.old is None:
        return converter.stash.is_on(request.object)
    if request.subresource != "status":
        return False
    has_note = noted_text(request.object, converter.stash.note_key(request.object)) is not None
    return has_note and is_first_status(converter, request.old)


def _no_room(converter: Converter, version: str, new: Views, old: Views | None) -> Iterator[Cause]:
    try:
        converter.stash.require_room(new.json(version), new.version)
    except ConversionError as error:
        # An object that is over already may be written, as long as that brings it no further from repair.
        if old is None or annotation_bytes(new.json(version)) > annotation_bytes(old.json(version)):
            yield Cause(("metadata", "annotations"), str(error), source="stash-room")


def _no_room_for_legacy(converter: Converter, new: Views) -> Iterator[Cause]:
    """The stash has the data, so the write may go through. It is the way back to the Go webhook that is lost."""
    for legacy in converter.legacy:
        if not legacy.write:
            continue
        text = encode_snapshot(new.json(legacy.version.name))
        for version in converter.crd.versions:
            view = new.json(version)
            if not legacy.belongs_on(view):
                continue
            if legacy.text_on(with_snapshot(view, converter.stash.key, legacy, text)) is None:
                message = (
                    f"has no room in {version}, so it is left out. Nothing is lost, unless the CRD is pointed back "
                    "at the Go webhook; shrink the object or its other annotations before that"
                )
                yield Cause(legacy.path, message, source="legacy-room", warning=True)
                break


def _unconvertible(converter: Converter, version: str, new: Views, old: Views | None) -> Iterator[Cause]:
    """A refusal for each new value that does not go up to `version`. An older version need not express every value."""
    crd = converter.crd
    if not crd.versions[version].served and version != crd.storage:
        return

    def field_and_value(event: Event) -> tuple[Path, bytes]:
        return crd.versions[event.version].schema.pattern(event.path), encode_sorted(event.value)

    failures = _failures_going_up(new, version)
    known: Counter[tuple[Path, bytes]] = Counter()
    if failures and old:
        known.update(map(field_and_value, _failures_going_up(old, version)))
    for event in failures:
        key = field_and_value(event)
        if known[key]:
            known[key] -= 1
            continue
        message = f"cannot be converted to {version}: {event.reason}"
        yield Cause(event.path, message, version=event.version, source="convertible")


def _failures_going_up(views: Views, version: str) -> list[Event]:
    views.json(version)  # converting is what records the events
    failures = ("declined", "raised", "unfit")
    return [event for event in views.events.get(version, ()) if event.up and event.kind in failures]


def _cannot_be_checked(converter: Converter, request: AdmissionRequest, version: str) -> Iterator[Cause]:
    """A refusal of new entries that only a later release would read, and which would then count as valid."""
    stash = converter.stash
    stored = set(unknown_data(converter, request.old or {}))
    names = dict.fromkeys(
        name for name, value in unknown_data(converter, request.object) if (name, value) not in stored
    )
    if names:
        message = (
            f"holds {', '.join(list(names)[:_MOST_NAMED])}, which this release does not have and cannot check. "
            f"Deploy the release that has it, take it out, or drop its version with the annotation {stash.forget_key}"
        )
        yield Cause(("metadata", "annotations", stash.key), message, version=version, source="hidden-fields")


# Noticing that server-side apply has lost a field, of the manifest or of another manager, before any webhook ran.

_MISSING = "was applied, but is missing from the result. Leave it out rather than applying null; otherwise"
_BY_RULES = f"{_MISSING} the function that converts it must accept partial objects, or its parent not be nullable"
_BY_EMPTY_LIST = (
    f"{_MISSING} an empty list beside it has misled the API server. Apply again, or remove that list with a patch"
)
_WITH_ITS_PARENT = (
    "belongs to the field manager {owner}, and would be lost with its parent. In an apply, an empty list beside it "
    "has misled the API server: leave that list out, and remove it with a patch if it is stored. "
    "To remove the parent on purpose, use another field manager"
)


def lost_in_apply(converter: Converter, request: AdmissionRequest, version: str) -> Iterator[tuple[Path, str]]:
    """Each field at risk that the manager has come to own and the object lacks, with what to do about it."""
    missing = _owned_but_missing(request, request.object)
    if not missing:
        return
    before = set(_owned_but_missing(request, request.old))
    for path in missing:
        if path in before:
            continue
        if any(overlap(path, each) for each in _paths_at_risk(converter, version)):
            yield path, _BY_RULES
        elif _is_hidden(converter, path, version) and _has_empty_list(request.object.get(str(path[0]))):
            # An empty list is in no field set. So in a version that shows nothing else of the parent, apply takes
            # the parent for unused and removes it, and the hidden field goes too. It depends on the order of versions.
            yield path, _BY_EMPTY_LIST


def lost_with_parent(converter: Converter, request: AdmissionRequest, old: Views) -> Iterator[tuple[str, Path, str]]:
    """The version, path and message of each hidden field of another manager that went with a parent of this one's.

    A manager applies `status: {workers: []}` in place of `status: {phase: x}`, and another owns `status.epoch`. In a
    version that hides `epoch`, apply finds nothing owned in `status`, and removes it.
    """
    parents = _vanished_parents(request)
    if not parents:
        return
    for entry in managed_fields.entries(request.old):
        version = managed_fields.version_name(entry)
        if entry.get("manager") == request.manager or version not in converter.crd.versions:
            continue
        for path, value in managed_fields.leaves(entry["fieldsV1"], old.json(version)):
            above = (converter.translate(path[:depth], version, old.version) for depth in range(1, len(path)))
            if value is not MISSING and parents.intersection(above) and _is_hidden(converter, path, version):
                yield version, path, _WITH_ITS_PARENT.format(owner=entry.get("manager"))


def _vanished_parents(request: AdmissionRequest) -> set[Path]:
    """The objects in which the manager had applied fields, and which this write removes whole."""
    entry = managed_fields.applied(request.old, request.manager, request.subresource)
    if entry is None or entry.get("apiVersion") != request.object["apiVersion"]:
        return set()
    # A review does not say whether it is an apply. A manager that also writes otherwise gets the benefit of the doubt.
    own = [each for each in managed_fields.entries(request.object) if each.get("manager") == request.manager]
    if any(each.get("operation") == "Update" for each in own):
        return set()
    gone = [path for path, value in managed_fields.leaves(entry["fieldsV1"], request.object) if value is MISSING]
    objects = [path for path in gone if type(path[-1]) is str and type(get(request.old, path)) is dict]
    if not objects:
        return set()
    applied = [path for path, _ in managed_fields.leaves(entry["fieldsV1"], request.old)]
    return {path for path in objects if path not in applied}  # one that it owned whole is its to remove


def _owned_but_missing(request: AdmissionRequest, obj: Object | None) -> list[Path]:
    entry = managed_fields.applied(obj, request.manager, request.subresource)
    if entry is None or entry.get("apiVersion") != request.object["apiVersion"]:
        return []
    return [path for path, value in managed_fields.leaves(entry["fieldsV1"], obj) if value is MISSING]


def _is_hidden(converter: Converter, path: Path, version: str) -> bool:
    return any(converter.translate(path, version, other) is None for other in converter.crd.versions)


def _has_empty_list(value: Any) -> bool:
    if type(value) is dict:
        return any(map(_has_empty_list, value.values()))
    if type(value) is list:
        return not value or any(map(_has_empty_list, value))
    return False


@cache
def _paths_at_risk(converter: Converter, version: str) -> list[Path]:
    """Where the rules let server-side apply lose a field, by `version`'s names.

    Apply converts partial objects, and a `function` may need the whole. Apply also leaves a null for a parent that it
    has emptied. If that parent is nullable, the null reads as the client's, and the hidden fields below it go.
    """
    found = []
    for direction in converter.directions:
        for path in (*direction.covers, *_nullable_parents_of_hidden_fields(direction)):
            translated = converter.translate(path, direction.source.name, version)
            if translated:
                found.append(translated)
    return found


def _nullable_parents_of_hidden_fields(direction: Direction) -> Iterator[Path]:
    """Named as in the direction's source, and nullable in its target."""
    for hidden in direction.hidden:
        for depth in range(1, len(hidden)):
            parent = hidden[:depth]
            translated = direction.translate(parent)
            schema = direction.target.schema.at(translated) if translated else None
            if schema and schema.nullable:
                yield parent


# Hidden values that a write would lose although the caller did not remove them: the write is refused.
#
# The client is only warned where a refusal would do more harm: of values in status, which controllers must be able to
# write, of what no read shows any more, and on an update that must always be allowed.

STASH_DROPPED = "stash-dropped"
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
    old = None if request.subresource else request.old
    if old and _stashes(converter, old) != _stashes(converter, request.object):
        events = []
        inherit(converter, old, request.object, set(), events)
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
            yield Cause(("metadata", "annotations", converter.stash.key), message, source=STASH_DROPPED, warning=True)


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
        yield Cause(path, "", version="" if version == caller else version, source=STASH_DROPPED), len(by_path), event


def _pattern(converter: Converter, event: Event) -> Path:
    """`spec.pools[*].weight` for `spec.pools[2].weight`. A path that this app does not know stays as it is."""
    version = converter.crd.versions.get(event.version)
    if version and version.schema.at(event.path):
        return version.schema.pattern(event.path)
    return event.path
