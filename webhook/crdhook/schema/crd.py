"""A kind's names and versions, read from its CRD. Models become a CRD first, so both sources end up here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING

from crdhook.errors import ConversionError, DefinitionError
from crdhook.jsontree.paths import Path, parse, show
from crdhook.jsontree.values import Object, describe
from crdhook.schema.structural import Schema
from crdhook.schema.unpruned import with_schemas

if TYPE_CHECKING:
    from pydantic import BaseModel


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
