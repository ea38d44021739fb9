"""Faults in a CRD's names, schemas and paths. Models are held to the same rules when they load."""

from collections.abc import Iterator

from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, VALUES, Path, show
from crdhook.jsontree.values import Object, member
from crdhook.models.crd import COLUMN_TYPES, GROUP, dns_labels, field_at, simple_path
from crdhook.models.keywords import Unsupported, verify
from crdhook.schema.definition import Definition
from crdhook.schema.structural import Schema

_NOT_IN_BRANCHES = ("type", "default", "description", "title", "nullable", "additionalProperties")
_OPEN = ("additionalProperties", True)
_VERIFIED = ("default", "x-kubernetes-list-type", "x-kubernetes-embedded-resource", "x-kubernetes-validations")


def lint(definition: Definition) -> list[str]:
    found = list(_names(definition))
    for entry in definition.crd["spec"]["versions"]:
        schema = definition.versions[entry["name"]].schema
        faults = [f"{show(path) or 'the schema'} {message}" for path, message in _root(schema.openapi)]
        found += [f"{entry['name']}: {fault}" for fault in (*faults, *_paths(entry, schema))]
    return found


def _names(definition: Definition) -> Iterator[str]:
    names = definition.crd["spec"]["names"]
    if (name := member(definition.crd, "metadata", "name")) != definition.name:
        yield f"metadata.name must be {definition.name}, not {name!r}"
    if not GROUP.fullmatch(definition.group):
        yield f"the group {definition.group!r} must be a lower-case domain name, such as example.com"
    if names.get("listKind") == definition.kind:
        yield "listKind must differ from kind"
    labels = {key: [names[key]] for key in ("plural", "singular") if names.get(key)}
    labels |= {key: names.get(key) or [] for key in ("shortNames", "categories")}
    for key, values in (labels | {"kind": [definition.kind.lower()], "versions": [*definition.versions]}).items():
        try:
            dns_labels("names", key, values)
        except DefinitionError as error:
            yield str(error)


def _root(node: Object) -> Iterator[tuple[Path, str]]:
    if node.get("type", "object") != "object" or node.get("nullable") or "additionalProperties" in node:
        yield (), "must have type: object, with neither nullable nor additionalProperties"
    metadata = member(node, "properties", "metadata") or {}
    if metadata.keys() - {"type", "properties"} or (metadata.get("properties") or {}).keys() - {"name", "generateName"}:
        yield ("metadata",), "may restrict only name and generateName"
    yield from _structural(node, ())


def _structural(node: Object, path: Path) -> Iterator[tuple[Path, str]]:
    either, others = node.get("x-kubernetes-int-or-string"), node.get("additionalProperties")
    if not (node.get("type") or either or node.get("x-kubernetes-preserve-unknown-fields")):
        yield path, "needs a type, or x-kubernetes-preserve-unknown-fields"
    if node.get("type") == "array" and node.get("items") is None:
        yield path, "is an array, so it needs items"
    if node.get("uniqueItems"):
        yield path, "cannot have uniqueItems; use x-kubernetes-list-type: set"
    if node.get("properties") and others is not None and others is not True:
        yield path, "cannot have both properties and additionalProperties"
    elif any(key in node for key in _VERIFIED):
        try:
            # An unknown format is only a warning, and so is no fault in a CRD that is in use.
            verify({key: value for key, value in node.items() if key != "format" and (key, value) != _OPEN})
        except Unsupported as error:
            yield path, f"is not valid: {error}"
    for branch in () if either else _branches(node):
        for key in filter(branch.get, _NOT_IN_BRANCHES):
            yield path, f"cannot have {key} inside allOf, anyOf, oneOf or not; move it outside"
    for step, child in (*(node.get("properties") or {}).items(), (ITEMS, node.get("items")), (VALUES, others)):
        if isinstance(child, dict):
            yield from _structural(child, (*path, step))


def _branches(node: Object, inside: bool = False) -> Iterator[Object]:
    children = [branch for key in ("allOf", "anyOf", "oneOf") for branch in node.get(key) or ()] + [node.get("not")]
    children += [*(node.get("properties") or {}).values(), node.get("items")] if inside else []
    for child in filter(None, children):
        yield child
        yield from _branches(child, True)


def _paths(entry: Object, schema: Schema) -> Iterator[str]:
    for column in entry.get("additionalPrinterColumns") or ():
        what, path = f"the column {member(column, 'name')}", member(column, "jsonPath")
        if member(column, "type") not in COLUMN_TYPES or type(path) is not str or not path.startswith("."):
            yield f"{what} needs a jsonPath that starts with a dot, and a type among {', '.join(COLUMN_TYPES)}"
            continue
        try:
            field_at(schema, ".metadata" if path.startswith(".metadata.") else path, what)
        except DefinitionError as error:
            yield str(error)
    for key, root in (("specReplicasPath", "spec"), ("statusReplicasPath", "status")):
        try:
            if scale := member(entry, "subresources", "scale"):
                simple_path(schema, str(scale.get(key)), key, [root], ["integer", "any"])
        except DefinitionError as error:
            yield str(error)
