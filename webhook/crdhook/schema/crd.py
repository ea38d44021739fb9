"""A kind's names and versions, read from its CRD. Models become a CRD first, so both sources end up here."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from crdhook.errors import ConversionError, CrdhookError, DefinitionError
from crdhook.jsontree.paths import Path, parse, show
from crdhook.jsontree.values import Object, describe, member
from crdhook.problems import Finding, Level
from crdhook.schema.structural import Schema

if TYPE_CHECKING:
    from pydantic import BaseModel


# The forms that the names in a CRD must have.

LABEL = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
GROUP = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+")
MAX_WARNING = 256

_BUILT_IN_DOMAINS = """admissionregistration apiextensions apiregistration authentication authorization certificates
    coordination discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization resource
    scheduling storage storagemigration"""
BUILT_IN_GROUPS = {
    "",
    "apps",
    "autoscaling",
    "batch",
    "policy",
    *(f"{each}.k8s.io" for each in _BUILT_IN_DOMAINS.split()),
}
"""Those of kube-apiserver itself. Other groups below k8s.io, such as the Gateway API's, are CRDs."""


def refuse_built_in_group(group: str, kind: str, version: str) -> None:
    """Raises `DefinitionError` for a group in which a CRD would be hidden by Kubernetes' own kinds."""
    if group in BUILT_IN_GROUPS or group == "core":
        api_version = version if group in ("", "core") else f"{group}/{version}"
        raise DefinitionError(
            f"{kind}: the group {group!r} is built into Kubernetes, so it can have no CRD; "
            f'for checks and mutators, use Builtin("{api_version}", "{kind}")'
        )


def dns_labels(kind: str, option: str, names: Iterable[str]) -> list[str]:
    """The names as a list. Raises `DefinitionError` for one that cannot be a plural, a short name or a version."""
    if isinstance(names, str):
        raise DefinitionError(f"{kind}: {option} is a list; write [{names!r}]")
    for name in names:
        if not (isinstance(name, str) and LABEL.fullmatch(name)):
            raise DefinitionError(
                f"{kind}: {name!r} in {option} must be up to 63 lower-case letters, digits and dashes, a letter first"
            )
    return list(names)


def default_plural(singular: str) -> str:
    """By the regular rules of English: `policy` gives `policies`."""
    if re.search(r"[^aeiou]y$", singular):
        return f"{singular[:-1]}ies"
    if singular.endswith(("s", "x", "z", "ch", "sh")):
        return f"{singular}es"
    return f"{singular}s"


def is_warning(text: str) -> bool:
    """Whether the text can be a version's deprecation warning."""
    return 0 < len(text.encode()) <= MAX_WARNING and text.isprintable()


# CRDs with `spec.preserveUnknownFields: true`, which apiextensions.k8s.io/v1beta1 gave them by default.
#
# The API server prunes nothing from their objects, asks no schema of them, and refuses them a conversion webhook.

_FREE_FORM = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}


def is_unpruned(crd: Object | None) -> bool:
    return member(crd, "spec", "preserveUnknownFields") is True


def with_schemas(crd: Object) -> Object:
    """The CRD with a schema that allows anything in each version that does without one."""
    versions = member(crd, "spec", "versions")
    if not is_unpruned(crd) or type(versions) is not list:
        return crd
    return crd | {"spec": crd["spec"] | {"versions": [_with_schema(entry) for entry in versions]}}


def _with_schema(entry: Any) -> Any:
    if type(entry) is not dict or member(entry, "schema", "openAPIV3Schema") is not None:
        return entry
    return entry | {"schema": _FREE_FORM}


def unpruned_finding(level: Level, name: str) -> Finding:
    """What to know before clearing the field of the CRD with this name, and how to do it."""
    message = (
        "is true, so the API server refuses a conversion webhook. "
        "Clearing it starts pruning: every field that the schema lacks goes from every object"
    )
    fix = (
        f"1. run `crdhook audit {name}`, which reports those fields as pruned; "
        "2. add them to the schema, or mark their parents x-kubernetes-preserve-unknown-fields, and apply that; "
        f"""3. kubectl patch crd {name} --type=merge -p '{{"spec":{{"preserveUnknownFields":false}}}}'"""
    )
    return Finding(level, "preserve-unknown", "spec.preserveUnknownFields", message, fix)


# The CRD itself.


@dataclass(frozen=True)
class VersionInfo:
    """One entry of a CRD's `spec.versions`."""

    name: str
    api_version: str
    served: bool
    schema: Schema
    has_status: bool
    """Whether status is a subresource."""
    replicas: Path | None
    """The field that /scale writes."""
    model: "type[BaseModel] | None"
    """None for an adopted CRD, whose checks take dicts."""
    is_custom: bool = True
    """False for a built-in kind, whose schema lets in the fields of a later Kubernetes. An app may name none."""

    def require_path(self, path: Path, label: str) -> list[Schema]:
        """The schema at each step of a path that the app names, from the root. Raises `DefinitionError` for a slip."""
        from crdhook.schema.objectmeta import METADATA  # brings in validation, which most apps load late or never

        nodes = [self.schema]
        for depth, segment in enumerate(path):
            parent, so_far = nodes[-1], path[: depth + 1]
            child = METADATA if so_far == ("metadata",) else parent.child(segment)
            is_unlisted = not self.is_custom and "properties" in parent.openapi and segment not in parent.properties
            if child is None or is_unlisted:
                raise DefinitionError(
                    f"{label}: {self.name} has no {show(so_far)}; {_path_advice(parent, path, depth)}"
                )
            nodes.append(child)
        return nodes


def _path_advice(parent: Schema, path: Path, depth: int) -> str:
    """Advice for a path whose segment at `depth` is not in `parent`."""
    if parent.items:
        return f"{show(path[:depth])} is a list, whose items are {show(path[:depth])}[*]"
    if close := get_close_matches(str(path[depth]), parent.properties, 1):
        return f"did you mean {show((*path[:depth], close[0], *path[depth + 1 :]))}?"
    if parent.properties:
        return f"the fields there are {', '.join(parent.properties)}"
    return f"name {show(path[:depth])} itself"


def newness(version: str) -> tuple[int, str, int]:
    """A sort key that gives v1alpha1, v1beta1, v1, v2alpha1. Names of any other form come first."""
    parts = re.fullmatch(r"v([0-9]+)(?:(alpha|beta)([0-9]+))?", version)
    if parts is None:
        return 0, version, 0
    return int(parts[1]), parts[2] or "stable", int(parts[3] or 0)


class Crd:
    """A CRD, read once. Raises `DefinitionError` if it lacks what every CRD has."""

    is_custom = True
    """False for a built-in kind, whose CRD is only a description."""

    def __init__(self, manifest: Object, models: "Mapping[str, type[BaseModel]] | None" = None) -> None:
        self.manifest = manifest
        try:
            spec = with_schemas(manifest)["spec"]
            self.group: str = spec["group"]
            self.kind: str = spec["names"]["kind"]
            self.plural: str = spec["names"]["plural"]
            self.namespaced: bool = spec["scope"] == "Namespaced"
            self.versions = {entry["name"]: self._version(entry, models or {}) for entry in spec["versions"]}
            stored = [entry["name"] for entry in spec["versions"] if entry.get("storage")]
        except KeyError as error:
            raise DefinitionError(
                f"{describe(manifest)} lacks {error}, which apiextensions.k8s.io/v1 requires"
            ) from None
        except (TypeError, AttributeError) as error:
            raise DefinitionError(f"{describe(manifest)} is not a well-formed CRD: {error}") from None
        if len(stored) != 1:
            raise DefinitionError(f"{self.kind}: exactly one of {', '.join(self.versions)} must be the storage version")
        self.storage: str = stored[0]
        self.name = f"{self.plural}.{self.group}".rstrip(".")  # the core group has no name
        self._by_api_version = {version.api_version: version for version in self.versions.values()}
        self.served = [name for name, version in self.versions.items() if version.served]

    @property
    def readable_version(self) -> str:
        """The storage version if it is served, since migrated objects are read in it without the webhook."""
        if not self.served:
            raise CrdhookError(f"the CRD {self.name} serves no version, so its objects cannot be read; serve one")
        return self.storage if self.storage in self.served else str(self.served[0])

    @property
    def stored_versions(self) -> list[str]:
        return member(self.manifest, "status", "storedVersions") or []

    @property
    def stale_versions(self) -> list[str]:
        """The versions besides the storage version that etcd may still hold objects in."""
        return [name for name in self.stored_versions if name != self.storage]

    @property
    def has_webhook(self) -> bool:
        return bool(member(self.manifest, "spec", "conversion", "strategy") == "Webhook")

    def _version(self, entry: Object, models: "Mapping[str, type[BaseModel]]") -> VersionInfo:
        subresources = entry.get("subresources") or {}
        scale = subresources.get("scale")
        return VersionInfo(
            name=entry["name"],
            api_version=f"{self.group}/{entry['name']}".lstrip("/"),
            served=bool(entry.get("served")),
            schema=Schema.read(entry["schema"]["openAPIV3Schema"], root=True),
            has_status=subresources.get("status") is not None,
            replicas=parse(scale["specReplicasPath"].removeprefix(".")) if scale else None,
            model=models.get(entry["name"]),
            is_custom=self.is_custom,
        )

    def version(self, name: str) -> VersionInfo:
        """Look up a version that a step or check names."""
        if name not in self.versions:
            raise DefinitionError(f"{self.kind} has no version {name!r}; its versions are {', '.join(self.versions)}")
        return self.versions[name]

    def version_of(self, obj: Object) -> VersionInfo:
        """Raises `ConversionError` if the object is not of this kind, or not of a known version."""
        api_version = obj.get("apiVersion")
        version = self._by_api_version.get(api_version) if type(api_version) is str else None
        if version is None or obj.get("kind") != self.kind:
            raise self.unknown(obj, f"it has apiVersion {api_version!r} and kind {obj.get('kind')!r}")
        return version

    def unknown(self, obj: Object, reason: str) -> ConversionError:
        known = f"{self.kind} of {self.group} has the versions {', '.join(self.versions)}"
        return ConversionError(f"cannot convert {describe(obj)}: {reason}; {known}")
