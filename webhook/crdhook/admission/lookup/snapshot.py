"""The cluster as one review sees it."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from crdhook.admission.lookup.kinds import LookupKind
from crdhook.admission.lookup.query import LookupFailed, LookupReader, Query, place_of
from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object

_Answer = TypeVar("_Answer")


class Snapshot:
    """Reads on demand, and holds to whatever it has learned first.

    An object that one answer showed, or showed to be absent, is so in every other: a `list` agrees with an earlier
    `get`, and the other way round. A failure is remembered too, so that ratcheting's further runs do not wait again.
    """

    def __init__(self, reader: LookupReader, deadline: float | None) -> None:
        self._reader, self._deadline = reader, deadline
        self._answers: dict[Query | LookupKind, Any] = {}
        self._kinds: dict[LookupKind, _FirstSeen] = {}
        self._lock = threading.Lock()  # a check may spread its look-ups over threads

    def is_namespaced(self, kind: LookupKind) -> bool | None:
        return self._once(kind, kind, lambda: self._reader.is_namespaced(kind, self._deadline))

    def read(self, query: Query) -> list[Object]:
        """By namespace and name. The objects are the snapshot's own, and must not be edited."""
        return self._once(query, query.kind, lambda: self._read(query))

    def _read(self, query: Query) -> list[Object]:
        fresh = self._reader.read(query, self._deadline)
        with self._lock:
            return self._kinds.setdefault(query.kind, _FirstSeen()).answer(query, fresh)

    def _once(self, question: Query | LookupKind, kind: LookupKind, ask: Callable[[], _Answer]) -> _Answer:
        if question not in self._answers:
            try:
                self._answers.setdefault(question, ask())
            except CrdhookError as error:
                self._answers.setdefault(question, error)
        answer: _Answer = self._answers[question]
        if isinstance(answer, CrdhookError):
            raise LookupFailed(question, str(kind), answer) from answer
        return answer


class _FirstSeen:
    """The objects of one kind, each as it was first seen."""

    def __init__(self) -> None:
        self._objects: dict[tuple[str, str], Object | None] = {}
        self._lists: list[Query] = []

    def answer(self, query: Query, fresh: list[Object]) -> list[Object]:
        """The reader's answer, less all that has changed since an earlier one."""
        for obj in fresh:
            missing_earlier = any(earlier.matches(obj) for earlier in self._lists)
            if not missing_earlier:
                self._objects.setdefault(place_of(obj), obj)
        if query.name:
            candidates = [self._objects.setdefault((query.namespace, query.name), None)]
        else:
            self._lists.append(query)
            candidates = list(self._objects.values())
        return sorted((obj for obj in candidates if obj and query.matches(obj)), key=place_of)
