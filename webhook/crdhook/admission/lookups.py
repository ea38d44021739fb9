"""Look-ups: how a check or mutator reads other objects, through its parameter `cluster`.

Nothing here does I/O. The readers are in `cluster.lookups`, and come in through `Admission.configured`.
"""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

from crdhook.errors import CrdhookError, DefinitionError
from crdhook.jsontree.values import Object, clone, member
from crdhook.schema.crd import LABEL
from crdhook.schema.objectmeta import parse_selector, selects

NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_ENTRY = re.compile(
    r"(?:(?P<group>[a-z0-9][-a-z0-9.]*)/)?"
    rf"(?P<version>{LABEL.pattern})/"
    r"(?P<kind>[A-Z][-A-Za-z0-9]*)"
    rf"(?:=(?P<plural>{LABEL.pattern}))?"
    rf"(?: +namespace=(?P<namespace>{NAMESPACE.pattern}))?"
    r"(?: +name=(?P<name>[^\s/%*]+))?"
)


@dataclass(frozen=True)
class LookupKind:
    """One entry of `looks_up=`. Entries that name the same kind are equal."""

    group: str
    """Empty for the core group."""
    version: str
    kind: str
    plural: str = field(default="", compare=False)
    """Empty unless the entry gives it."""
    namespace: str = field(default="", compare=False)
    """The only one that may be read. Empty for any."""
    name: str = field(default="", compare=False)
    """Likewise."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".removeprefix("/")

    @property
    def entry(self) -> str:
        """As it is declared, without the plural: `v1/ConfigMap namespace=policy`."""
        limits = {"namespace": self.namespace, "name": self.name}
        return " ".join([str(self), *(f"{key}={limit}" for key, limit in limits.items() if limit)])

    def allows(self, namespace: str, name: str) -> bool:
        """Whether a read is within the entry's limits. What is empty in a read asks for all."""
        return self.namespace in ("", namespace) and self.name in ("", name)

    def __str__(self) -> str:
        return f"{self.api_version}/{self.kind}"


def parse_kinds(entries: Iterable[str], label: str) -> tuple[LookupKind, ...]:
    """Read `["v1/ConfigMap", "example.com/v1/Mouse=mice"]`. `label` names the check in a `DefinitionError`."""
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise DefinitionError(f"{label}: looks_up is a list; write [{entries!r}]")
    kinds = []
    for entry in entries:
        match = _ENTRY.fullmatch(entry) if isinstance(entry, str) else None
        if match is None or (match["group"] is None and match["version"] != "v1"):
            raise DefinitionError(
                f"{label}: {entry!r} in looks_up is not an apiVersion and a kind, "
                "such as 'v1/ConfigMap', 'apps/v1/Deployment' or 'v1/Secret namespace=policy name=keys'"
            )
        kinds.append(LookupKind(**match.groupdict("")))
    return tuple(kinds)


class LookupFailed(CrdhookError):
    """A look-up got no answer. It fails the check or mutator that made it, even one that catches this."""

    def __init__(self, what: object, kind: str, reason: object) -> None:
        super().__init__(f"could not look up {what}: {reason}")
        self.kind = kind
        """Such as `v1/ConfigMap`. Unlike the message, it holds nothing of an object, and so may be logged."""


@dataclass(frozen=True)
class Query:
    """The objects of a kind that fit all of the rest. What is empty asks for any."""

    kind: LookupKind
    namespace: str = ""
    name: str = ""
    selector: str = ""

    def matches(self, obj: Object) -> bool:
        """Whether an object of this kind belongs in the answer."""
        namespace, name = place_of(obj)
        if self.namespace not in ("", namespace) or self.name not in ("", name):
            return False
        return selects(self._label_selector, member(obj, "metadata", "labels") or {})

    @cached_property
    def _label_selector(self) -> Object:
        return parse_selector(self.selector)

    def __str__(self) -> str:
        """`ConfigMap policy/approved`, or `ConfigMap objects in policy`."""
        if self.name:
            return f"{self.kind.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"
        if self.namespace:
            return f"{self.kind.kind} objects in {self.namespace}"
        return f"{self.kind.kind} objects"


def place_of(obj: Object) -> tuple[str, str]:
    """The namespace and the name, which tell the objects of one kind apart."""
    return member(obj, "metadata", "namespace") or "", member(obj, "metadata", "name") or ""


class LookupReader(Protocol):
    """Where looked-up objects come from. Both methods may block until `deadline`, and fail with a CrdhookError."""

    def is_namespaced(self, kind: LookupKind, deadline: float | None) -> bool | None:
        """None if it cannot be known, as offline for someone else's CRD."""

    def read(self, query: Query, deadline: float | None) -> list[Object]:
        """Whole objects, each with its apiVersion and kind."""


_Answer = TypeVar("_Answer")


class Snapshot:
    """Reads on demand, and holds to whatever it has learned first.

    An object that one answer showed, or showed to be absent, is so in every other: a `list` agrees with an earlier
    `get`, and the other way round. A failure is remembered too, so that the next check does not wait again.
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


class ClusterView:
    """Reads the kinds that a check or mutator lists in `looks_up`. It gets one by having a parameter named `cluster`.

    Reads are live, and give the same answer throughout a review. One that fails also fails the function that made it,
    even if that catches the exception. The methods are not awaited, in an async function either.
    """

    _kinds: tuple[LookupKind, ...]
    _snapshot: Snapshot | None
    _failure: LookupFailed | None

    def get(self, api_version: str, kind: str, name: str, namespace: str | None = None) -> dict[str, Any] | None:
        """A copy of the object, or None if there is none. A namespaced kind needs `namespace`; others ignore it."""
        if not isinstance(name, str):
            raise TypeError(f"cluster.get needs the name of a {kind}, not {name!r}")
        with self._reading(api_version, kind) as (snapshot, declared):
            namespace = _namespace_to_read(snapshot, declared, namespace, required=True)
            if namespace is None or not _can_be_a_name(name):
                return None
            found = snapshot.read(self._within_limits(Query(declared, namespace, name)))
        return clone(found[0]) if found else None

    def list(
        self, api_version: str, kind: str, namespace: str | None = None, selector: str | None = None
    ) -> list[dict[str, Any]]:
        """Copies of the objects, by namespace and name. Without `namespace`, those of all namespaces.

        `selector` is a label selector, written as for `kubectl -l`.
        """
        if not isinstance(selector, str | None):
            raise TypeError(f"cluster.list takes a selector as text, such as 'a=b', not {type(selector).__name__}")
        with self._reading(api_version, kind) as (snapshot, declared):
            parse_selector(selector or "")
            namespace = _namespace_to_read(snapshot, declared, namespace, required=False)
            if namespace is None:
                return []
            query = self._within_limits(Query(declared, namespace, selector=selector or ""))
            found: list[Object] = clone(snapshot.read(query))
        return found

    def _within_limits(self, query: Query) -> Query:
        """Refuse what the install's RBAC would, so that a test finds it, and a wider account changes nothing."""
        entries = [each for each in self._kinds if each == query.kind]
        if not any(each.allows(query.namespace, query.name) for each in entries):
            declared = ", ".join(each.entry for each in entries)
            raise LookupFailed(query, str(query.kind), f"looks_up has only {declared}")
        return query

    @contextmanager
    def _reading(self, api_version: str, kind: str) -> Iterator[tuple[Snapshot, LookupKind]]:
        """Around one look-up. Keeps the first failure, out of the reach of the function's own `except`."""
        entry = f"{api_version}/{kind}"
        declared = next((each for each in self._kinds if str(each) == entry), None)
        try:
            if declared is None:
                raise LookupFailed(entry, "undeclared", f"looks_up has only {', '.join(map(str, self._kinds))}; add it")
            if self._snapshot is None:
                raise CrdhookError("the webhook has no access to a cluster")
            yield self._snapshot, declared
        except LookupFailed as failure:
            self._failure = self._failure or failure
            raise
        except CrdhookError as error:
            failed = LookupFailed(entry, entry, error)
            self._failure = self._failure or failed
            raise failed from error


def open_view(kinds: tuple[LookupKind, ...], snapshot: Snapshot | None) -> ClusterView:
    """The view for one call of a function."""
    view = ClusterView()
    view._kinds, view._snapshot, view._failure = kinds, snapshot, None
    return view


def failure_of(view: ClusterView) -> LookupFailed | None:
    """The first look-up that failed, if any did."""
    return view._failure


def _namespace_to_read(snapshot: Snapshot, kind: LookupKind, given: str | None, *, required: bool) -> str | None:
    """The namespace for a `Query`, or None if no namespace can have the given name."""
    if not isinstance(given, str | None):
        raise TypeError(f"a namespace is a string, not {type(given).__name__}")
    namespaced = snapshot.is_namespaced(kind)
    if namespaced is None:
        namespaced = bool(given)
    if not namespaced:
        return ""
    if not given and required:
        raise CrdhookError("it is namespaced, so cluster.get needs namespace=")
    if given is None:
        return ""
    if not given:  # perhaps an unset field, which must neither find nothing nor widen the list
        raise CrdhookError("namespace= is empty; name one, or leave it out to list all namespaces")
    return given if NAMESPACE.fullmatch(given) else None


def _can_be_a_name(name: str) -> bool:
    """Kubernetes' rule for the names of all kinds. Any other text would lead to another URL than an object's."""
    return name not in ("", ".", "..") and "/" not in name and "%" not in name
