"""Pruning and schema validation as the API server does them, CEL rules aside.

Its validator is not quite JSON Schema (nulls, list types, formats, RE2), so this follows it rather than a library.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crdhook.jsondata import MISSING, Object, encode_sorted, same
from crdhook.schema.formats import FORMATS, compile_pattern
from crdhook.schema.paths import Path
from crdhook.schema.structural import Schema

_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_RANGES = {"int32": 2**31, "int64": 2**63}
_SIZES = {str: ("Length", "characters"), list: ("Items", "items"), dict: ("Properties", "entries")}


@dataclass(frozen=True)
class Violation:
    path: Path
    message: str
    reason: str = "FieldValueInvalid"


def prune(schema: Schema, value: Any) -> tuple[Any, list[Path]]:
    """The value without its unknown fields and the nulls that stand for absent, and the unknown fields' paths.

    A null that has a default stays for `Schema.defaulted` to replace. The result may share parts with the input.
    """
    unknown: list[Path] = []
    return _prune(schema, value, (), unknown), unknown


def _prune(schema: Schema, value: Any, path: Path, unknown: list[Path]) -> Any:
    if type(value) is list and schema.items:
        return [_prune(schema.items, item, (*path, index), unknown) for index, item in enumerate(value)]
    if type(value) is not dict or not schema.admits(value):
        return value
    kept = {}
    for key, child in value.items():
        known = schema.child(key)
        if known is None:
            unknown.append((*path, key))
        elif child is not None or known.nullable or known.default is not MISSING:
            kept[key] = _prune(known, child, (*path, key), unknown)
    return kept


def validate(schema: Schema, value: Any) -> list[Violation]:
    """What the API server would say of a value that is pruned and defaulted already."""
    return list(_check(schema.openapi, value, ()))


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=not str(value).isprintable())
    return text if len(text) <= 80 else f"{text[:77]}..."


def _type_of(value: Any) -> str:
    if type(value) is float and value.is_integer() and -(2**63) <= value < 2**63:
        return "integer"
    if type(value) is int and not -(2**63) <= value < 2**63:
        return "number"
    return _TYPE_NAMES.get(type(value), "null")


def _check(node: Object, value: Any, path: Path) -> Iterator[Violation]:
    actual = _type_of(value)
    wanted = ["integer", "string"] if node.get("x-kubernetes-int-or-string") else [node.get("type") or actual]
    if not (
        actual in wanted or (actual, wanted) == ("integer", ["number"]) or (value is None and node.get("nullable"))
    ):
        found = f"{actual} {_shown(value)}" if actual not in ("null", "object", "array") else actual
        yield Violation(path, f"must be of type {' or '.join(wanted)}, not {found}", "FieldValueTypeInvalid")
        return
    if node.get("enum") and (value is None or not any(same(value, option) for option in node["enum"])):
        options = ", ".join(map(_shown, node["enum"]))
        yield Violation(path, f"must be one of {options}, not {_shown(value)}", "FieldValueNotSupported")
    if value is None:
        return
    if type(value) in _SIZES:
        yield from _size(node, value, path)
    if actual in ("integer", "number"):
        yield from (Violation(path, f"must be {rule}, not {_shown(value)}") for rule in _number(node, value))
    elif actual == "string":
        yield from _string(node, value, path)
    elif actual == "array":
        yield from _array(node, value, path)
    elif actual == "object":
        yield from _object(node, value, path)
    yield from _branches(node, value, path)


def _size(node: Object, value: Any, path: Path) -> Iterator[Violation]:
    suffix, unit = _SIZES[type(value)]
    if len(value) < (least := node.get(f"min{suffix}", 0)):
        yield Violation(path, f"must have {least} or more {unit}, not {len(value)}")
    if len(value) > (most := node.get(f"max{suffix}", len(value))):
        reason = "FieldValueTooLong" if type(value) is str else "FieldValueTooMany"
        yield Violation(path, f"must have {most} or fewer {unit}, not {len(value)}", reason)


def _number(node: Object, value: float) -> Iterator[str]:
    if (least := node.get("minimum")) is not None:
        exclusive = node.get("exclusiveMinimum")
        if value < least or (exclusive and value == least):
            yield f"{'greater than' if exclusive else 'at least'} {least}"
    if (most := node.get("maximum")) is not None:
        exclusive = node.get("exclusiveMaximum")
        if value > most or (exclusive and value == most):
            yield f"{'less than' if exclusive else 'at most'} {most}"
    if (factor := node.get("multipleOf")) and value % factor:
        yield f"a multiple of {factor}"
    if (limit := _RANGES.get(node.get("format", ""))) and not -limit <= value < limit:
        yield f"within the range of {node['format']}"


def _string(node: Object, value: str, path: Path) -> Iterator[Violation]:
    if "pattern" in node and not compile_pattern(node["pattern"])(value):
        yield Violation(path, f"must match {node['pattern']}, and {_shown(value)} does not")
    if (conforms := FORMATS.get(node.get("format", ""))) and not conforms(value):
        yield Violation(path, f"must have the format {node['format']}, not {_shown(value)}", "FieldValueTypeInvalid")


def _array(node: Object, value: list[Any], path: Path) -> Iterator[Violation]:
    for index, item in enumerate(value):
        yield from _check(node.get("items") or {}, item, (*path, index))
    kind = node.get("x-kubernetes-list-type")
    if kind not in ("set", "map"):
        return
    seen = set()
    for index, item in enumerate(value):
        if kind == "map":
            if type(item) is not dict:
                continue
            item = {key: item[key] for key in node.get("x-kubernetes-list-map-keys", ()) if key in item}
        if (identity := encode_sorted(item)) in seen:
            yield Violation((*path, index), f"is a duplicate of an earlier item: {_shown(item)}", "FieldValueDuplicate")
        seen.add(identity)


def _object(node: Object, value: Object, path: Path) -> Iterator[Violation]:
    for name in node.get("required") or ():
        if name not in value:
            yield Violation((*path, name), "is required", "FieldValueRequired")
    properties, others = node.get("properties") or {}, node.get("additionalProperties")
    for key, child in value.items():
        if isinstance(known := properties.get(key, others), dict):
            yield from _check(known, child, (*path, key))


def _branches(node: Object, value: Any, path: Path) -> Iterator[Violation]:
    for branch in node.get("allOf") or ():
        yield from _check(branch, value, path)
    for keyword in ("anyOf", "oneOf"):
        if node.get(keyword):
            faults = [next(_check(branch, value, path), None) for branch in node[keyword]]
            passed = faults.count(None)
            if passed == 0 or (passed > 1 and keyword == "oneOf"):
                how_many = "exactly" if keyword == "oneOf" else "at least"
                yield Violation(path, f"must match {how_many} one alternative of its {keyword}, and matches {passed}")
    if node.get("not") is not None and not next(_check(node["not"], value, path), None):
        yield Violation(path, f"must not match {_shown(node['not'])}")
