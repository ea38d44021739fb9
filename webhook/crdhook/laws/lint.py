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
_VERIFIED = ("default", "x-kubernetes-list-type", "x-kubernetes-embedded-resource", "x-kubernetes-validations")
"""The keywords whose use `verify` has to judge."""


def lint(definition: Definition) -> list[str]:
    """One line for each fault, such as `v1: spec.tags is an array, so it needs items`."""
    found = list(_name_faults(definition))
    for entry in definition.crd["spec"]["versions"]:
        name = entry["name"]
        schema = definition.versions[name].schema
        for path, message in _root_faults(schema.openapi):
            found.append(f"{name}: {show(path) or 'the schema'} {message}")
        for message in (*_column_faults(entry, schema), *_scale_faults(entry, schema)):
            found.append(f"{name}: {message}")
    return found


def _name_faults(definition: Definition) -> Iterator[str]:
    names = definition.crd["spec"]["names"]
    if (name := member(definition.crd, "metadata", "name")) != definition.name:
        yield f"metadata.name must be {definition.name}, not {name!r}"
    if not GROUP.fullmatch(definition.group):
        yield f"the group {definition.group!r} must be a lower-case domain name, such as example.com"
    if names.get("listKind") == definition.kind:
        yield "listKind must differ from kind"
    labels = {key: [names[key]] for key in ("plural", "singular") if names.get(key)}
    labels |= {key: names.get(key) or [] for key in ("shortNames", "categories")}
    labels |= {"kind": [definition.kind.lower()], "versions": list(definition.versions)}
    for key, values in labels.items():
        try:
            dns_labels("names", key, values)
        except DefinitionError as error:
            yield str(error)


def _root_faults(node: Object) -> Iterator[tuple[Path, str]]:
    if node.get("type", "object") != "object" or node.get("nullable") or "additionalProperties" in node:
        yield (), "must have type: object, with neither nullable nor additionalProperties"
    metadata = member(node, "properties", "metadata") or {}
    restricted = metadata.get("properties") or {}
    if metadata.keys() - {"type", "properties"} or restricted.keys() - {"name", "generateName"}:
        yield ("metadata",), "may restrict only name and generateName"
    yield from _structural_faults(node, ())


def _structural_faults(node: Object, path: Path) -> Iterator[tuple[Path, str]]:
    """What keeps a node, and those below it, from being a structural schema."""
    int_or_string = node.get("x-kubernetes-int-or-string")
    additional = node.get("additionalProperties")
    if not (node.get("type") or int_or_string or node.get("x-kubernetes-preserve-unknown-fields")):
        yield path, "needs a type, or x-kubernetes-preserve-unknown-fields"
    if node.get("type") == "array" and node.get("items") is None:
        yield path, "is an array, so it needs items"
    if node.get("uniqueItems"):
        yield path, "cannot have uniqueItems; use x-kubernetes-list-type: set"
    if node.get("properties") and additional is not None and additional is not True:
        yield path, "cannot have both properties and additionalProperties"
    elif any(key in node for key in _VERIFIED):
        yield from _keyword_faults(node, path)
    if not int_or_string:  # which may spell out its two types in an anyOf
        for branch in _branches(node):
            for key in filter(branch.get, _NOT_IN_BRANCHES):
                yield path, f"cannot have {key} inside allOf, anyOf, oneOf or not; move it outside"
    below = [*(node.get("properties") or {}).items(), (ITEMS, node.get("items")), (VALUES, additional)]
    for segment, child in below:
        if isinstance(child, dict):
            yield from _structural_faults(child, (*path, segment))


def _keyword_faults(node: Object, path: Path) -> Iterator[tuple[Path, str]]:
    """Hold a node to the rules for models, but for two that the API server does not enforce."""
    node = dict(node)
    node.pop("format", None)  # an unknown one is only a warning
    if node.get("additionalProperties") is True:
        del node["additionalProperties"]
    try:
        verify(node)
    except Unsupported as error:
        yield path, f"is not valid: {error}"


def _branches(node: Object, inside: bool = False) -> Iterator[Object]:
    """Every schema inside the node's allOf, anyOf, oneOf and not, at any depth."""
    children: list[Object | None] = []
    for key in ("allOf", "anyOf", "oneOf"):
        children += node.get(key) or ()
    children.append(node.get("not"))
    if inside:
        children += [*(node.get("properties") or {}).values(), node.get("items")]
    for child in filter(None, children):
        yield child
        yield from _branches(child, inside=True)


def _column_faults(entry: Object, schema: Schema) -> Iterator[str]:
    for column in entry.get("additionalPrinterColumns") or ():
        what = f"the column {member(column, 'name')}"
        path = member(column, "jsonPath")
        if member(column, "type") not in COLUMN_TYPES or type(path) is not str or not path.startswith("."):
            yield f"{what} needs a jsonPath that starts with a dot, and a type among {', '.join(COLUMN_TYPES)}"
        elif not path.startswith(".metadata."):  # no schema lists the fields of metadata
            try:
                field_at(schema, path, what)
            except DefinitionError as error:
                yield str(error)


def _scale_faults(entry: Object, schema: Schema) -> Iterator[str]:
    scale = member(entry, "subresources", "scale")
    if not scale:
        return
    for key, root in (("specReplicasPath", "spec"), ("statusReplicasPath", "status")):
        try:
            simple_path(schema, str(scale.get(key)), key, [root], ["integer", "any"])
        except DefinitionError as error:
            yield str(error)
