"""A CustomResourceDefinition from models."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, parse
from crdhook.jsontree.values import Object
from crdhook.models.translate import root_schema
from crdhook.models.version import Column, Scale, Version
from crdhook.schema.structural import ANY, Schema

_LABEL = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
GROUP = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+")
_SUBSCRIPT = re.compile(r"\[(\?\(.*?\)|[-0-9:*,]+)\]")
_NAMES = re.compile(r"\['[^']*'(, *'[^']*')*\]")
COLUMN_TYPES = ("string", "integer", "number", "boolean", "date")
_METADATA_TYPES = {"creationTimestamp": "date", "deletionTimestamp": "date", "generation": "integer"}
_MAX_SELECTABLE = 8
_MAX_WARNING = 256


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
    plural = plural or _plural(kind.lower())
    if not GROUP.fullmatch(group) or len(f"{plural}.{group}") > 253:
        raise DefinitionError(f"{kind}: the group {group!r} must be a lower-case domain name, such as example.com")
    if not _LABEL.fullmatch(f"{kind.lower()}list"):
        raise DefinitionError(f"the kind {kind!r} must be up to 59 letters and digits, in CamelCase, such as TrainJob")
    if scope not in ("Namespaced", "Cluster"):
        raise DefinitionError(f'{kind}: scope is "Namespaced" or "Cluster", not {scope!r}')
    if storage not in versions:
        raise DefinitionError(f"{kind}: storage={storage!r} is not among the versions: {', '.join(versions) or 'none'}")
    dns_labels(kind, "versions", versions)
    dns_labels(kind, "plural", [plural])
    names: Object = {"kind": kind, "listKind": f"{kind}List", "plural": plural, "singular": kind.lower()}
    if short_names:
        names["shortNames"] = dns_labels(kind, "short_names", short_names)
    if categories:
        names["categories"] = dns_labels(kind, "categories", categories)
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


def _plural(singular: str) -> str:
    if re.search(r"[^aeiou]y$", singular):
        return f"{singular[:-1]}ies"
    return singular + ("es" if singular.endswith(("s", "x", "z", "ch", "sh")) else "s")


def dns_labels(kind: str, option: str, names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        raise DefinitionError(f"{kind}: {option} is a list; write [{names!r}]")
    for name in names:
        if not (isinstance(name, str) and _LABEL.fullmatch(name)):
            raise DefinitionError(
                f"{kind}: {name!r} in {option} must be up to 63 lower-case letters, digits and dashes, a letter first"
            )
    return list(names)


def _version(version: Version) -> Object:
    openapi = root_schema(version.model)
    schema = Schema.read(openapi, root=True)
    entry: Object = {}
    if version.deprecated:
        entry["deprecated"] = True
    if version.deprecated and isinstance(version.deprecated, str):
        if len(version.deprecated.encode()) > _MAX_WARNING or not version.deprecated.isprintable():
            raise DefinitionError(f"the deprecation warning must be one line of at most {_MAX_WARNING} bytes")
        entry["deprecationWarning"] = version.deprecated
    subresources: Object = {"status": {}} if "status" in schema.properties else {}
    if version.scale is not None:
        subresources["scale"] = _scale(version.scale, schema)
    if subresources:
        entry["subresources"] = subresources
    if version.columns:
        entry["additionalPrinterColumns"] = [_column(column, schema) for column in version.columns]
    if version.selectable:
        entry["selectableFields"] = _selectable(version.selectable, schema)
    return entry | {"schema": {"openAPIV3Schema": openapi}}


def field_at(schema: Schema, path: str, what: str) -> Schema:
    """The schema at a JSONPath. Filters and indexes stand for any item; of `['a','b']`, both must exist."""
    plain = _SUBSCRIPT.sub("[*]", path).replace("\\.", "_")
    if union := _NAMES.search(plain):
        names = re.findall("'([^']*)'", union[0])
        fields = [field_at(schema, f"{plain[: union.start()]}.{name}{plain[union.end() :]}", what) for name in names]
        return fields[0]
    if ".." in plain:
        return ANY
    for segment in parse(plain.removeprefix(".")):
        child = schema.child(segment)
        if child is None:
            close = get_close_matches(str(segment), schema.properties, 1) if segment is not ITEMS else []
            fix = f"did you mean {close[0]!r}?" if close else "use the field names of the wire, in camelCase"
            raise DefinitionError(f"{what} names {path}, which is not in the schema; {fix}")
        schema = child
    return schema


def _json_path(path: str) -> str:
    return f".{path.removeprefix('.')}"


def simple_path(schema: Schema, path: str, what: str, roots: Sequence[str], types: Sequence[str]) -> str:
    if "[" in path or _json_path(path).split(".")[1] not in roots:
        raise DefinitionError(f"{what} names {path}; it must be under {' or '.join(roots)}, and not in a list")
    if (found := field_at(schema, path, what).type) not in types:
        raise DefinitionError(f"{what} names {path}, of type {found}; it must be {' or '.join(types)}")
    return _json_path(path)


def _scale(scale: Scale, schema: Schema) -> Object:
    if not isinstance(scale, Scale):
        raise DefinitionError('scale takes crdhook.fields.Scale("spec.replicas", "status.replicas")')
    entry = {
        "specReplicasPath": simple_path(schema, scale.spec, "scale", ["spec"], ["integer", "any"]),
        "statusReplicasPath": simple_path(schema, scale.status, "scale", ["status"], ["integer", "any"]),
    }
    if scale.selector:
        entry["labelSelectorPath"] = simple_path(schema, scale.selector, "scale", ["spec", "status"], ["string", "any"])
    return entry


def _selectable(paths: Sequence[str], schema: Schema) -> list[Object]:
    if isinstance(paths, str) or len(paths) > _MAX_SELECTABLE or len(set(map(_json_path, paths))) < len(paths):
        raise DefinitionError(f"selectable is a list of at most {_MAX_SELECTABLE} different paths")
    roots = [name for name in schema.properties if name not in ("apiVersion", "kind", "metadata")]
    return [{"jsonPath": simple_path(schema, p, "selectable", roots, ["string", "integer", "boolean"])} for p in paths]


def _column(column: Column, schema: Schema) -> Object:
    if not isinstance(column, Column) or not column.name or column.type not in (None, *COLUMN_TYPES):
        raise DefinitionError(f"a column is crdhook.fields.Column(name, path), its type one of {COLUMN_TYPES}")
    path = _json_path(column.path)
    if path.startswith(".metadata."):
        inferred = _METADATA_TYPES.get(path.removeprefix(".metadata."), "string")
    else:
        field = field_at(schema, column.path, f"the column {column.name}")
        inferred = "date" if field.openapi.get("format") == "date-time" else field.type
    entry = {
        "name": column.name,
        "type": column.type or (inferred if inferred in COLUMN_TYPES else "string"),
        "jsonPath": path,
        "description": column.description,
        "priority": column.priority,
    }
    return {key: value for key, value in entry.items() if value}
