"""What the leader does to one CRD. A step that has to wait raises `HeldUp`, and is started afresh later."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from msgspec.structs import replace

from crdhook.app import Kind
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.rollout import Versions
from crdhook.errors import CrdhookError
from crdhook.install.manifests import owned_crd
from crdhook.install.names import CRDS, Service
from crdhook.install.webhooks import Address, conversion_patch
from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment, show
from crdhook.jsontree.values import Object, clone, member
from crdhook.lifecycle.migrate import Migration, seconds_since_switch
from crdhook.lifecycle.ownership import moved_entries
from crdhook.lifecycle.release import Stamp, read_stamp, spec_fingerprint
from crdhook.lifecycle.report import Report
from crdhook.lifecycle.retire import vacate
from crdhook.problems import counted
from crdhook.schema import managed_fields
from crdhook.schema.crd import Crd, is_unpruned, unpruned_finding
from crdhook.schema.structural import Schema, unknown_fields

# Schemas with room for another release's fields. The API server prunes whatever a schema lacks, without a word.

_PRESERVE = "x-kubernetes-preserve-unknown-fields"
_NUMBERS = {"integer", "number"}


def widened(live: Object, app: Object) -> Object:
    """The `live` schema with the fields that only `app` has. It allows all that it did."""
    result = live | {flag: True for flag in (_PRESERVE, "nullable") if app.get(flag)}
    for key in ("items", "additionalProperties"):
        if _are_alike(live.get(key), app.get(key)):
            result[key] = widened(live[key], app[key])
    takes_any_field = live.get(_PRESERVE) or live.get("additionalProperties")
    properties = dict(live.get("properties", {}))
    for name, child in app.get("properties", {}).items():
        if _are_alike(properties.get(name), child):
            properties[name] = widened(properties[name], child)
        elif name not in properties and not takes_any_field:
            properties[name] = child
    if properties:
        result["properties"] = properties
    return result


def _are_alike(left: object, right: object) -> bool:
    return isinstance(left, dict) and isinstance(right, dict) and left.get("type") == right.get("type")


def retyped(live: Schema, app: Schema, path: Path = ()) -> Iterator[Path]:
    """The fields that have one type in `live` and another in `app`."""
    if live.type != app.type and "any" not in (live.type, app.type) and {live.type, app.type} != _NUMBERS:
        yield path
        return
    segments: list[Segment] = [*live.properties, ITEMS, VALUES]
    for segment in segments:
        before, after = live.child(segment), app.child(segment)
        if before and after and not before.is_free_form:
            yield from retyped(before, after, (*path, segment))


def pruned_fields(live: Schema, app: Schema, objects: Iterable[Object]) -> set[Path]:
    """The fields that `app` lacks and in which one of the objects has a value. A default is no value."""
    found = set()
    for obj in objects:
        for path in unknown_fields(app, live.undefaulted(obj)):
            parent, name = app.pattern(path[:-1]), path[-1]
            is_declared = name in _node(live, parent).get("properties", ())
            found.add((*parent, name if is_declared else VALUES))
    return found


def with_fields(app: Object, live: Schema, fields: Iterable[Path]) -> Object:
    """The `app` schema with these fields, from `pruned_fields`, as `live` has them."""
    result: Object = clone(app)
    schema = Schema.read(result, root=True)
    for path in fields:
        parent = _node(schema, path[:-1])
        if path[-1] is VALUES:
            parent[_PRESERVE] = True
        else:
            parent.setdefault("properties", {})[path[-1]] = _node(live, path)
    return result


def _node(schema: Schema, path: Path) -> Object:
    found = schema.at(path)
    return found.openapi if found else {}


# The steps.

_HELM_NAME, _HELM_NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"
_MOST_HELM_RELEASES = 20

Call = Callable[..., Any]
"""`call(kind's name, function, *args)` gives `function(its converter, *args)`, where users' code may safely run."""


class HeldUp(CrdhookError):
    def __init__(self, message: str, seconds: float = 0, *, blocked: bool = False) -> None:
        """`seconds` is how long it is known to last. `blocked` says that it takes a person to go on."""
        super().__init__(message)
        self.seconds = seconds
        self.blocked = blocked


@dataclass(frozen=True)
class Timing:
    settle: float
    """Seconds for every API server to take up a change of a CRD, which nothing reports. 0 waits for nothing."""
    request: float
    """The API servers' limit on a request. One that began before the change goes by the old CRD until then."""


class Leader(Protocol):
    def confirm(self) -> None:
        """Raises if this replica no longer leads, or the wish has changed."""

    def progress(self, name: str, done: int, total: int | None) -> None:
        """Called after each object of a migration. Raises as `confirm` does."""

    def announce(self, name: str, message: str, *, warning: bool = False) -> None: ...


def converts_through(crd: Object | None, service: Service) -> bool:
    return service.is_target_of(member(crd, "spec", "conversion", "webhook", "clientConfig"))


def write_crd(api: ApiClient, live: Crd, spec: Object, metadata: Object | None = None) -> Crd:
    """A merge patch that fails with 409 if the CRD has changed. One that changes nothing ends no watch."""
    precondition = {"resourceVersion": live.manifest["metadata"]["resourceVersion"]}
    try:
        return Crd(api.patch(f"{CRDS}/{live.name}", {"metadata": (metadata or {}) | precondition, "spec": spec}))
    except ApiError as error:
        raise _blocked_if_invalid(error) from None


def _blocked_if_invalid(error: ApiError) -> CrdhookError:
    if error.status != 422:
        return error
    return HeldUp(f"the API server refuses the release's CRD; mend the app, or roll back: {error}", blocked=True)


class Steps:
    def __init__(self, api: ApiClient, service: Service, timing: Timing, call: Call, leader: Leader) -> None:
        self._api = api
        self._service = service
        self._timing = timing
        self._call = call
        self._leader = leader
        self._changed_at: dict[str, tuple[str, float]] = {}
        """By CRD: the fingerprint of its spec, and when it came to be so."""

    def create(self, kind: Kind, address: Address) -> None:
        """Make the CRD of a kind that every pod has. By an apply, which RBAC can limit to a name."""
        self._leader.confirm()
        try:
            self._api.patch(f"{CRDS}/{kind.crd.name}", owned_crd(kind, address), "apply")
        except ApiError as error:
            raise _blocked_if_invalid(error) from None
        self._leader.announce(kind.crd.name, "created the CRD")

    def advance(self, kind: Kind, address: Address, wished: Versions) -> None:
        """Give the CRD this release's versions. Every pod must be of it, and the CRD must have no other version."""
        live, wanted = self._api.crd(kind.crd.name), owned_crd(kind, address)
        if is_unpruned(live.manifest):
            found = unpruned_finding("error", live.name)
            raise HeldUp(f"{found.subject} {found.message}. {found.fix}", blocked=True)
        stamp = read_stamp(live.manifest, wished.digest)
        stamp = self._with_helm_releases(stamp, live, set(live.served) - set(kind.crd.served))

        # A schema that objects are stored under stays as it is until they have all been looked at.
        stored = {name: live.versions[name].schema.openapi for name in live.stored_versions}
        spec = {"versions": with_version_schemas(wanted, stored), "scope": wanted["spec"]["scope"]}
        spec["names"] = {"shortNames": None, "categories": None} | wanted["spec"]["names"]
        if len(wished.names) > 1 and not converts_through(live.manifest, self._service):
            spec |= conversion_patch(address)["spec"]
        live = self._write(live, spec, stamp, wanted["metadata"])

        self._await_api_servers(live, in_flight=bool(live.stale_versions))
        if live.stale_versions:
            live = self._migrate(live, set())
        schema, kept = self._storage_schema(kind, live)
        live = self._write(live, {"versions": with_version_schemas(wanted, {live.storage: schema})}, stamp)
        _require_established(live)
        self._write(live, {}, replace(stamp, kept=kept, reached=spec_fingerprint(live.manifest)))

    def clear(self, name: str, wished: Versions | None) -> None:
        """Take out of the CRD the versions that the wish lacks. Of a kind that it lacks, all but the storage one.

        The stash is left alone, so data that only those versions can express is back if they return.
        """
        live = self._api.crd(name)
        staying = [version for version in live.versions if version in (wished.names if wished else [live.storage])]
        leaving = live.versions.keys() - staying
        storage = next(each for each in (wished and wished.storage, live.storage, *staying) if each in staying)
        served = set(live.served) - leaving or {storage}
        stamp = self._with_helm_releases(read_stamp(live.manifest, wished.digest if wished else ""), live, leaving)
        entries = [
            entry | {"served": entry["name"] in served, "storage": entry["name"] == storage}
            for entry in live.manifest["spec"]["versions"]
        ]
        live = self._write(live, {"versions": entries}, stamp)
        if leaving:
            self._await_api_servers(live, in_flight=True)
            live = self._migrate(live, leaving)
        spec: Object = {"versions": [entry for entry in entries if entry["name"] in staying]}
        if len(staying) == 1:
            spec["conversion"] = {"strategy": "None", "webhook": None}
        self._write(live, spec, stamp)

    def _write(self, live: Crd, spec: Object, stamp: Stamp, metadata: Object | None = None) -> Crd:
        """Patch the CRD with its stamp, and tell of what is new."""
        self._leader.confirm()
        annotations = (member(metadata, "annotations") or {}) | stamp.annotation()
        labels = member(metadata, "labels") or {}
        written = write_crd(self._api, live, spec, {"annotations": annotations, "labels": labels})
        before = read_stamp(live.manifest, stamp.release)
        if _summary(written) != _summary(live):
            self._leader.announce(live.name, f"its versions are now {_summary(written)}")
        for notice in stamp.notices():
            if notice not in before.notices():
                self._leader.announce(live.name, notice, warning=True)
        if stamp.reached != before.reached:
            self._leader.announce(live.name, "has reached the release")
        return written

    def _await_api_servers(self, live: Crd, *, in_flight: bool) -> None:
        """Raises `HeldUp` until all of them have the CRD as it is, and if asked, have ended their earlier requests."""
        if not self._timing.settle:
            return
        spec = spec_fingerprint(live.manifest)
        if self._changed_at.get(live.name, [""])[0] != spec:
            self._changed_at[live.name] = spec, time.monotonic() - seconds_since_switch(self._api, live)
        seconds = self._changed_at[live.name][1] + self._timing.settle - time.monotonic()
        if in_flight and seconds + self._timing.request > 0:
            raise HeldUp("waiting for writes that began before its versions changed", seconds + self._timing.request)
        if seconds > 0:
            raise HeldUp("waiting for every API server to take up the CRD", seconds)

    def _migrate(self, live: Crd, leaving: set[str]) -> Crd:
        """Store every object in the storage version, and vacate these others. Returns the CRD as that leaves it."""
        migration = Migration(self._api, live, partial(self._leader.progress, live.name), dry_run=False, settle=0)
        if leaving:
            report = vacate(migration, leaving, partial(self._call, live.name, moved_entries))
        else:
            migration.run(report := Report(live.name))
        for finding in report.findings:
            if finding.level == "error":
                failed = counted(report.count("error"), "object")
                message = f"{failed} cannot be rewritten, such as {finding.subject}: {finding.message}"
                raise HeldUp(f"{message}. Mend or delete them, and the release goes on", blocked=True)
        self._leader.announce(live.name, report.summary)
        migration.require_unchanged_crd()
        return migration.live

    def _storage_schema(self, kind: Kind, live: Crd) -> tuple[Object, list[str]]:
        """The app's schema, with the fields that it lacks and objects have values in; and the names of those.

        In any other version such values are in the stash, which needs no schema.
        """
        before, after = live.versions[live.storage].schema, kind.crd.versions[live.storage].schema
        if before.openapi == after.openapi:
            return after.openapi, []
        if live.storage not in live.served:
            raise HeldUp(f"the schema of {live.storage} can change only while it is served; serve it", blocked=True)
        fields = pruned_fields(before, after, self._api.objects(live, live.storage))
        return with_fields(after.openapi, before, fields), sorted(map(show, fields))

    def _with_helm_releases(self, stamp: Stamp, live: Crd, ending: Collection[str]) -> Stamp:
        """The stamp with the Helm releases that made objects in these versions."""
        found = set(stamp.helm)
        for obj in self._api.metadata(live) if ending else ():
            annotations = obj["metadata"].get("annotations", {})
            for entry in managed_fields.entries(obj):
                version = managed_fields.version_name(entry)
                is_helms = managed_fields.below(entry["fieldsV1"], "metadata", "annotations", _HELM_NAME) is not None
                if is_helms and version in ending:
                    found.add(f"{annotations.get(_HELM_NAMESPACE)}/{annotations.get(_HELM_NAME)} {version}")
        return replace(stamp, helm=sorted(found)[:_MOST_HELM_RELEASES])


def with_version_schemas(crd: Object, schemas: dict[str, Object]) -> list[Object]:
    """The CRD's versions, some of them with another schema."""
    return [
        entry | {"schema": {"openAPIV3Schema": schemas[entry["name"]]}} if entry["name"] in schemas else entry
        for entry in crd["spec"]["versions"]
    ]


def _require_established(live: Crd) -> None:
    conditions = {each["type"]: each for each in member(live.manifest, "status", "conditions") or ()}
    if member(conditions, "NamesAccepted", "status") == "False":
        raise HeldUp(f"{conditions['NamesAccepted'].get('message')}; change the name in the app", blocked=True)
    if member(conditions, "Established", "status") != "True":
        raise HeldUp("waiting for the CRD to be Established")


def _summary(live: Crd) -> str:
    """Such as `v1 (not served), v2 (storage)`."""
    parts = []
    for name, version in live.versions.items():
        marks = ["storage"] * (name == live.storage) + ["not served"] * (not version.served)
        parts.append(f"{name} ({', '.join(marks)})" if marks else name)
    return ", ".join(parts)
