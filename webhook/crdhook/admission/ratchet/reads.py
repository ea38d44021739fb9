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

_Read = tuple[Path, bytes]
"""A path, and what the check learned there: its JSON, or a fact such as `len 3`."""
_ABSENT = (b"absent", b"null", b"present False")
_PRESENCE = (b"opened ", b"bool ")
_METADATA_MAPS = (("metadata", "labels"), ("metadata", "annotations"))


class Reads:
    """Filled in by the stand-ins for `obj`. A moment of the run is given as the length that the log had then."""

    def __init__(self, obj: Object, schema: Schema) -> None:
        self._obj, self._schema = obj, schema
        self.log: list[_Read] = []
        self.outside_read_at: int | None = None
        """The moment at which the check first asked who is writing, or looked up another object."""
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
        """The check begins a loop over this list or map."""
        self._loops.setdefault(path, []).append(len(self.log))

    def note_index(self, path: Path, index: int) -> None:
        """Counting through a list is a loop too, and going back begins another."""
        if index < self._last_index.get(path, index + 1):
            self.note_loop(path)
        self._last_index[path] = index

    def note_outside(self) -> None:
        """The check reads what is no part of the object: who is writing, or another object."""
        if self.outside_read_at is None:
            self.outside_read_at = len(self.log)
            self.note_fact((), "outside")

    def is_item(self, path: Path) -> bool:
        """Whether the path ends at a list item, or at an entry of a map that the check looped over."""
        return type(path[-1]) is int or path[:-1] in self._loops

    def loops_over(self, path: Path, until: int) -> int:
        """How many loops over this list or map had begun before that moment."""
        return sum(moment < until for moment in self._loops.get(path, ()))

    def looped(self, until: int) -> list[Path]:
        """The lists and maps that the check had looped over before that moment."""
        return [path for path in self._loops if self.loops_over(path, until)]

    def pattern(self, path: Path) -> Path:
        """The path, with wildcards for its items."""
        pattern: list[Segment] = list(path)
        for depth, segment in enumerate(path):
            if self.is_item(path[: depth + 1]):
                pattern[depth] = ITEMS if type(segment) is int else VALUES
        return tuple(pattern)

    def patterns(self, until: int | None = None) -> set[Path]:
        """The `pattern` of each path that was read before that moment."""
        return {self.pattern(path) for path, _ in self.log[:until]}

    def digest(self, until: int) -> bytes:
        """Stands for all that was read before that moment. Only for a run that has ended."""
        return self._digests[until]

    @cached_property
    def _digests(self) -> list[bytes]:
        """A running hash of the log, with one digest for each moment."""
        implied = self._implied_reads()
        running = blake2b()
        digests = [running.digest()]
        for moment, read in enumerate(self.log):
            if not self._tells_only_if_a_map_exists(*read):
                running.update(repr(read).encode())
            for each in implied.get(moment, ()):
                running.update(repr(each).encode())
            digests.append(running.digest())
        return digests

    def _implied_reads(self) -> dict[int, list[_Read]]:
        """By moment, the values that count as read although the log lacks them."""
        implied: dict[int, list[_Read]] = defaultdict(list)
        for moment, path in (*self._opened_but_unused(), *self._unreached_items(), *self._unread_in_other_items()):
            value = get(self._obj, path)
            is_empty_map = value == {} and self._is_map(path)
            if value is not MISSING and not is_empty_map:
                implied[moment].append((path, self._encoded(path, value)))
        return implied

    def _tells_only_if_a_map_exists(self, path: Path, learned: bytes) -> bool:
        """Such a read does not count, so that a check of one label is not upset by the object's first label."""
        if learned in _ABSENT:
            return self._is_map(path) or self._is_map(path[:-1])
        return learned.startswith(_PRESENCE) and self._is_map(path)

    def _is_map(self, path: Path) -> bool:
        node = self._schema.at(path)
        return path in _METADATA_MAPS or bool(node and node.values)

    def _opened_but_unused(self) -> Iterator[tuple[int, Path]]:
        """Stand-ins that the check never looked into. It objects to all of one, or passed it to code that failed."""
        used = {path[:-1] for path, _ in self.log}
        used |= {path for path, learned in self.log if not learned.startswith(_PRESENCE)}
        return ((moment, path) for path, moment in self._opened.items() if path not in used)

    def _unreached_items(self) -> Iterator[tuple[int, Path]]:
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
        if path == ("metadata",):
            return _encode(metadata)
        return _encode(self._obj | {"metadata": metadata})


def _state(value: Any) -> Any:
    """All that a value holds, for the types that JSON lacks."""
    if hasattr(type(value), "model_fields"):
        return [vars(value), value.model_extra, value.model_fields_set, value.__pydantic_private__]
    return repr(value)


_encode = msgspec.json.Encoder(enc_hook=_state, order="sorted").encode
