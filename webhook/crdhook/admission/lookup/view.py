"""The parameter `cluster` of a check or mutator."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from crdhook.admission.lookup.kinds import NAMESPACE, LookupKind
from crdhook.admission.lookup.query import LookupFailed, Query
from crdhook.admission.lookup.snapshot import Snapshot
from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object, clone
from crdhook.schema.selector import parse_selector


class ClusterView:
    """Reads the kinds that a check or mutator lists in `looks_up`. It gets one by having a parameter named `cluster`.

    Reads are live, and give the same answer throughout a review. One that fails also fails the function that made it,
    even if that catches the exception. The methods are not awaited, in an async function either.
    """

    _kinds: tuple[LookupKind, ...]
    _snapshot: Snapshot | None
    _on_use: Callable[[], None] | None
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
        if self._on_use:
            self._on_use()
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


def open_view(
    kinds: tuple[LookupKind, ...], snapshot: Snapshot | None, on_use: Callable[[], None] | None
) -> ClusterView:
    """The view for one call of a function. `on_use` is told of each look-up."""
    view = ClusterView()
    view._kinds, view._snapshot, view._on_use, view._failure = kinds, snapshot, on_use, None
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
