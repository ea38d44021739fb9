"""The API server's rules for a whole CRD, and a few slips that it accepts although they cannot work."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any
from urllib.parse import urlsplit

from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import Object, children, member
from crdhook.problems import Cause
from crdhook.schema.crd import GROUP, MAX_WARNING, Crd, VersionInfo, dns_labels, is_warning
from crdhook.schema.formats import compile_pattern, has_format
from crdhook.schema.lint_schema import (
    COLUMN_TYPES,
    MAX_SELECTABLE,
    SCALE_PATHS,
    bound_faults,
    declared_field,
    field_at,
    in_words,
    nodes_of,
    simple_path,
    structure_faults,
)
from crdhook.schema.structural import Schema
from crdhook.schema.validation import prune, shown, validate

# Whether a CRD from a file has the shape that the rest of the package relies on.

_TYPES = ("object", "array", "string", "integer", "number", "boolean")
_BRANCHES = ("allOf", "anyOf", "oneOf")

KEYWORDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("type", "format", "description", "title", "pattern"), (str,)),
    **dict.fromkeys(("x-kubernetes-list-type", "x-kubernetes-map-type"), (str,)),
    **dict.fromkeys(("nullable", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems"), (bool,)),
    **{f"x-kubernetes-{name}": (bool,) for name in ("int-or-string", "embedded-resource", "preserve-unknown-fields")},
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), (int, float)),
    **{end + what: (int,) for end in ("min", "max") for what in ("Length", "Items", "Properties")},
    **dict.fromkeys(
        ("enum", "required", "x-kubernetes-list-map-keys", "x-kubernetes-validations", *_BRANCHES), (list,)
    ),
    **dict.fromkeys(("properties", "items", "not", "externalDocs"), (dict,)),
    "additionalProperties": (dict, bool),
    **dict.fromkeys(("default", "example"), (dict, list, str, int, float, bool)),
}
"""What a CRD's schema may say, and the type of each keyword's value."""


def _object(*required: str, **properties: Object) -> Object:
    """The schema of a part of a CRD, which may have more fields than these."""
    keep = {"x-kubernetes-preserve-unknown-fields": True}
    return {"type": "object", "required": required, "properties": properties} | keep


_TEXT: Object = {"type": "string"}
_FLAG: Object = {"type": "boolean"}
_TEXTS: Object = {"type": "array", "items": _TEXT}
_COLUMN = _object(
    **dict.fromkeys(("name", "type", "format", "description", "jsonPath"), _TEXT),
    priority={"type": "integer", "format": "int32"},
)
_SCALE = _object("specReplicasPath", specReplicasPath=_TEXT, statusReplicasPath=_TEXT, labelSelectorPath=_TEXT)
_VERSION = _object(
    "name",
    "schema",
    name=_TEXT,
    served=_FLAG,
    storage=_FLAG,
    deprecated=_FLAG,
    deprecationWarning=_TEXT,
    schema=_object("openAPIV3Schema", openAPIV3Schema=_object()),
    subresources=_object(status=_object(), scale=_SCALE),
    additionalPrinterColumns={"type": "array", "items": _COLUMN},
    selectableFields={"type": "array", "items": _object(jsonPath=_TEXT)},
)
_NAMES = _object(
    "kind", "plural", kind=_TEXT, plural=_TEXT, singular=_TEXT, listKind=_TEXT, shortNames=_TEXTS, categories=_TEXTS
)
_SPEC = _object(
    "group",
    "names",
    "scope",
    "versions",
    group=_TEXT,
    names=_NAMES,
    scope=_TEXT | {"enum": ["Namespaced", "Cluster"]},
    versions={"type": "array", "minItems": 1, "items": _VERSION}
    | {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
)
_CRD = Schema.read(_object("spec", spec=_SPEC))


def crd_faults(crd: Object) -> Iterator[Cause]:
    """Missing fields, unknown keywords and values of the wrong type. `lint` judges the rest."""
    if faults := validate(_CRD, prune(_CRD, crd)[0]):
        yield from faults
        return
    for index, version in enumerate(crd["spec"]["versions"]):
        path = ("spec", "versions", index, "schema", "openAPIV3Schema")
        yield from schema_faults(version["schema"]["openAPIV3Schema"], path)


def schema_faults(node: Any, path: Path = ()) -> Iterator[Cause]:
    """The same for one schema and all inside it."""
    if type(node) is not dict:
        yield Cause(path, f"must be a schema, such as {{type: string}}, not {shown(node)}")
        return
    for keyword, value in node.items():
        at = (*path, keyword)
        if problem := _keyword_problem(keyword, value):
            yield Cause(at, problem)
        elif keyword == "properties" or keyword in _BRANCHES:
            for name, child in children(value):
                yield from schema_faults(child, (*at, name))
        elif keyword in ("items", "not", "additionalProperties") and type(value) is dict:
            yield from schema_faults(value, at)


def _keyword_problem(keyword: str, value: Any) -> str | None:
    if keyword not in KEYWORDS:
        close = get_close_matches(keyword, KEYWORDS, 1)
        fix = f"did you mean {close[0]}?" if close else "remove it"
        return f"is not a keyword of a CRD's schema; {fix}"
    if value is None:
        return None
    if type(value) not in KEYWORDS[keyword]:
        return f"must be a {KEYWORDS[keyword][0].__name__}, not {shown(value)}"
    if keyword == "type" and value not in (*_TYPES, ""):
        return f"must be one of {', '.join(_TYPES)}, not {shown(value)}"
    if keyword in ("required", "x-kubernetes-list-map-keys") and any(type(name) is not str for name in value):
        return f"must list names, not {shown(value)}; quote them"
    if keyword == "pattern":
        try:
            compile_pattern(value)
        except ValueError as error:
            return str(error)
    return None


# The rules for a whole CRD.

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
        yield f"{show(path) or 'the schema'} {in_words(fault)}"
    for path, node in nodes_of(schema.openapi):
        for fault in bound_faults(node):
            yield f"{show(path) or 'the schema'} {in_words(fault)}"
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
