"""The API server's rules for a CRD's schema."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, VALUES, Path, parse, show
from crdhook.jsontree.values import Object
from crdhook.problems import Finding
from crdhook.schema.objectmeta import validate_embedded
from crdhook.schema.structural import ANY, ENVELOPE, Schema
from crdhook.schema.validation import FLOAT32_LIMIT, INT32, INT64, prune, shown, validate

_SET_WHEN_EMPTY = {
    *("minimum", "maximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems"),
    *("minProperties", "maxProperties", "default", "example", "externalDocs", "items", "not", "additionalProperties"),
    *("x-kubernetes-list-type", "x-kubernetes-map-type", "x-kubernetes-preserve-unknown-fields"),
}
"""The keywords that Go holds as pointers."""


def _fault(problem: str, fix: str = "", check: str = "schema") -> Finding:
    """`problem` reads on from a field's name. By `check`, a model's author gets the fix in other words."""
    return Finding("error", check, "", problem, fix)


def in_words(fault: Finding) -> str:
    return f"{fault.message}; {fault.fix}" if fault.fix else fault.message


def keywords_in_use(node: Object) -> Object:
    """The node without what the API server cannot tell from absent, such as `nullable: false`. `minimum: 0` stays."""
    return {key: value for key, value in node.items() if value or (value is not None and key in _SET_WHEN_EMPTY)}


# The JSONPaths by which a CRD points at its own fields: in columns, scale, selectable fields and CEL rules.

COLUMN_TYPES = ("string", "integer", "number", "boolean", "date")
MAX_SELECTABLE = 8
SCALE_PATHS = {
    "specReplicasPath": (["spec"], ["integer", "any"]),
    "statusReplicasPath": (["status"], ["integer", "any"]),
    "labelSelectorPath": (["spec", "status"], ["string", "any"]),
}
"""Where each path of the scale subresource may point, and at which types."""

_SUBSCRIPT = re.compile(r"\[(\?\(.*?\)|[-0-9:*,]+)\]")
_UNION = re.compile(r"\['[^']*'(, *'[^']*')*\]")
_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:[^'\\]|\\.)*)'\]")


def dotted(path: str) -> str:
    """The path with the first dot that a CRD needs and a model may leave out."""
    return f".{path.removeprefix('.')}"


def field_at(schema: Schema, path: str, what: str) -> Schema:
    """The schema at a column's path. Filters and indexes stand for any item; of `['a','b']`, both must exist.

    Raises `DefinitionError`, which starts with `what`, if there is none.
    """
    plain = _SUBSCRIPT.sub("[*]", path).replace("\\.", "_")
    if union := _UNION.search(plain):
        before, after = plain[: union.start()], plain[union.end() :]
        fields = [field_at(schema, f"{before}.{name}{after}", what) for name in re.findall("'([^']*)'", union[0])]
        return fields[0]
    if ".." in plain:
        return ANY
    for segment in parse(plain.removeprefix(".")):
        child = schema.child(segment)
        if child is None:
            fix = "use the field names of the wire, in camelCase"
            if segment is not ITEMS and (close := get_close_matches(str(segment), schema.properties, 1)):
                fix = f"did you mean {close[0]!r}?"
            raise DefinitionError(f"{what} names {path}, which is not in the schema; {fix}")
        schema = child
    return schema


def simple_path(schema: Schema, path: str, what: str, roots: Sequence[str], types: Sequence[str]) -> str:
    """The path, dotted. Raises `DefinitionError` unless it leads below one of `roots` to a field of one of `types`."""
    if "[" in path or dotted(path).split(".")[1] not in roots:
        raise DefinitionError(f"{what} names {path}; it must be under {' or '.join(roots)}, and not in a list")
    found = field_at(schema, path, what).type
    if found not in types:
        raise DefinitionError(f"{what} names {path}, of type {found}; it must be {' or '.join(types)}")
    return dotted(path)


def field_names(path: str) -> tuple[str, ...]:
    """`.a['x.y/z']` gives ("a", "x.y/z")."""
    return tuple(plain or re.sub(r"\\(.)", r"\1", quoted) for plain, quoted in _STEP.findall(path))


def declared_field(node: Object, path: str) -> Object | None:
    """The node at a rule's fieldPath or a selectable field's path, such as `.a['x.y/z']`, if it is declared."""
    if _STEP.sub("", path):
        return None
    for name in field_names(path):
        child = node["properties"].get(name) if node.get("properties") else node.get("additionalProperties")
        if child is None:
            return None
        node = child if type(child) is dict else {}
    return node


# Numeric limits that the API server accepts in a CRD, and with which it then refuses the field's values.

_ROUNDS_OUT_OF_INT64 = INT64.stop - 512
"""From here on, a number is 2**63 or more as a float64."""


def bound_faults(node: Object) -> Iterator[Finding]:
    for keyword in ("minimum", "maximum", "multipleOf"):
        bound = node.get(keyword)
        if bound is None:
            continue
        has = f"has the {keyword} {bound}"
        if keyword == "multipleOf" and bound <= 0:
            yield _fault(f"{has}, so the API server refuses every value", "make it positive")
        elif keyword != "minimum" and bound >= _ROUNDS_OUT_OF_INT64:
            problem = f"{has}, which overflows int64 as a float64, so the API server refuses every whole number"
            yield _fault(problem, "remove it")
        elif wanted := _unmet_type(node, bound):
            problem = f"{has}, which is not {wanted}, so from Kubernetes 1.36 the API server refuses every value"
            yield _fault(problem, "change it or remove it")


def _unmet_type(node: Object, bound: float) -> str | None:
    """From 1.36, a bound must itself be a value of the field's type and format."""
    kind, size = node.get("type"), node.get("format")
    if kind == "number" and size == "float" and abs(bound) >= FLOAT32_LIMIT:
        return "a float32"
    if kind != "integer":
        return None
    if bound != int(bound):
        return "an integer"
    if size == "int32" and int(bound) not in INT32:
        return "an int32"
    if abs(bound) >= _ROUNDS_OUT_OF_INT64:
        return "an int64 once it is rounded"
    return None


# The rules for allOf, anyOf, oneOf and not. Their branches may restrict values, but say nothing of the structure.

_STRUCTURAL = ("type", "default", "description", "title", "nullable", "additionalProperties")
_INT_OR_STRING_BRANCHES = [{"type": "integer"}, {"type": "string"}]
_INSIDE = "inside allOf, anyOf, oneOf or not"


def branch_faults(node: Object) -> Iterator[Finding]:
    for _, branch in nested(_without_int_or_string(node)):
        for keyword in branch:
            if keyword in _STRUCTURAL or keyword.startswith("x-kubernetes-"):
                yield _fault(f"cannot have {keyword} {_INSIDE}", "move it outside")
        if "uniqueItems" in branch:
            yield _fault("cannot have uniqueItems", "use x-kubernetes-list-type: set")
        if "metadata" in branch.get("properties", ()):
            yield _fault(f"cannot name metadata {_INSIDE}")


def _without_int_or_string(node: Object) -> Object:
    """A node may spell out these two types in its own anyOf, or in that of its first allOf."""
    node = _without_type_choice(node)
    if not node.get("allOf"):
        return node
    first, *rest = node["allOf"]
    return node | {"allOf": [_without_type_choice(first), *rest]}


def _without_type_choice(node: Object) -> Object:
    choices = [keywords_in_use(choice) for choice in node.get("anyOf") or ()]
    return node | {"anyOf": []} if choices == _INT_OR_STRING_BRANCHES else node


def nested(node: Object, path: Path = ()) -> Iterator[tuple[Path, Object]]:
    """Every schema inside the node's branches, at any depth, with the path of the value that it restricts."""
    for keyword in ("allOf", "anyOf", "oneOf"):
        for branch in node.get(keyword) or ():
            yield from _branch(branch, path)
    if node.get("not") is not None:
        yield from _branch(node["not"], path)


def _branch(branch: Object, path: Path) -> Iterator[tuple[Path, Object]]:
    branch = keywords_in_use(branch)
    yield path, branch
    yield from nested(branch, path)
    for name, child in branch.get("properties", {}).items():
        yield from _branch(child, (*path, name))
    if "items" in branch:
        yield from _branch(branch["items"], (*path, ITEMS))


# The rules for arrays, sets and keyed lists.

_LIST_TYPE = "x-kubernetes-list-type"
_KEYS = "x-kubernetes-list-map-keys"


def list_faults(node: Object) -> Iterator[Finding]:
    list_type = node.get(_LIST_TYPE)
    if node.get("type") == "array" and "items" not in node:
        yield _fault("is an array, so it needs items")
    if node.get("uniqueItems"):
        yield _fault("cannot have uniqueItems", f"use {_LIST_TYPE}: set")
    if _KEYS in node and list_type != "map":
        yield _fault(f"has list keys, so it needs {_LIST_TYPE}: map", check="list keys")
    if list_type is None:
        return
    if node.get("type") != "array":
        yield _fault(f"has {_LIST_TYPE}, so it needs type: array")
        return
    items = node.get("items") or {}
    if list_type in ("set", "map") and items.get("nullable"):
        yield _fault(f"is a {list_type} list, so its items cannot be nullable", check="nullable items")
    if list_type == "set":
        yield from _set_faults(items)
    elif list_type == "map":
        yield from _key_faults(items, node.get(_KEYS, []))
    elif list_type != "atomic":
        yield _fault(f"has the list type {list_type!r}", "use atomic, set or map", "list type")


def _set_faults(items: Object) -> Iterator[Finding]:
    if items.get("type") == "object" and items.get("x-kubernetes-map-type") != "atomic":
        fix = "give them x-kubernetes-map-type: atomic, or key the list"
        yield _fault("is a set, so the objects in it must be atomic", fix, "set of objects")
    if items.get("type") == "array" and items.get(_LIST_TYPE) not in (None, "atomic"):
        yield _fault("is a set, so the lists in it must be atomic", check="set of lists")


def _key_faults(items: Object, keys: list[str]) -> Iterator[Finding]:
    if items.get("type") != "object" or not keys or len(set(keys)) < len(keys):
        yield _fault("is a keyed list, so it needs objects as items, and names each key once", check="list keys")
        return
    fields = items.get("properties") or {}
    for key in keys:
        if key not in fields:
            fix = f"use one of {', '.join(fields)}" if fields else "declare it"
            yield _fault(f"has the list key {key!r}, which is not a field of the items", fix)
        elif fields[key].get("type") in ("object", "array") or fields[key].get("nullable"):
            yield _fault(f"has the list key {key!r}, which must be a string, number or boolean, and not nullable")
        elif key not in (items.get("required") or ()) and fields[key].get("default") is None:
            yield _fault(f"has the list key {key!r}, which must be required or have a default")


# The rules for the entries of x-kubernetes-validations that need no CEL engine.

_TYPES = dict.fromkeys(("rule", "message", "messageExpression", "reason", "fieldPath"), str) | {"optionalOldSelf": bool}
_REASONS = ("FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate")
_LINE_BREAK = re.compile(r"[\r\n]")


def validation_faults(node: Object) -> Iterator[Finding]:
    for entry in node.get("x-kubernetes-validations", ()):
        if not _well_formed(entry):
            fix = f"give it a rule, and no fields but {', '.join(_TYPES)}"
            yield _fault(f"has the validation {shown(entry)}, which is not well formed", fix)
            continue
        for problem in _problems(entry, node):
            yield _fault(f"has the rule {shown(entry['rule'])}, {problem}")


def _well_formed(entry: Any) -> bool:
    if type(entry) is not dict or not entry.get("rule"):
        return False
    return all(key in _TYPES and (value is None or type(value) is _TYPES[key]) for key, value in entry.items())


def _problems(entry: Object, node: Object) -> Iterator[str]:
    for key in ("rule", "message", "messageExpression"):
        if (entry.get(key) or "").isspace():
            yield f"whose {key} is blank"
    message = (entry.get("message") or "").strip()
    if _LINE_BREAK.search(message):
        yield "whose message must be one line"
    if _LINE_BREAK.search(entry["rule"].strip()) and not message:
        yield "which needs a message, since it has several lines"
    if entry.get("reason") not in (None, *_REASONS):
        yield f"whose reason must be one of {', '.join(_REASONS)}"
    path = entry.get("fieldPath")
    if path and (_LINE_BREAK.search(path) or declared_field(node, path) is None):
        yield f"whose fieldPath {path!r} must name a field below it, as in .a.b or .a['x.y/z'], with no list index"


# The rules for one node of a structural schema, wherever it stands.

EMBEDDED = "x-kubernetes-embedded-resource"
_INT_OR_STRING = "x-kubernetes-int-or-string"
_PRESERVE = "x-kubernetes-preserve-unknown-fields"
_MAP_TYPE = "x-kubernetes-map-type"


def node_faults(node: Object) -> Iterator[Finding]:
    """Its keywords must have values of the right types already. The nodes below it are not judged."""
    node = keywords_in_use(node)
    yield from _type_faults(node)
    yield from _object_faults(node)
    yield from list_faults(node)
    yield from branch_faults(node)
    yield from validation_faults(node)
    if node.get(EMBEDDED):
        yield from _embedded_faults(node)


def _type_faults(node: Object) -> Iterator[Finding]:
    if not (node.get("type") or node.get(_INT_OR_STRING) or node.get(_PRESERVE)):
        yield _fault(f"needs a type, or {_PRESERVE}")
    if node.get(_PRESERVE) is False:
        yield _fault(f"cannot have {_PRESERVE}: false", "leave it out")
    for keyword in (_PRESERVE, EMBEDDED):
        if node.get(_INT_OR_STRING) and node.get(keyword):
            yield _fault(f"cannot have both {_INT_OR_STRING} and {keyword}")


def _object_faults(node: Object) -> Iterator[Finding]:
    if "properties" in node and node.get("additionalProperties", True) is not True:
        yield _fault("cannot have both properties and additionalProperties", check="model as map")
    if _MAP_TYPE not in node:
        return
    if node.get("type") != "object":
        yield _fault(f"has {_MAP_TYPE}, so it needs type: object")
    if node[_MAP_TYPE] not in ("atomic", "granular"):
        yield _fault(f"has the map type {node[_MAP_TYPE]!r}", 'use "atomic" or "granular"')


def _embedded_faults(node: Object) -> Iterator[Finding]:
    if node.get("type") != "object":
        yield _fault("is an embedded resource, so it needs type: object")
    if "additionalProperties" in node:
        yield _fault("is an embedded resource, so it cannot have additionalProperties", check="embedded")
    elif "properties" not in node and not node.get(_PRESERVE):
        yield _fault("is an embedded resource with no fields", f"give it properties, or {_PRESERVE}", "embedded")
    yield from envelope_faults(node)


def envelope_faults(resource: Object) -> Iterator[Finding]:
    """For the root and for embedded resources, whose apiVersion, kind and metadata have fixed types."""
    properties = resource.get("properties") or {}
    for name, wanted in (("apiVersion", "string"), ("kind", "string"), ("metadata", "object")):
        if name in properties and properties[name].get("type") != wanted:
            yield _fault(f"is a Kubernetes object, so its {name} needs type: {wanted}")


def default_faults(node: Object) -> Iterator[Finding]:
    """The API server judges a default as it is written: the defaults of its fields are not filled in first."""
    default = node.get("default")
    if default is None:
        return
    schema = Schema.read(node)
    _, unknown = prune(schema, default)
    reasons = [f"{show(path)} is an unknown field" for path in unknown]
    for violation in (*validate(schema, default), *validate_embedded(schema, default)):
        reasons.append(f"{show(violation.path)} {violation.message}".strip())
    if reasons:
        yield _fault(f"is not valid: the default {default!r} breaks the field's own schema: {'; '.join(reasons)}")


# The rules for a whole schema: those for each node, and those that depend on where a node stands.

_NOT_BESIDE_STATUS = (
    *("allOf", "anyOf", "oneOf", "not", "enum", "default", "minProperties", "maxProperties"),
    *("x-kubernetes-map-type", "x-kubernetes-int-or-string", EMBEDDED),
)
"""What the root cannot say when status is a subresource, since status is then validated by itself."""
_ANY_RESOURCE = Schema.read({"type": "object", EMBEDDED: True, "x-kubernetes-preserve-unknown-fields": True})


def structure_faults(root: Object, *, has_status: bool) -> Iterator[tuple[Path, Finding]]:
    """Why the API server would refuse a version's schema. Its keywords must have values of the right types already."""
    for fault in _root_faults(keywords_in_use(root), has_status):
        yield (), fault
    for path, node in nodes_of(root):
        for fault in (*node_faults(node), *default_faults(node)):
            yield path, fault
        if not path or node.get(EMBEDDED):
            for below, fault in _inside_envelope_faults(node, root=not path):
                yield (*path, *below), fault


def nodes_of(node: Object, path: Path = ()) -> Iterator[tuple[Path, Object]]:
    """The node and all below it, without the branches of allOf and the like."""
    yield path, node
    properties = node.get("properties") or {}
    for segment, child in (*properties.items(), (ITEMS, node.get("items")), (VALUES, node.get("additionalProperties"))):
        if type(child) is dict:
            yield from nodes_of(child, (*path, segment))


def _root_faults(root: Object, has_status: bool) -> Iterator[Finding]:
    if root.get("type", "object") != "object" or "nullable" in root or "additionalProperties" in root:
        yield _fault("must have type: object, with neither nullable nor additionalProperties")
    if not root.get(EMBEDDED):
        yield from envelope_faults(root)
        yield from default_faults(root | {EMBEDDED: True})
    for keyword in _NOT_BESIDE_STATUS:
        if has_status and keyword in root:
            yield _fault(f"cannot have {keyword} at its root, since status is a subresource", "move it to spec")
    # The API server asks this of the root's branches only.
    declared = dict(nodes_of(root))
    for path, _ in nested(root):
        if path not in declared:
            yield _fault(f"names {show(path)} only inside allOf, anyOf, oneOf or not", "declare it outside too")
    metadata = keywords_in_use(declared.get(("metadata",), {}))
    other_keywords = metadata.keys() - {"type", "properties", "default", "example", "externalDocs"}
    if other_keywords or metadata.get("properties", {}).keys() - {"name", "generateName"}:
        yield _fault("may restrict only name and generateName in metadata, which cannot have a description either")


def _inside_envelope_faults(resource: Object, *, root: bool) -> Iterator[tuple[Path, Finding]]:
    """The rules for what a schema says inside the apiVersion, kind and metadata of a Kubernetes object."""
    for name, field in (resource.get("properties") or {}).items():
        if name not in ENVELOPE:
            continue
        for path, node in nodes_of(field, (name,)):
            if node.get(EMBEDDED):
                yield path, _fault(f"is in an object's {name}, so it cannot be an embedded resource")
            if node.get("default") is None:
                continue
            if root or VALUES in path:
                yield path, _fault(f"cannot have a default in an object's {name}", "set it in a mutator")
                continue
            example = {"apiVersion": "v1", "kind": "Example"} | _placed(path, node["default"])
            for violation in validate_embedded(_ANY_RESOURCE, example):
                yield path, _fault(f"has a default with which {show(violation.path)} {violation.message}")


def _placed(path: Path, value: Any) -> Any:
    """The smallest object that has the value at the path."""
    for segment in reversed(path):
        value = [value] if segment is ITEMS else {segment: value}
    return value
