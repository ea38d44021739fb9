"""The record of what one run of a check read, in order. Two runs with the same record cannot act differently."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from hashlib import blake2b
from typing import Any

import msgspec

from crdhook.admission.updates import BOOKKEEPING
from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment, find, get
from crdhook.jsontree.values import MISSING, Object
from crdhook.schema.structural import Schema

_Entry = tuple[Path, bytes]
_ABSENT = (b"absent", b"null", b"present False")
_PRESENCE = (b"opened ", b"bool ")
_METADATA_MAPS = (("metadata", "labels"), ("metadata", "annotations"))


class Reads:
    """Filled in by the stand-ins for `obj`. A moment of the run is given as the length that the log had then."""

    def __init__(self, obj: Object, schema: Schema) -> None:
        self._obj, self._schema = obj, schema
        self.log: list[_Entry] = []
        self.writer_read_at: int | None = None
        """The moment at which the check first asked who is writing."""
        self._values: set[Path] = set()
        self._opened: dict[Path, int] = {}
        self._loops: dict[Path, list[int]] = {}
        self._last_index: dict[Path, int] = {}

    def note_value(self, path: Path, value: Any) -> None:
        """The check has this value, with all that is below it."""
        self._values.add(path)
        self.log.append((path, self._encoded(path, value)))

    def note_fact(self, path: Path, fact: str) -> None:
        """The check knows something about a value, such as its length."""
        self.log.append((path, fact.encode()))

    def note_opened(self, path: Path, kind: str) -> None:
        """The check has a stand-in for this value."""
        self._opened.setdefault(path, len(self.log))
        self.note_fact(path, f"opened {kind}")

    def note_loop(self, path: Path) -> None:
        self._loops.setdefault(path, []).append(len(self.log))

    def note_index(self, path: Path, index: int) -> None:
        """Counting through a list is a loop too, and going back begins another."""
        if index < self._last_index.get(path, index + 1):
            self.note_loop(path)
        self._last_index[path] = index

    def note_writer(self) -> None:
        if self.writer_read_at is None:
            self.writer_read_at = len(self.log)
            self.note_fact((), "writer")

    def is_item(self, path: Path) -> bool:
        """Whether the path ends at a list item, or at an entry of a map that the check looped over."""
        return type(path[-1]) is int or path[:-1] in self._loops

    def loops_over(self, path: Path, until: int) -> int:
        return sum(moment < until for moment in self._loops.get(path, ()))

    def looped(self, until: int) -> list[Path]:
        return [path for path in self._loops if self.loops_over(path, until)]

    def pattern(self, path: Path) -> Path:
        """The path, with wildcards for its items."""
        pattern: list[Segment] = list(path)
        for depth, segment in enumerate(path):
            if self.is_item(path[: depth + 1]):
                pattern[depth] = ITEMS if type(segment) is int else VALUES
        return tuple(pattern)

    def patterns(self, until: int | None = None) -> set[Path]:
        return {self.pattern(path) for path, _ in self.log[:until]}

    def digest(self, until: int) -> bytes:
        """Stands for all that was read before that moment. Only for a run that has ended."""
        return self._digests[until]

    @cached_property
    def _digests(self) -> list[bytes]:
        implied: dict[int, list[_Entry]] = defaultdict(list)
        for moment, path in (*self._unexplained(), *self._unreached(), *self._unread_in_other_items()):
            value = get(self._obj, path)
            if value is not MISSING and not (value == {} and self._is_map(path)):
                implied[moment].append((path, self._encoded(path, value)))
        running = blake2b()
        digests = [running.digest()]
        for moment, entry in enumerate(self.log):
            inputs = [] if self._is_no_entry_of_a_map(*entry) else [entry]
            for each in (*inputs, *implied.get(moment, ())):
                running.update(repr(each).encode())
            digests.append(running.digest())
        return digests

    def _is_no_entry_of_a_map(self, path: Path, seen: bytes) -> bool:
        """A map that lacks a key is as good as no map, so an object's first label changes no input."""
        if seen in _ABSENT:
            return self._is_map(path) or self._is_map(path[:-1])
        return seen.startswith(_PRESENCE) and self._is_map(path)

    def _is_map(self, path: Path) -> bool:
        node = self._schema.at(path)
        return path in _METADATA_MAPS or bool(node and node.values)

    def _unexplained(self) -> Iterator[tuple[int, Path]]:
        """Stand-ins that the check never looked into. It objects to all of one, or passed it to code that failed."""
        used = {path[:-1] for path, _ in self.log}
        used |= {path for path, seen in self.log if not seen.startswith(_PRESENCE)}
        return ((moment, path) for path, moment in self._opened.items() if path not in used)

    def _unreached(self) -> Iterator[tuple[int, Path]]:
        """The items behind the one at which a loop stopped, where another fault could hide."""
        reached = {path for path, _ in self.log}
        for path, moments in self._loops.items():
            wildcard = ITEMS if type(get(self._obj, path)) is list else VALUES
            yield from ((moments[0], item) for item, _ in find(self._obj, (*path, wildcard)) if item not in reached)

    def _unread_in_other_items(self) -> Iterator[tuple[int, Path]]:
        """A field read in one item counts in all of them, since a loop over a sorted copy can stop early too."""
        first_read: dict[Path, int] = {}
        for moment, (path, _) in enumerate(self.log):
            if path in self._values:
                first_read.setdefault(self.pattern(path), moment)
        for pattern, moment in first_read.items():
            yield from ((moment, path) for path, _ in find(self._obj, pattern) if path not in self._values)

    def _encoded(self, path: Path, value: Any) -> bytes:
        if value is MISSING:
            return b"absent"
        if path not in ((), ("metadata",)):
            return _encode(value)
        # Every write changes the bookkeeping, so it counts only when it is read for itself.
        metadata = {key: child for key, child in (self._obj.get("metadata") or {}).items() if key not in BOOKKEEPING}
        return _encode(metadata if path else self._obj | {"metadata": metadata})


def _state(value: Any) -> Any:
    """All that a value holds, for the types that JSON lacks."""
    if hasattr(type(value), "model_fields"):
        return [vars(value), value.model_extra, value.model_fields_set, value.__pydantic_private__]
    return repr(value)


_encode = msgspec.json.Encoder(enc_hook=_state, order="sorted").encode
