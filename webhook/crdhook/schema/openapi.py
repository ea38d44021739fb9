"""Whether a CRD from a file has the shape that the rest of the package relies on."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, children
from crdhook.problems import Cause
from crdhook.schema.formats import compile_pattern
from crdhook.schema.structural import Schema
from crdhook.schema.validation import prune, shown, validate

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
