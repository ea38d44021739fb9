"""What the author of a manifest should know before committing its converted form."""

from collections.abc import Iterator

from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import MISSING, Object, member, same
from crdhook.problems import Cause
from crdhook.schema.crd import VersionInfo
from crdhook.schema.validation import prune, shown, validate, walk

_Advice = Iterator[tuple[Path, str]]


def advice(converter: Converter, obj: Object, converted: Object, events: list[Event], *, stash: bool) -> _Advice:
    """Each warning with its path in the original, which is empty if it is about the whole object."""
    source, target = converter.version_of(obj), converter.version_of(converted)
    yield from _about_events(converter, source, events)
    if source is target:
        return
    yield from _about_original(source, obj)
    yield from _about_stash(converter, converted, kept=stash)
    yield from _about_defaults(converter, obj, converted)
    if not _violations(source, obj):  # or they are not conversion's doing
        for violation in _violations(target, converted):
            yield (), f"in {target.name}, {show(violation.path)} {violation.message}"


def _about_events(converter: Converter, source: VersionInfo, events: list[Event]) -> _Advice:
    """Rules that could not convert a value, and a stash that could not be read."""
    for event in events:
        if event.kind in ("declined", "raised"):
            path = converter.translate(event.path, event.version, source.name) or ()
            yield path, f"{event.rule} {event.kind}: {event.reason}"
        elif event.kind == "corrupt":
            stash = ("metadata", "annotations", converter.stash.key)
            damaged = next((legacy.path for legacy in converter.legacy if legacy.path == event.path), stash)
            yield damaged, "is damaged; what could not be read was ignored"


def _about_original(source: VersionInfo, obj: Object) -> _Advice:
    """Unknown fields and wrong types, which the API server would never have sent for conversion."""
    _, unknown = prune(source.schema, obj)
    for path in unknown:
        yield path, f"is unknown in {source.name}, so no rule applies to it"
    for path, schema, value in walk(source.schema, obj):
        if not schema.admits(value):
            yield path, f"should be of type {schema.type} in {source.name}, not {shown(value)}"


def _about_stash(converter: Converter, converted: Object, *, kept: bool) -> _Advice:
    """The fields that the target version cannot express."""
    if member(converted, "metadata", "annotations", converter.stash.key) is None:
        return
    paths: list[str] = []
    for record in converter.stash.read(converted).records:
        paths += [show(entry.path) for entry in record.entries]
    fields = ", ".join(dict.fromkeys(paths)) or "all of this"
    fate = "it is lost"
    if kept:
        fate = f"the annotation {converter.stash.key} keeps it (--no-stash leaves it out)"
    yield (), f"{converter.version_of(converted).name} cannot express {fields} as written, so {fate}"


def _about_defaults(converter: Converter, obj: Object, converted: Object) -> _Advice:
    """Fields that the manifest leaves out, and that would get another value once it is applied in the new version.

    If `size` defaults to 1 in v1 and to 3 in v2, a manifest without it changes its meaning on the way to v2.
    """
    source, target = converter.version_of(obj), converter.version_of(converted)
    defaulted = source.schema.defaulted(obj)
    if defaulted is obj:
        return
    before = converter.convert(defaulted, target.name, storable=False)
    after = target.schema.defaulted(converted)
    for path, _, value in walk(target.schema, before):
        if type(value) in (dict, list) or path[:1] == ("metadata",):
            continue
        if get(converted, path) is MISSING and not same(get(after, path), value):
            yield (), f"{show(path)} defaults to {shown(value)} through {source.name} but not {target.name}; set it"


def _violations(version: VersionInfo, obj: Object) -> list[Cause]:
    """What the version's schema would refuse, once the object has been defaulted and pruned."""
    stored, _ = prune(version.schema, version.schema.defaulted(obj))
    return validate(version.schema, stored)
