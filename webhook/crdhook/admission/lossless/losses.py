"""Telling the caller of hidden data that is dropped in doubt."""

from collections import defaultdict

from crdhook.admission.request import Cause
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.jsontree.paths import Path, show

SOURCE = "stash-dropped"


def warnings(converter: Converter, caller: str, events: list[Event]) -> list[Cause]:
    """One for each field, however many list items have lost it."""
    paths: dict[tuple[str, Path, str], dict[Path, None]] = defaultdict(dict)
    for event in events:
        if event.kind in ("dropped", "corrupt"):
            version = converter.definition.versions.get(event.version)
            field = version.schema.pattern(event.path) if version and version.schema.at(event.path) else event.path
            paths[event.version, field, event.reason][event.path] = None
    found = []
    for (name, field, reason), each in paths.items():
        if not field:
            message = f"is unreadable, at least in part ({reason}), and that part was dropped"
            found.append(Cause(show(("metadata", "annotations", converter.stash.key)), message, SOURCE))
            continue
        shown = show(next(iter(each)) if len(each) == 1 else field)
        values = "a hidden value was" if len(each) == 1 else f"{len(each)} hidden values were"
        found.append(Cause(shown if name == caller else f"{shown} (in {name})", f"{values} dropped: {reason}", SOURCE))
    return found
