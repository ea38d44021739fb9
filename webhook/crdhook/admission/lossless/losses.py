"""Warning the client of hidden values that were dropped."""

from collections import defaultdict

from crdhook.admission.request import Cause
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.jsontree.paths import Path, show

SOURCE = "stash-dropped"


def warnings(converter: Converter, caller: str, events: list[Event]) -> list[Cause]:
    """One warning for each field and reason, however many list items have lost the field."""
    groups: dict[tuple[str, Path, str], set[Path]] = defaultdict(set)
    for event in events:
        if event.kind in ("dropped", "corrupt"):
            groups[event.version, _pattern(converter, event), event.reason].add(event.path)
    found = []
    for (version, pattern, reason), paths in groups.items():
        if not pattern:  # about the stash as a whole
            message = f"is unreadable, at least in part ({reason}), and that part was dropped"
            found.append(Cause(show(("metadata", "annotations", converter.stash.key)), message, SOURCE))
            continue
        if len(paths) == 1:
            field, values = show(paths.pop()), "a hidden value was"
        else:
            field, values = show(pattern), f"{len(paths)} hidden values were"
        if version != caller:
            field += f" (in {version})"
        found.append(Cause(field, f"{values} dropped: {reason}", SOURCE))
    return found


def _pattern(converter: Converter, event: Event) -> Path:
    """`spec.pools[*].weight` for `spec.pools[2].weight`. A path that this app does not know stays as it is."""
    version = converter.definition.versions.get(event.version)
    if version and version.schema.at(event.path):
        return version.schema.pattern(event.path)
    return event.path
