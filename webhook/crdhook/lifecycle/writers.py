"""Which field managers write in which version, going by the objects' managedFields."""

from collections import Counter
from collections.abc import Iterator

from crdhook.app.kind import Kind
from crdhook.conversion.stash.status_note import is_note
from crdhook.jsontree.values import Object
from crdhook.schema import managed_fields
from crdhook.text import counted


class Writers:
    """A tally, by version and manager, over all the objects that it is shown."""

    def __init__(self) -> None:
        self._objects: Counter[tuple[str, str]] = Counter()
        self._last_write: dict[tuple[str, str], str] = {}

    def note(self, obj: Object) -> None:
        writers = set()  # a manager with several entries counts once
        for entry in managed_fields.entries(obj):
            if is_note(entry):
                continue
            writer = managed_fields.version_name(entry), entry.get("manager", "")
            writers.add(writer)
            self._last_write[writer] = max(self._last_write.get(writer, ""), entry.get("time", ""))
        self._objects.update(writers)

    def __iter__(self) -> Iterator[tuple[str, str, str]]:
        """Each version and manager, with a text such as "wrote 3 objects as v1, last at 2026-01-02T03:04:05Z"."""
        for (version, manager), objects in sorted(self._objects.items()):
            text = f"wrote {counted(objects, 'object')} as {version}"
            if last := self._last_write[version, manager]:
                text += f", last at {last}"
            yield version, manager, text


def superseded(kind: Kind) -> set[str]:
    """The versions that writers should leave: those that have a newer one, or are deprecated."""
    deprecated = {entry["name"] for entry in kind.crd.manifest["spec"]["versions"] if entry.get("deprecated")}
    return deprecated | {direction.source.name for direction in kind.require_converter().directions if direction.up}
