"""For an operator that is written with kopf, which the extra `kopf` installs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

import kopf
from kopf._core.actions.execution import HandlerChildrenRetry

from crdhook.app.resource import Resource, kind_of
from crdhook.errors import DefinitionError
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import Crd, VersionInfo
from crdhook.schema.validation import prune, validate

__all__ = ["setup"]


# kopf's record of what it last handled: its "diff base", which holds the "essence" of an object.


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


# Tying an operator's handlers to one version of a kind. kopf has no public way to, so this reads its registry.


def setup(resource: Resource, version: str, *, registry: kopf.OperatorRegistry | None = None) -> None:
    """Make kopf handle the kind in `version`. Call it once for each kind, at the top level of the operator.

    Handlers that name no version get this one. A change of the stash is not an update. `old` and `new` are both in
    this version, also after a move from another, and `Resource.parse` takes either.

    `registry` is for an embedded operator that has its own.
    """
    crd = kind_of(resource).crd
    if not crd.version(version).served:
        served = ", ".join(crd.served)
        raise DefinitionError(f"{crd.kind}: {version} is not served, so kopf cannot watch it; use {served}")
    handlers = registry or kopf.get_default_registry()
    last_handled = LastHandled(resource, version)
    name = f"crdhook/{crd.name}"

    @kopf.on.startup(id=name, registry=handlers)
    async def configure(settings: kopf.OperatorSettings, retry: int, **_: Any) -> None:
        if not retry:
            raise HandlerChildrenRetry(delay=0)  # quietly, to come after the operator's own, which may choose a storage
        _pin(handlers, crd, version)
        last_handled.inner = settings.persistence.diffbase_storage
        settings.persistence.diffbase_storage = last_handled

    def is_listed_and_outdated(event: kopf.RawEvent, body: kopf.Body, **_: Any) -> bool:
        # Only when listed: in a rollout, operators of two versions would otherwise answer each other's writes.
        return event["type"] is None and last_handled.is_outdated(body)

    @kopf.on.event(crd.group, version, crd.plural, id=name, when=is_listed_and_outdated, registry=handlers)
    async def bring_up_to_date(body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
        """kopf rewrites its record only after a change, and by then the app may have lost the record's version."""
        if essence := last_handled.fetch(body=body):
            last_handled.store(body=body, patch=patch, essence=essence)


def _pin(registry: kopf.OperatorRegistry, crd: Crd, version: str) -> None:
    """Give the version to each handler that names the kind without one. Refuse to keep state in any other."""
    own = _as_discovered(crd, version)
    stateful = [*registry._changing.get_all_handlers(), *registry._spawning.get_all_handlers()]
    stateless = [
        *registry._watching.get_all_handlers(),
        *registry._indexing.get_all_handlers(),
        *registry._webhooks.get_all_handlers(),
    ]
    for handler in (*stateful, *stateless):
        selector = handler.selector
        if selector and selector.version is None and selector.is_specific and selector.check(own):
            object.__setattr__(handler, "selector", replace(selector, group=own.group, version=version))
    others = [replace(own, version=name) for name in crd.served if name != version]
    for handler in stateful:
        for other in others:
            if handler.selector and handler.selector.check(other):
                raise kopf.PermanentError(
                    f"the handler {handler.id} may get {crd.name} as {other.version}, but the operator is set "
                    f"up for {version}; select it as {crd.name!r}, with no version"
                )


def _as_discovered(crd: Crd, version: str) -> kopf.Resource:
    """The kind as kopf would know it, if this were the version that the API server prefers."""
    names = crd.manifest["spec"]["names"]
    return kopf.Resource(
        crd.group,
        version,
        crd.plural,
        kind=crd.kind,
        singular=names.get("singular") or crd.kind.lower(),
        shortcuts=frozenset(names.get("shortNames") or ()),
        categories=frozenset(names.get("categories") or ()),
    )
