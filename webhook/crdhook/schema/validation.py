"""Pruning and schema validation as the API server does them. CEL rules are in `cel`.

Its validator is not quite JSON Schema (nulls, list types, formats, RE2), so this follows it rather than a library.
"""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, encode_sorted, same
from crdhook.problems import Cause
from crdhook.schema.formats import compile_pattern, has_format
from crdhook.schema.structural import Schema

# Numbers as the API server judges them.
#
# It holds a value as an int64 or a float64, and every bound as a float64. To compare a whole number, it first turns the
# bound into an int64, which drops a fraction and can overflow.

INT32 = range(-(2**31), 2**31)
INT64 = range(-(2**63), 2**63)
FLOAT32_LIMIT = 2.0**128 - 2.0**103
"""From here on, a number rounds to an infinite float32."""


def is_whole(number: float) -> bool:
    """Whether an int64 holds the number."""
    return INT64.start <= number < INT64.stop and number == int(number)


def unmet_limits(node: Object, value: float) -> Iterator[str]:
    """What the value must be and is not, such as `at least 1`."""
    if node.get("minimum") is not None:
        yield from _minimum(node, value)
    if node.get("maximum") is not None:
        yield from _maximum(node, value)
    if node.get("multipleOf") is not None:
        yield from _multiple(node["multipleOf"], value)
    # The API server enforces these two from 1.36. Before it, Go clients fail to decode the object.
    if node.get("format") == "int32" and node.get("type") == "integer" and int(value) not in INT32:
        yield "within the range of int32"
    if node.get("format") == "float" and node.get("type") == "number" and abs(value) >= FLOAT32_LIMIT:
        yield "within the range of float32"


def _as_compared(bound: float, value: float) -> float:
    if not is_whole(value):
        return bound
    truncated = int(float(bound))
    return truncated if truncated in INT64 else INT64.start  # what an overflow gives on amd64


def _minimum(node: Object, value: float) -> Iterator[str]:
    bound = _as_compared(node["minimum"], value)
    if node.get("exclusiveMinimum") and value <= bound:
        yield f"greater than {bound}"
    elif value < bound:
        yield f"at least {bound}"


def _maximum(node: Object, value: float) -> Iterator[str]:
    bound = _as_compared(node["maximum"], value)
    if bound < 0 < node["maximum"] and value > bound:
        yield f"at most {bound}, which is how the API server reads the maximum {node['maximum']}"
    elif node.get("exclusiveMaximum") and value >= bound:
        yield f"less than {bound}"
    elif value > bound:
        yield f"at most {bound}"


def _multiple(declared: float, value: float) -> Iterator[str]:
    factor = _as_compared(declared, value)
    if declared <= 0:
        yield f"absent, since the API server refuses every number where multipleOf is {declared}"
    elif factor <= 0:
        yield f"a fraction, since the API server refuses whole numbers where multipleOf is {declared}"
    elif not _divides(factor, value):
        yield f"a multiple of {factor}"


def _divides(factor: float, value: float) -> bool:
    if is_whole(value):
        return value % factor == 0
    quotient = value / factor
    return abs(quotient) < 2**53 and math.isclose(quotient, round(quotient), rel_tol=1e-9)


def set_member(value: Any) -> object:
    """A key that is equal for two items of a set exactly where the API server finds them duplicates.

    It compares scalars with their Go types, so 1 and 1.0 differ. It compares objects and lists by their JSON, in which
    both are spelt 1. kubectl sends 1.0 as 1 in any case.
    """
    if type(value) in (dict, list):
        return encode_sorted(_reencoded(value))
    if type(value) is int and value not in INT64:
        return float, float(value)
    return type(value), value


def _reencoded(value: Any) -> Any:
    if type(value) is dict:
        return {key: _reencoded(child) for key, child in value.items()}
    if type(value) is list:
        return [_reencoded(item) for item in value]
    if type(value) in (int, float):
        return int(value) if is_whole(value) else float(value)
    return value


# Whole values.

_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_SIZES: dict[type, tuple[str, str]] = {
    str: ("Length", "characters"),
    list: ("Items", "items"),
    dict: ("Properties", "entries"),
}
_SCALARS_ONLY = Schema(nullable=True)
"""What is kept under `additionalProperties: true`, and of a wrongly typed value: anything but the fields inside."""


def prune(schema: Schema, value: Any) -> tuple[Any, list[Path]]:
    """The value without its unknown fields and the nulls that stand for absent, and the unknown fields' paths.

    A null that has a default stays for `Schema.defaulted` to replace. The result may share parts with the input.
    """
    unknown: list[Path] = []
    return _prune(schema, value, (), unknown), unknown


def _prune(schema: Schema, value: Any, path: Path, unknown: list[Path]) -> Any:
    if type(value) in (dict, list) and not schema.admits(value):
        schema = _SCALARS_ONLY
    if type(value) is list and (schema.items or schema is _SCALARS_ONLY):
        return [_prune(schema.items or schema, item, (*path, index), unknown) for index, item in enumerate(value)]
    if type(value) is not dict:
        return value
    kept = {}
    for key, child in value.items():
        known = schema.child(key)
        if schema.openapi.get("additionalProperties") is True and not schema.preserve and key not in schema.properties:
            known = _SCALARS_ONLY
        if known is None:
            unknown.append((*path, key))
        elif child is not None or known.nullable or known.default is not MISSING:
            kept[key] = _prune(known, child, (*path, key), unknown)
    return kept


def validate(schema: Schema, value: Any, old: Any = MISSING) -> list[Cause]:
    """What the API server would say of a value that is pruned and defaulted already.

    Given the `old` value of an update, what did not change is not held against it.
    """
    found = list(_check(schema.openapi, value, (), old))
    if old is not MISSING and next(_duplicates(schema, old, ()), None):
        return found  # one old duplicate anywhere excuses them all
    return [*found, *_duplicates(schema, value, ())]


def shown(value: Any) -> str:
    """A value for a message: short, on one line, and without control characters."""
    text = json.dumps(value, ensure_ascii=False)
    text = text if text.isprintable() else json.dumps(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _type_of(value: Any) -> str:
    if type(value) is float and value.is_integer() and -(2**63) <= value < 2**63:
        return "integer"
    if type(value) is int and not -(2**63) <= value < 2**63:
        return "number"
    return _TYPE_NAMES.get(type(value), "null")


def _check(node: Object, value: Any, path: Path, old: Any = MISSING) -> Iterator[Cause]:
    if old is not MISSING and same(value, old):
        return
    actual = _type_of(value)
    wanted = ["integer", "string"] if node.get("x-kubernetes-int-or-string") else [node.get("type") or actual]
    if not (
        actual in wanted or (actual, wanted) == ("integer", ["number"]) or (value is None and node.get("nullable"))
    ):
        found = f"{actual} {shown(value)}" if actual not in ("null", "object", "array") else actual
        yield Cause(path, f"must be of type {' or '.join(wanted)}, not {found}", "FieldValueTypeInvalid")
        return
    if node.get("enum") and (value is None or not any(same(value, option) for option in node["enum"])):
        options = ", ".join(map(shown, node["enum"]))
        yield Cause(path, f"must be one of {options}, not {shown(value)}", "FieldValueNotSupported")
    if value is None:
        return
    if type(value) in _SIZES:
        yield from _size(node, value, path)
    if actual in ("integer", "number"):
        yield from (Cause(path, f"must be {rule}, not {shown(value)}") for rule in unmet_limits(node, value))
    elif actual == "string":
        yield from _string(node, value, path)
    elif actual == "array":
        yield from _array(node, value, path, old)
    elif actual == "object":
        yield from _object(node, value, path, old)
    yield from _branches(node, value, path)


def _size(node: Object, value: Any, path: Path) -> Iterator[Cause]:
    suffix, unit = _SIZES[type(value)]
    if len(value) < (least := node.get(f"min{suffix}") or 0):
        yield Cause(path, f"must have {least} or more {unit}, not {len(value)}")
    if (most := node.get(f"max{suffix}")) is not None and len(value) > most:
        reason = "FieldValueTooLong" if type(value) is str else "FieldValueTooMany"
        yield Cause(path, f"must have {most} or fewer {unit}, not {len(value)}", reason)


def _string(node: Object, value: str, path: Path) -> Iterator[Cause]:
    if node.get("pattern") and not compile_pattern(node["pattern"])(value):
        yield Cause(path, f"must match {node['pattern']}, and {shown(value)} does not")
    if node.get("format") and not has_format(value, node["format"]):
        yield Cause(path, f"must have the format {node['format']}, not {shown(value)}", "FieldValueTypeInvalid")


def _identity(keys: Sequence[str], item: Any) -> Any:
    return {key: item[key] for key in keys if key in item} if keys and type(item) is dict else item


def _array(node: Object, value: list[Any], path: Path, old: Any) -> Iterator[Cause]:
    keys = node.get("x-kubernetes-list-map-keys") or ()
    before = {encode_sorted(_identity(keys, item)): item for item in old} if keys and type(old) is list else {}
    for index, item in enumerate(value):
        was = before.get(encode_sorted(_identity(keys, item)), MISSING) if before else MISSING
        yield from _check(node.get("items") or {}, item, (*path, index), was)


def _object(node: Object, value: Object, path: Path, old: Any) -> Iterator[Cause]:
    for name in node.get("required") or ():
        if name not in value:
            yield Cause((*path, name), "is required", "FieldValueRequired")
    properties, others = node.get("properties") or {}, node.get("additionalProperties")
    for key, child in value.items():
        if isinstance(known := properties.get(key, others), dict):
            yield from _check(known, child, (*path, key), get(old, (key,)))
        elif known is False:
            yield Cause((*path, key), "is not allowed", "FieldValueForbidden")


def _duplicates(schema: Schema, value: Any, path: Path) -> Iterator[Cause]:
    for at, node, items in walk(schema, value, path):
        if type(items) is list and node.openapi.get("x-kubernetes-list-type") in ("set", "map"):
            seen: Counter[object] = Counter()
            for index, item in enumerate(items):
                identity = _identity(node.keys, item)
                key = set_member(get(item, node.keys) if len(node.keys) == 1 else identity)
                seen[key] += 1
                if seen[key] == 2:  # the API server names a value once, however often it repeats
                    yield Cause((*at, index), f"repeats an earlier item: {shown(identity)}", "FieldValueDuplicate")


def walk(schema: Schema, value: Any, path: Path = ()) -> Iterator[tuple[Path, Schema, Any]]:
    """The value and everything in it that the schema describes."""
    yield path, schema, value
    if type(value) in (dict, list) and (schema.properties or schema.values or schema.items):
        for key, child in value.items() if type(value) is dict else enumerate(value):
            if known := schema.child(key):
                yield from walk(known, child, (*path, key))


def _branches(node: Object, value: Any, path: Path) -> Iterator[Cause]:
    for branch in node.get("allOf") or ():
        yield from _check(branch, value, path)
    for keyword in ("anyOf", "oneOf"):
        if node.get(keyword):
            faults = [tuple(_check(branch, value, path)) for branch in node[keyword]]
            passed = faults.count(())
            if passed == 0 or (passed > 1 and keyword == "oneOf"):
                how_many = "exactly" if keyword == "oneOf" else "at least"
                message = f"must match {how_many} one alternative of its {keyword}, and matches {passed}"
                yield Cause(path, message, causes=min(faults, key=len))
    if node.get("not") is not None and not next(_check(node["not"], value, path), None):
        yield Cause(path, f"must not match {shown(node['not'])}")
