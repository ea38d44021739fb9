"""kopf's record of what it last handled: its "diff base", which holds the "essence" of an object."""

from collections.abc import Iterable
from typing import Any, cast

import kopf

from crdhook.app.resource import Resource, kind_of
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import VersionInfo
from crdhook.schema.validation import prune, validate


class LastHandled(kopf.DiffBaseStorage):
    """Wraps the operator's storage. An essence of this kind has no stash, says its version, and is read in one."""

    inner: kopf.DiffBaseStorage
    """Set when the operator starts."""

    def __init__(self, resource: Resource, version: str) -> None:
        super().__init__()
        kind = kind_of(resource)
        self._resource = resource
        self._crd = kind.crd
        self._version = kind.crd.version(version)
        self._stash_keys = kind.require_converter().stash.keys

    def build(self, *, body: kopf.Body, extra_fields: Iterable[Any] | None = None) -> kopf.BodyEssence:
        essence = self.inner.build(body=body, extra_fields=extra_fields)
        if not self._is_ours(body):
            return essence
        return self._without_stash(self._labelled(dict(essence), self._version))

    def store(self, *, body: kopf.Body, patch: kopf.Patch, essence: kopf.BodyEssence) -> None:
        self.inner.store(body=body, patch=patch, essence=essence)

    def fetch(self, *, body: kopf.Body) -> kopf.BodyEssence | None:
        stored = self.inner.fetch(body=body)
        if stored is None or not self._is_ours(body) or stored.get("apiVersion") == self._version.api_version:
            return stored
        essence = dict(self._without_stash(dict(stored)))
        version = self._version_of(essence)
        if version is None:
            # The operator was rolled back past that version. What cannot be read is handled again.
            known, _ = prune(self._version.schema, essence)
            return self._without_stash(self._labelled(known, self._version))
        return self._without_stash(self._converted(self._labelled(essence, version), body))

    def is_outdated(self, body: kopf.Body) -> bool:
        """Whether the object has a record that is not known to be in the operator's version."""
        stored = self.inner.fetch(body=body)
        return stored is not None and stored.get("apiVersion") != self._version.api_version

    def _is_ours(self, body: kopf.Body) -> bool:
        return (body.get("apiVersion"), body.get("kind")) == (self._version.api_version, self._crd.kind)

    def _labelled(self, essence: Object, version: VersionInfo) -> Object:
        return essence | {"apiVersion": version.api_version, "kind": self._crd.kind}

    def _without_stash(self, obj: Object) -> kopf.BodyEssence:
        essence = cast(kopf.BodyEssence, obj)
        self.remove_annotations(essence, self._stash_keys)
        self.remove_empty_stanzas(essence)
        return essence

    def _version_of(self, essence: Object) -> VersionInfo | None:
        """The version that it names, if the app has that. One from before `setup` names none, so it must fit."""
        versions = self._crd.versions.values()
        if "apiVersion" in essence:
            return next((each for each in versions if each.api_version == essence["apiVersion"]), None)

        def misfits(version: VersionInfo) -> int:
            known, unknown = prune(version.schema, essence)
            return len(unknown) + len(validate(version.schema, known))

        return min((self._version, *versions), key=misfits)

    def _converted(self, essence: Object, body: kopf.Body) -> Object:
        """The essence in the operator's version, such that it differs from the object only in what was not handled.

        That includes a field which the earlier version hid from the operator, unless it has its default.
        """
        convert, name = self._resource.convert, self._version.name
        identity = {
            key: body.metadata[key] for key in ("name", "namespace") if key in body.metadata
        }  # rules may read it
        metadata = identity | essence.get("metadata", {})
        seen = convert(essence | {"metadata": metadata}, name)
        # With the object's stash, a value that did not change comes back as the object spells it.
        now = member(convert(body, essence["apiVersion"]), "metadata", "annotations") or {}
        annotations = metadata.get("annotations", {}) | {key: now[key] for key in self._stash_keys if key in now}
        whole = convert(essence | {"metadata": metadata | {"annotations": annotations}}, name)
        result: Object = _cut(self._version.schema.defaulted(_cut(whole, seen)), whole)
        for key in identity.keys() - essence.get("metadata", {}).keys():
            del result["metadata"][key]
        return result


def _cut(value: Any, shape: Any) -> Any:
    """The value without the fields that `shape` lacks. A list with other items than `shape` is taken from there."""
    if type(value) is dict and type(shape) is dict:
        return {key: _cut(child, shape[key]) for key, child in value.items() if key in shape}
    if type(value) is list and type(shape) is list:
        return list(map(_cut, value, shape)) if len(value) == len(shape) else shape
    return value
