"""Tying an operator's handlers to one version of a kind. kopf has no public way to, so this reads its registry."""

from dataclasses import replace
from typing import Any

import kopf
from kopf._core.actions.execution import HandlerChildrenRetry

from crdhook.app.resource import Resource, kind_of
from crdhook.errors import DefinitionError
from crdhook.kopf.last_handled import LastHandled
from crdhook.schema.crd import Crd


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
