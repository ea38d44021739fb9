"""The rules for a whole CRD."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import Crd, VersionInfo
from crdhook.schema.formats import has_format
from crdhook.schema.json_paths import COLUMN_TYPES, MAX_SELECTABLE, SCALE_PATHS, declared_field, field_at, simple_path
from crdhook.schema.lint.bounds import bound_faults
from crdhook.schema.lint.tree import nodes_of, structure_faults
from crdhook.schema.names import GROUP, MAX_WARNING, dns_labels, is_warning
from crdhook.schema.structural import Schema

_COLUMN_FORMATS = ("int32", "int64", "float", "double", "byte", "date", "date-time", "password")
_APPROVAL = "api-approved.kubernetes.io"


def lint(crd: Crd) -> list[str]:
    """One line for each fault, such as `v1: spec.tags is an array, so it needs items`."""
    found = [*_name_faults(crd), *_approval_faults(crd)]
    if crd.manifest["spec"].get("preserveUnknownFields"):
        found.append(
            "spec.preserveUnknownFields must be false for a new CRD, and for any conversion webhook; "
            "first put x-kubernetes-preserve-unknown-fields wherever objects hold fields that the schema lacks"
        )
    for entry in crd.manifest["spec"]["versions"]:
        version = crd.versions[entry["name"]]
        found += [f"{version.name}: {fault}" for fault in _version_faults(entry, version)]
    return list(dict.fromkeys(found))


def _name_faults(crd: Crd) -> Iterator[str]:
    names = crd.manifest["spec"]["names"]
    name = member(crd.manifest, "metadata", "name")
    if name != crd.name:
        yield f"metadata.name must be {crd.name}, not {name!r}"
    if not GROUP.fullmatch(crd.group) or len(crd.name) > 253:
        yield f"the group {crd.group!r} must be a lower-case domain name, such as example.com"
    list_kind = names.get("listKind") or f"{crd.kind}List"
    if list_kind == crd.kind:
        yield "listKind must differ from kind"
    labels = {
        "plural": [crd.plural],
        "singular": [names["singular"]] if names.get("singular") else [],
        "shortNames": names.get("shortNames") or [],
        "categories": names.get("categories") or [],
        "kind": [crd.kind.lower()],
        "listKind": [list_kind.lower()],
        "versions": list(crd.versions),
    }
    for key, values in labels.items():
        try:
            dns_labels("names", key, values)
        except DefinitionError as error:
            yield str(error)


def _approval_faults(crd: Crd) -> Iterator[str]:
    if not f".{crd.group}".endswith((".k8s.io", ".kubernetes.io")):
        return
    approval = str(member(crd.manifest, "metadata", "annotations", _APPROVAL))
    if not (approval.startswith("unapproved") or _is_link(approval)):
        yield (
            f"the group {crd.group} belongs to Kubernetes; use a domain of your own, "
            f"or annotate the CRD with {_APPROVAL}: a link to its review, or `unapproved`"
        )


def _is_link(text: str) -> bool:
    try:
        return has_format(text, "uri") and bool(urlsplit(text).scheme and urlsplit(text).netloc)
    except ValueError:
        return False


def _version_faults(entry: Object, version: VersionInfo) -> Iterator[str]:
    schema = version.schema
    for path, fault in structure_faults(schema.openapi, has_status=version.has_status):
        yield f"{show(path) or 'the schema'} {fault}"
    for path, node in nodes_of(schema.openapi):
        for fault in bound_faults(node):
            yield f"{show(path) or 'the schema'} {fault}"
    warning = entry.get("deprecationWarning")
    if warning is not None and not (entry.get("deprecated") and is_warning(warning)):
        yield f"deprecationWarning needs deprecated: true, and must be one line of 1 to {MAX_WARNING} bytes"
    for column in entry.get("additionalPrinterColumns") or ():
        yield from _column_faults(column, schema)
    if (scale := member(entry, "subresources", "scale")) is not None:
        yield from _scale_faults(scale, schema)
    yield from _selectable_faults(entry.get("selectableFields") or [], schema)


def _column_faults(column: Any, schema: Schema) -> Iterator[str]:
    name, path = member(column, "name"), member(column, "jsonPath")
    what = f"the column {name or path}"
    if not name:
        yield f"{what} needs a name"
    if member(column, "format") not in (None, "", *_COLUMN_FORMATS):
        yield f"{what} needs a format among {', '.join(_COLUMN_FORMATS)}, or none"
    if member(column, "type") not in COLUMN_TYPES or type(path) is not str or not path.startswith("."):
        yield f"{what} needs a jsonPath that starts with a dot, and a type among {', '.join(COLUMN_TYPES)}"
    elif not path.startswith(".metadata."):  # no schema lists the fields of metadata
        try:
            field_at(schema, path, what)
        except DefinitionError as error:
            yield str(error)


def _scale_faults(scale: Object, schema: Schema) -> Iterator[str]:
    for key, (roots, types) in SCALE_PATHS.items():
        path = scale.get(key) or ""
        if key == "labelSelectorPath" and not path:
            continue
        if not path.startswith(tuple(f".{root}." for root in roots)):
            yield f"{key} needs a path that starts with a dot, under {' or '.join(roots)}"
            continue
        try:
            simple_path(schema, path, key, roots, types)
        except DefinitionError as error:
            yield str(error)


def _selectable_faults(fields: list[Any], schema: Schema) -> Iterator[str]:
    paths = [str(member(field, "jsonPath") or "") for field in fields]
    if len(paths) > MAX_SELECTABLE or len(set(paths)) < len(paths):
        yield f"selectableFields must be at most {MAX_SELECTABLE} different paths"
    for path in paths:
        field = declared_field(schema.openapi, path) or {}
        if "[" in path or path.startswith(".metadata.") or field.get("type") not in ("string", "integer", "boolean"):
            yield f"the selectable field {path!r} must be like .spec.a: a string, integer or boolean, not in metadata"
