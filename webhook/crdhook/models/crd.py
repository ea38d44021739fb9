"""A CustomResourceDefinition from models."""

from collections import abc
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, VALUES, Path
from crdhook.jsontree.values import Object, decode
from crdhook.models import Column, Scale, Version
from crdhook.models.base import KubernetesModel
from crdhook.models.translate import root_schema
from crdhook.models.wire import members_of, wire_name
from crdhook.schema.crd import GROUP, LABEL, MAX_WARNING, default_plural, dns_labels, is_warning
from crdhook.schema.lint_schema import COLUMN_TYPES, MAX_SELECTABLE, SCALE_PATHS, dotted, field_at, simple_path
from crdhook.schema.structural import Schema

_METADATA_TYPES = {"creationTimestamp": "date", "deletionTimestamp": "date", "generation": "integer"}


def build_crd(
    group: str,
    kind: str,
    versions: Mapping[str, Version],
    storage: str,
    *,
    plural: str | None = None,
    scope: str = "Namespaced",
    short_names: Sequence[str] = (),
    categories: Sequence[str] = (),
) -> Object:
    """The CRD without its conversion stanza. Raises `DefinitionError` for what the API server would refuse."""
    plural = plural or default_plural(kind.lower())
    names = _names(group, kind, plural, short_names, categories)
    if scope not in ("Namespaced", "Cluster"):
        raise DefinitionError(f'{kind}: scope is "Namespaced" or "Cluster", not {scope!r}')
    if storage not in versions:
        raise DefinitionError(f"{kind}: storage={storage!r} is not among the versions: {', '.join(versions) or 'none'}")
    dns_labels(kind, "versions", versions)
    entries = []
    for name, version in versions.items():
        try:
            entries.append({"name": name, "served": version.served, "storage": name == storage} | _version(version))
        except DefinitionError as error:
            raise DefinitionError(f"{kind} {name}: {error}") from None
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "names": names, "scope": scope, "versions": entries},
    }


def _names(group: str, kind: str, plural: str, short_names: Sequence[str], categories: Sequence[str]) -> Object:
    if not GROUP.fullmatch(group) or len(f"{plural}.{group}") > 253:
        raise DefinitionError(f"{kind}: the group {group!r} must be a lower-case domain name, such as example.com")
    if not LABEL.fullmatch(f"{kind.lower()}list"):
        raise DefinitionError(f"the kind {kind!r} must be up to 59 letters and digits, in CamelCase, such as TrainJob")
    dns_labels(kind, "plural", [plural])
    names: Object = {"kind": kind, "listKind": f"{kind}List", "plural": plural, "singular": kind.lower()}
    if short_names:
        names["shortNames"] = dns_labels(kind, "short_names", short_names)
    if categories:
        names["categories"] = dns_labels(kind, "categories", categories)
    return names


def _version(version: Version) -> Object:
    """A version's entry in the CRD, but for its name and whether it is served and stored."""
    openapi = root_schema(version.model)
    if version.k8s_descriptions:
        add_descriptions(openapi, version.model)
    schema = Schema.read(openapi, root=True)
    entry = _deprecation(version.deprecated)
    subresources: Object = {}
    if "status" in schema.properties:
        subresources["status"] = {}
    if version.scale is not None:
        subresources["scale"] = _scale(version.scale, schema)
    if subresources:
        entry["subresources"] = subresources
    if version.columns:
        entry["additionalPrinterColumns"] = [_column(column, schema) for column in version.columns]
    if version.selectable:
        entry["selectableFields"] = _selectable(version.selectable, schema)
    return entry | {"schema": {"openAPIV3Schema": openapi}}


def _deprecation(deprecated: bool | str) -> Object:
    if not deprecated:
        return {}
    if not isinstance(deprecated, str):
        return {"deprecated": True}
    if not is_warning(deprecated):
        raise DefinitionError(f"the deprecation warning must be one line of at most {MAX_WARNING} bytes")
    return {"deprecated": True, "deprecationWarning": deprecated}


def _scale(scale: Scale, schema: Schema) -> Object:
    if not isinstance(scale, Scale):
        raise DefinitionError('scale takes crdhook.fields.Scale("spec.replicas", "status.replicas")')
    paths = {"specReplicasPath": scale.spec, "statusReplicasPath": scale.status}
    if scale.selector:
        paths["labelSelectorPath"] = scale.selector
    return {key: simple_path(schema, path, "scale", *SCALE_PATHS[key]) for key, path in paths.items()}


def _selectable(paths: Sequence[str], schema: Schema) -> list[Object]:
    if isinstance(paths, str) or len(paths) > MAX_SELECTABLE or len(set(map(dotted, paths))) < len(paths):
        raise DefinitionError(f"selectable is a list of at most {MAX_SELECTABLE} different paths")
    roots = [name for name in schema.properties if name not in ("apiVersion", "kind", "metadata")]
    return [{"jsonPath": simple_path(schema, p, "selectable", roots, ["string", "integer", "boolean"])} for p in paths]


def _column(column: Column, schema: Schema) -> Object:
    if not isinstance(column, Column) or not column.name or column.type not in (None, *COLUMN_TYPES):
        raise DefinitionError(f"a column is crdhook.fields.Column(name, path), its type one of {COLUMN_TYPES}")
    inferred = _column_type(column, schema)  # also where the type is given, to refuse a path that names no field
    entry = {
        "name": column.name,
        "type": column.type or inferred,
        "jsonPath": dotted(column.path),
        "description": column.description,
        "priority": column.priority,
    }
    return {key: value for key, value in entry.items() if value}


def _column_type(column: Column, schema: Schema) -> str:
    path = dotted(column.path)
    if path.startswith(".metadata."):
        return _METADATA_TYPES.get(path.removeprefix(".metadata."), "string")
    field = field_at(schema, column.path, f"the column {column.name}")
    if field.openapi.get("format") == "date-time":
        return "date"
    return field.type if field.type in COLUMN_TYPES else "string"


# Kubernetes' descriptions of the fields of `crdhook.k8s`, for a version that asks for them.


def add_descriptions(node: Object, annotation: Any) -> None:
    """Describe the fields of Kubernetes' types, at any depth in the schema of this type. The author's words stay."""
    for member in members_of(annotation)[0]:
        inner = node.get("items") or node.get("additionalProperties")
        if isinstance(inner, dict):
            for argument in get_args(member):
                add_descriptions(inner, argument)
        elif "properties" in node and isinstance(member, type) and issubclass(member, BaseModel):
            _describe_fields(node["properties"], member)


def _describe_fields(properties: Object, model: type[BaseModel]) -> None:
    texts: dict[str, str] = {}
    for base in model.__mro__:
        if issubclass(base, KubernetesModel):
            texts |= _descriptions().get(base.__name__, {})
    for name, field in model.model_fields.items():
        wire = wire_name(name, field)
        if wire not in properties:
            continue  # a CRD lists only some fields of metadata
        if wire in texts:
            properties[wire].setdefault("description", texts[wire])
        add_descriptions(properties[wire], field.annotation)


@cache
def _descriptions() -> dict[str, dict[str, str]]:
    """By the name of the model, and then the wire name of the field."""
    found: dict[str, dict[str, str]] = decode((files("crdhook") / "k8s" / "descriptions.json").read_bytes())["types"]
    return found


# Finding the fields that a model marks with `Field(deprecated=...)`.


@cache
def deprecated_fields(model: type[BaseModel]) -> dict[Path, str]:
    """The message of each, by its path on the wire, at any depth. `deprecated=True` has an empty message."""
    found: dict[Path, str] = {}
    for name, field in model.model_fields.items():
        wire = wire_name(name, field)
        for path, message in _in_type(field.annotation, [field]):
            found[wire, *path] = message
    return found


def _in_type(annotation: Any, metadata: list[Any]) -> Iterator[tuple[Path, str]]:
    """The same for a value of this type. The empty path is the value itself."""
    members, inner = members_of(annotation)
    for item in (*inner, *metadata):
        if isinstance(item, FieldInfo) and item.deprecated:
            yield (), "" if item.deprecated is True else item.deprecation_message or ""
    for member in members:
        origin, arguments = get_origin(member) or member, get_args(member)
        if not isinstance(origin, type):
            continue
        if issubclass(origin, BaseModel):
            yield from deprecated_fields(origin).items()
        elif issubclass(origin, abc.Mapping) and arguments:
            yield from (((VALUES, *path), message) for path, message in _in_type(arguments[1], []))
        elif issubclass(origin, abc.Collection) and arguments:
            yield from (((ITEMS, *path), message) for path, message in _in_type(arguments[0], []))
