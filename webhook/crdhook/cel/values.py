"""Values on their way into the engine, and back out of it into the library.

The engine takes scalars, lists, dicts and protobuf messages. What else Kubernetes has travels as a dict with a key
that no field has: a quantity, a URL and the like, and a value that does not fit its schema.
"""

import binascii
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from google.protobuf import duration_pb2, timestamp_pb2, wrappers_pb2

from crdhook.cel.shapes import EvaluationError, NotEvaluated, Shape
from crdhook.errors import Unconvertible
from crdhook.jsontree.values import encode_sorted
from crdhook.schema.amounts import SECOND, loose_nanoseconds

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RFC_3339 = re.compile(r"(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(?:Z|([-+])(\d\d):(\d\d))", re.ASCII)


def parse_timestamp(text: str) -> int | None:
    """`2024-01-02T03:04:05Z`, as Go reads it."""
    found = _RFC_3339.fullmatch(text)
    if found is None:
        return None
    year, month, day, hour, minute, second = map(int, found.groups()[:6])
    fraction, sign, hours, minutes = found.groups("0")[6:]
    if int(hours) > 24 or int(minutes) > 60:
        return None
    try:
        moment = datetime(year or 400, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    seconds = (moment - EPOCH) // timedelta(seconds=1)
    if year == 0:  # Python has no such year, but the calendar repeats
        seconds -= 146097 * 86400
    offset = int(hours) * 3600 + int(minutes) * 60
    seconds += offset if sign == "-" else -offset
    return seconds * SECOND + int(fraction[:9].ljust(9, "0"))


def in_cel_range(nanoseconds: int) -> bool:
    """Whether a timestamp is from the years 1 to 9999."""
    return -62135596800 <= nanoseconds // SECOND <= 253402300799


def timestamp_field(text: str, format_name: str) -> int:
    """A field with `format: date` or `format: date-time`."""
    if format_name == "date":
        found = parse_timestamp(f"{text}T00:00:00Z")
    else:
        found = parse_timestamp(text or "1970-01-01T00:00:00Z")
        found = parse_timestamp(f"{text}Z") if found is None else found
    if found is None:
        raise EvaluationError(f"{text!r} is no {format_name} that a rule can read")
    if not in_cel_range(found):
        raise NotEvaluated("the CEL engine takes no time outside the years 1 to 9999")
    return found


# From JSON, and between the engine and the library.

NULL_FIELD = "\x01null:"
"""Goes before the name of a field that is null: `has()` must not find it, but equality counts it."""

_OPAQUE = "\x01opaque"
_INVALID = "\x01invalid"
_TYPE_NAMES = {bool: "bool", int: "int", float: "double", str: "string", bytearray: "bytes", list: "list", dict: "map"}
_TYPE_NAMES |= {datetime: "timestamp", timedelta: "duration", type(None): "null_type"}

Converted = dict[tuple[int, Shape], tuple[Any, bool]]
"""What was converted for one object so far, by identity, and whether it was all valid. Rules at each level share it."""


@dataclass(frozen=True)
class LibraryValue:
    """A value of one of Kubernetes' own types. Its fields are scalars."""

    type_name: ClassVar[str]
    classes: ClassVar[dict[str, type["LibraryValue"]]] = {}

    def __init_subclass__(cls) -> None:
        LibraryValue.classes[cls.type_name] = cls

    def equals(self, other: Any) -> bool:
        return bool(self == other)


def for_engine(value: Any) -> Any:
    """What a library function returned, in a form that the engine takes whole."""
    if type(value) is str:
        return _string(value)
    if type(value) is list:
        return [for_engine(item) for item in value]
    if type(value) is dict:
        return {_key(key): for_engine(item) for key, item in value.items()}
    if type(value) is datetime:
        return timestamp(_nanoseconds(value - EPOCH))
    if type(value) is timedelta:
        return duration(_nanoseconds(value))
    if type(value) is int and value >= 2**63:
        return unsigned(value)
    if isinstance(value, LibraryValue):
        return {_OPAQUE: [value.type_name, *map(for_engine, vars(value).values())]}
    return value


def from_engine(value: Any) -> Any:
    """A value that the engine passed out. One that does not fit its schema raises its error now that it is used."""
    if type(value) is dict and _OPAQUE in value:
        name, *fields = value[_OPAQUE]
        return LibraryValue.classes[name](*fields)
    if type(value) is dict and _INVALID in value:
        raise EvaluationError(value[_INVALID])
    return value


def type_name(value: Any) -> str:
    """The CEL type of what `from_engine` gave. A uint cannot be told from an int."""
    return value.type_name if isinstance(value, LibraryValue) else _TYPE_NAMES.get(type(value), "type")


def unsigned(value: int) -> Any:
    return wrappers_pb2.UInt64Value(value=value)


def timestamp(nanoseconds: int) -> Any:
    seconds, nanos = divmod(nanoseconds, 10**9)
    return timestamp_pb2.Timestamp(seconds=seconds, nanos=nanos)


def duration(nanoseconds: int) -> Any:
    message = duration_pb2.Duration()
    message.FromNanoseconds(nanoseconds)
    return message


def _nanoseconds(span: timedelta) -> int:
    return span // timedelta(microseconds=1) * 1000


def _string(text: str) -> Any:
    """The engine cuts a Python string at a NUL, and cannot take half of a surrogate pair, which Go replaces."""
    if not text.isascii():
        text = re.sub("[\ud800-\udfff]", "\ufffd", text)
    return wrappers_pb2.StringValue(value=text) if "\0" in text else text


def _key(key: Any) -> Any:
    if type(key) is not str:
        return key
    if "\0" in key:
        raise NotEvaluated("a key holds a NUL, which the CEL engine cannot take")
    return _string(key)


def convert(shape: Shape, value: Any, converted: Converted) -> tuple[Any, bool]:
    """A JSON value as rules see it, and whether all of it fits its schema."""
    try:
        if value is None and not shape.openapi.get("nullable"):
            raise EvaluationError("invalid data, got null")
        if value is None:
            return None, True
        if shape.kind not in ("object", "map", "list"):
            return _scalar(shape, value), True
        if (id(value), shape) not in converted:
            converted[id(value), shape] = _collection(shape, value, converted)
        return converted[id(value), shape]
    except Unconvertible as error:
        return {_INVALID: _string(str(error))}, False


def _collection(shape: Shape, value: Any, converted: Converted) -> tuple[Any, bool]:
    if shape.kind == "list" and shape.element:
        if type(value) is not list:
            raise EvaluationError("invalid data, expected a list")
        items = [convert(shape.element, item, converted) for item in value]
        return [item for item, _ in items], all(valid for _, valid in items)
    if type(value) is not dict:
        raise EvaluationError("invalid data, expected an object")
    entries: dict[Any, Any] = {}
    all_valid = True
    for key, child in value.items():
        if key.startswith("\x01"):
            raise NotEvaluated("a key starts with a control character")
        known = shape.element or shape.fields.get(key)
        if known is None:
            entries[_key(key)] = _unreadable(child)
        elif child is None and shape.kind == "object":
            entries[NULL_FIELD + _key(key)] = True
        else:
            entries[_key(key)], valid = convert(known, child, converted)
            all_valid &= valid
    return entries, all_valid


def _unreadable(value: Any) -> str:
    """No rule can look inside a value without a type, but equality compares it."""
    return encode_sorted(_whole_numbers(value)).decode()


def _whole_numbers(value: Any) -> Any:
    """1.0 is 1 by the time that the API server has it."""
    if type(value) is dict:
        return {key: _whole_numbers(child) for key, child in value.items()}
    if type(value) is list:
        return [_whole_numbers(item) for item in value]
    return int(value) if type(value) is float and value.is_integer() else value


def _scalar(shape: Shape, value: Any) -> Any:
    kind = shape.kind
    if kind == "untyped":
        return _unreadable(value)
    if type(value) is str and kind in ("string", "dyn"):
        return _string(value)
    if type(value) is str and kind == "bytes":
        return _bytes(value)
    if type(value) is str and kind == "duration":
        return duration(loose_nanoseconds(value))
    if type(value) is str and kind == "timestamp":
        return timestamp(timestamp_field(value, shape.openapi["format"]))
    if type(value) is bool and kind == "bool":
        return value
    if type(value) in (int, float) and kind == "double":
        return float(value)
    if type(value) in (int, float) and kind in ("int", "dyn") and -(2**63) <= value < 2**63 and value == int(value):
        return int(value)
    raise EvaluationError(f"invalid data, expected {'an int or a string' if kind == 'dyn' else kind}")


def _bytes(text: str) -> bytearray:
    """The schema's `byte` format wants the standard alphabet, but the API server decodes the URL-safe one."""
    with suppress(ValueError):
        if re.fullmatch("[-_=a-zA-Z0-9]*", text):
            return bytearray(binascii.a2b_base64(text.replace("-", "+").replace("_", "/"), strict_mode=True))
    raise EvaluationError(f"{text!r} is not base64 in the URL-safe alphabet, which is how rules read it")
