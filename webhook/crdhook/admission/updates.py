"""What an update changes, leaving aside what the API server and the guard do to every write."""

from collections import Counter
from functools import cached_property
from typing import Any

from crdhook.admission.equivalence import equivalent
from crdhook.admission.guard.target import Guard
from crdhook.admission.views import Views
from crdhook.conversion.stash.annotation import annotated
from crdhook.jsontree.paths import Path, Wildcard, get
from crdhook.jsontree.values import Object, children, key_of, member, same
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import ANY, Schema

_SIDE_EFFECTS = ("managedFields", "resourceVersion", "generation")
# A client can change none of these, but may leave them out of what a mutator sees.
_READ_ONLY = ("uid", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
_NOT_COMPARED = frozenset(_SIDE_EFFECTS + _READ_ONLY)
_RELEASED = ("finalizers", "ownerReferences")
"""Controllers and the garbage collector remove these, and a deletion hangs if they cannot."""


class Update:
    """An update's object, compared with the stored one in every version, so that hidden fields count too."""

    def __init__(self, guard: Guard | None, new: Views, old: Views, subresource: str) -> None:
        self._guard = guard
        self._version = version = new.own
        self.is_deleting = bool(member(old.json(old.version), "metadata", "deletionTimestamp"))
        # The API server defaults the request, but not a stored object that it had to convert.
        self.old = _defaulted(old, version)
        self.new = _defaulted(new, version)
        if version.has_status and not subresource:
            self.new = _with_status_of(self.new, self.old)

    @cached_property
    def changes_only_metadata(self) -> bool:
        """Or nothing. The stash does not count as metadata, since it holds the fields of other versions."""
        return self._keeps_all_but("metadata")

    @cached_property
    def changes_only_metadata_or_status(self) -> bool:
        return self._keeps_all_but("metadata", "status")

    @cached_property
    def is_always_allowed(self) -> bool:
        """Whether it changes nothing, or only removes finalizers or ownerReferences."""
        if not self.changes_only_metadata:
            return False
        new, old = self._metadata
        changed = [key for key in new.keys() | old.keys() if not same(new.get(key), old.get(key))]
        return all(key in _RELEASED and _is_shortened(new.get(key, []), old.get(key)) for key in changed)

    @property
    def only_releases(self) -> bool:
        """Whether it removes finalizers or ownerReferences, and does nothing else."""
        return self.is_always_allowed and self.changes_metadata

    @property
    def changes_metadata(self) -> bool:
        return not same(*self._metadata)

    @property
    def winds_down(self) -> bool:
        """Whether it changes only the metadata of an object that is being deleted."""
        return self.is_deleting and self.changes_only_metadata

    def keeps(self, version: VersionInfo, paths: tuple[Path, ...]) -> bool:
        """Whether these paths of `version` hold what they held. The items of a keyed list may have moved."""
        new, old, schema = self.new.defaulted(version), self.old.defaulted(version), version.schema
        return all(same(_values_at(schema, new, path), _values_at(schema, old, path)) for path in paths)

    def _keeps_all_but(self, *ignored: str) -> bool:
        # The written version goes first: it needs no conversion, and nearly always shows the change.
        others = [version for version in self.new.versions.values() if version is not self._version]
        if not all(self._keeps_fields(version, ignored) for version in (self._version, *others)):
            return False
        guard, name = self._guard, self._version.name
        return not (guard and guard.drops_unknown_data(self.new.json(name), self.old.json(name)))

    def _keeps_fields(self, version: VersionInfo, ignored: tuple[str, ...]) -> bool:
        blank = dict.fromkeys(ignored)
        new, old = self.new.defaulted(version) | blank, self.old.defaulted(version) | blank
        if self.is_deleting:  # a typed client respells values as it removes its finalizer
            return equivalent(version.schema, new, old)
        return same(new, old)

    @cached_property
    def _metadata(self) -> tuple[Object, Object]:
        """The new and the stored."""
        name = self._version.name
        return self._chosen_metadata(self.new.json(name)), self._chosen_metadata(self.old.json(name))

    def _chosen_metadata(self, obj: Object) -> Object:
        """The metadata that a client chooses. An empty field counts as absent."""
        for key in self._guard.own_annotations() if self._guard else ():
            obj = annotated(obj, key, "")
        metadata = obj.get("metadata")
        if type(metadata) is not dict:
            return {}
        return {key: value for key, value in metadata.items() if value and key not in _NOT_COMPARED}


def _defaulted(views: Views, version: VersionInfo) -> Views:
    obj = views.defaulted(version)
    return views if obj is views.json(version.name) else views.of(obj)


def _with_status_of(new: Views, old: Views) -> Views:
    """The request's status is discarded, though only after the mutators have seen it."""
    obj, stored = new.json(new.version), old.json(new.version)
    if same(obj.get("status"), stored.get("status")):
        return new
    obj = {key: value for key, value in obj.items() if key != "status"}
    if "status" in stored:
        obj["status"] = stored["status"]
    return new.of(obj)


def _is_shortened(new: Any, old: Any) -> bool:
    if type(new) is not list or type(old) is not list:
        return False
    return len(new) < len(old) and all(item in old for item in new)


def _values_at(schema: Schema, node: Any, path: Path) -> Any:
    """The value at a path. A wildcard gives a dict with a value for each item or entry, even one that lacks it."""
    if not path:
        return node
    segment, rest = path[0], path[1:]
    below = schema.child(segment) or ANY
    if isinstance(segment, Wildcard):
        return {key: _values_at(below, part, rest) for key, part in parts_by_identity(schema, node).items()}
    return _values_at(below, get(node, (segment,)), rest)


def parts_by_identity(schema: Schema, node: Any) -> dict[Any, Any]:
    """An object's fields by name, a keyed list's items by their keys, and another list's by index."""
    if type(node) is not list or not schema.keys:
        return dict(children(node))
    parts = {}
    seen: Counter[str] = Counter()  # an object that predates the keys can repeat one
    for item in node:
        key = key_of(item, schema.keys)
        parts[key, seen[key]] = item
        seen[key] += 1
    return parts
