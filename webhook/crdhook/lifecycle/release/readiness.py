"""What a new pod does, and waits for, before it takes calls. Until then the pods that are there go on serving."""

import time
from collections.abc import Callable, Iterator

from crdhook.app import Kind
from crdhook.cluster.client import ApiClient
from crdhook.cluster.rollout import Holdup, Member, Release, Rollout, Versions
from crdhook.install.names import is_detached
from crdhook.jsontree.paths import find, show
from crdhook.jsontree.values import Object
from crdhook.lifecycle.release.steps import HeldUp, converts_through, retyped, widened, with_version_schemas, write_crd
from crdhook.lifecycle.report import name_of
from crdhook.schema.crd import Crd, is_unpruned


class Readiness:
    def __init__(
        self,
        api: ApiClient,
        replica: Member,
        kinds: list[Kind],
        read_crd: Callable[[str], Object | None],
        settle: float,
    ) -> None:
        self._api = api
        self._member = replica
        self._kinds = kinds
        self._read_crd = read_crd
        self._settle = settle
        self._settled_at = 0.0

    def holdups(self, rollout: Rollout) -> list[Holdup]:
        """Why this replica may not serve yet. Once it has every version, this adds its fields to the CRDs."""
        crds = {kind: self._read_crd(kind.crd.name) for kind in self._kinds}
        live = {kind: Crd(crd) for kind, crd in crds.items() if crd and not is_detached(crd)}
        self._remember_legacy_pods(rollout, list(live.values()))
        found = list(self._dropped_kinds(rollout))
        for kind, definition in live.items():
            found += _unknown_versions(rollout, kind, definition)
            found += self._changed_types(kind, definition)
        if found:
            return found
        for kind, definition in live.items():
            try:
                self._add_fields(kind, definition)
            except HeldUp as held:
                found.append(Holdup(definition.name, str(held), held.blocked))
        if time.monotonic() < self._settled_at:
            found.append(Holdup("CRDs", "waiting for every API server to take up the new fields"))
        return found

    def _remember_legacy_pods(self, rollout: Rollout, live: list[Crd]) -> None:
        """A pod of crdhook 0.2.0 writes no card. While one serves, the CRDs are still as its manifests had them."""
        for template in {pod.template for pod in rollout.pods if pod.legacy and pod.ready}:
            if template in rollout.templates and rollout.templates[template] is None:
                kinds = {each.name: Versions(list(each.versions), each.storage) for each in live}
                self._member.remember(template, Release(dict(kinds), manages_crds=True))

    def _dropped_kinds(self, rollout: Rollout) -> Iterator[Holdup]:
        for name in sorted(rollout.kinds - self._member.release.kinds.keys()):
            is_managed = any(release.kinds.get(name) for release in _able_to_lead(rollout))
            crd = self._read_crd(name) if is_managed else None
            if converts_through(crd, self._member.service) and not is_detached(crd):
                yield Holdup(name, "the release lacks this kind, so the serving pods are leaving it with one version")

    def _changed_types(self, kind: Kind, live: Crd) -> Iterator[Holdup]:
        """No schema can hold both types, and stored values of the old one would be pruned, or fail every apply."""
        for version in set(live.stored_versions) & set(live.served) & kind.crd.versions.keys():
            schema = kind.crd.versions[version].schema
            paths = list(retyped(live.versions[version].schema, schema))
            for obj in self._api.objects(live, version) if paths else ():
                for path, value in (each for pattern in paths for each in find(obj, pattern)):
                    after = schema.at(path)
                    if after and not after.admits(value):
                        message = (
                            f"the release changes the type of {show(path)} in {version}, and {name_of(obj)} has a "
                            "value of the old type. Roll back, and make the change in a new version"
                        )
                        yield Holdup(live.name, message, blocked=True)
                        return

    def _add_fields(self, kind: Kind, live: Crd) -> None:
        """Else the API server would prune what this replica converts. Older ones stash a field that they lack."""
        if is_unpruned(live.manifest):
            return
        schemas = {name: version.schema.openapi for name, version in live.versions.items()}
        wider = {name: widened(schemas[name], kind.crd.versions[name].schema.openapi) for name in schemas}
        if wider != schemas:
            write_crd(self._api, live, {"versions": with_version_schemas(live.manifest, wider)})
            self._settled_at = time.monotonic() + self._settle


def _able_to_lead(rollout: Rollout) -> list[Release]:
    """The releases of the other pods that manage CRDs."""
    cards = [pod.card for pod in rollout.pods if pod.card and pod.uid != rollout.own]
    return [card.release for card in cards if card.release.manages_crds]


def _unknown_versions(rollout: Rollout, kind: Kind, live: Crd) -> Iterator[Holdup]:
    own = kind.crd.versions
    unknown = ", ".join(name for name in live.versions if name not in own)
    if not unknown:
        return
    theirs = [release.kinds.get(live.name) for release in _able_to_lead(rollout)]
    can_convert = any(versions and live.versions.keys() <= set(versions.names) for versions in theirs)
    may_be_starting = any(not pod.card and not pod.legacy for pod in rollout.others)
    way_on = f"First release an app that has {unknown} beside {', '.join(own)}, run `crdhook wait`, and then this one"
    if not own.keys() & live.versions.keys():
        message = f"the cluster has only {unknown}, which the release lacks, so no pod can convert. {way_on}"
        yield Holdup(live.name, message, blocked=True)
    elif not can_convert and not may_be_starting:
        message = f"the release lacks {unknown}, and no pod is there that could move the objects out of it. {way_on}"
        yield Holdup(live.name, message, blocked=True)
    else:
        yield Holdup(live.name, f"the release lacks {unknown}, so its pods stay unready until that has been cleared")
