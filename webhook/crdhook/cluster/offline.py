"""Answering look-ups from given objects, as a cluster that held them would."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

from crdhook.admission.lookups import LookupKind, LookupReader, Query, place_of
from crdhook.app.loading import App
from crdhook.errors import CrdhookError
from crdhook.install.rbac import known_resource
from crdhook.jsontree.edit import put
from crdhook.jsontree.values import Object, describe, member

_GroupKind = tuple[str, str]


class OfflineReader(LookupReader):
    """Of two objects with one kind, namespace and name, the later counts. The app's own may be in any version."""

    def __init__(self, app: App, objects: Iterable[Object]) -> None:
        self._app = app
        self._by_name: dict[_GroupKind, dict[str, list[Object]]] = {}
        for obj in objects:
            named = self._by_name.setdefault(_group_kind(obj), {})
            named.setdefault(obj["metadata"]["name"], []).append(obj)
        self._left_out: Object | None = None
        self.lacking: set[LookupKind] = set()
        """The kinds of which a look-up has found no object, as a hint that more should be given."""

    def without(self, obj: Object) -> Self:
        """A reader of all but this very dict: a manifest is not in the cluster while it is being admitted."""
        reader = copy(self)
        reader._left_out = obj
        reader.lacking = set()
        return reader

    def was_given(self, kind: LookupKind) -> bool:
        """Whether any object at all of this kind was."""
        return (kind.group, kind.kind) in self._by_name

    def _given(self, key: _GroupKind, name: str = "") -> Iterator[Object]:
        """The objects of a kind, or with `name` only those that have it."""
        by_name = self._by_name.get(key, {})
        for each in [name] if name else by_name:
            yield from (obj for obj in by_name.get(each, ()) if obj is not self._left_out)

    def is_namespaced(self, kind: LookupKind, deadline: float | None = None) -> bool | None:
        key = kind.group, kind.kind
        if known := known_resource(kind, self._app.kinds):
            return known.namespaced
        for crd in self._given(("apiextensions.k8s.io", "CustomResourceDefinition")):
            if (member(crd, "spec", "group"), member(crd, "spec", "names", "kind")) == key:
                return bool(member(crd, "spec", "scope") == "Namespaced")
        if any(member(obj, "metadata", "namespace") for obj in self._given(key)):
            return True
        return None

    def read(self, query: Query, deadline: float | None = None) -> list[Object]:
        namespaced = bool(self.is_namespaced(query.kind) or query.namespace)
        latest: dict[tuple[str, str], Object] = {}
        for given in self._given((query.kind.group, query.kind.kind), query.name):
            obj = _as_stored(given, namespaced)
            latest[place_of(obj)] = obj
        found = [self._in_version(obj, query.kind) for obj in latest.values() if query.matches(obj)]
        if not found:
            self.lacking.add(query.kind)
        return found

    def _in_version(self, obj: Object, kind: LookupKind) -> Object:
        own = self._app.find(kind.group, kind.kind)
        if own and own in self._app.converted:
            defaulted = own.crd.version_of(obj).schema.defaulted(obj)
            return own.convert(defaulted, kind.version)
        if obj["apiVersion"] != kind.api_version:
            raise CrdhookError(f"{describe(obj)} is given in {obj['apiVersion']}; give it in {kind.api_version}")
        return obj


def can_be_looked_up(obj: object) -> bool:
    """Whether it has an apiVersion, a kind and a name, and any namespace and labels are of the right type."""
    texts = member(obj, "apiVersion"), member(obj, "kind"), member(obj, "metadata", "name")
    if not all(type(text) is str and text for text in texts):
        return False
    namespace, labels = member(obj, "metadata", "namespace"), member(obj, "metadata", "labels")
    return isinstance(namespace, str | None) and isinstance(labels, dict | None)


def _group_kind(obj: Object) -> _GroupKind:
    return obj["apiVersion"].rpartition("/")[0], obj["kind"]


def _as_stored(obj: Object, namespaced: bool) -> Object:
    """The manifest after those changes of kubectl and the API server that checks most often rely on."""
    metadata = obj["metadata"].copy()
    if namespaced:
        metadata["namespace"] = metadata.get("namespace") or "default"
    else:
        metadata.pop("namespace", None)
    obj = obj | {"metadata": metadata}
    if _group_kind(obj) == ("", "Namespace"):
        obj = put(obj, ("metadata", "labels", "kubernetes.io/metadata.name"), metadata["name"])
    if _group_kind(obj) == ("", "Secret") and type(obj.get("stringData")) is dict:
        for key, text in obj.pop("stringData").items():
            obj = put(obj, ("data", key), b64encode(str(text).encode()).decode())
    return obj
