"""Conversions from and to text. The engine's own are laxer than Go's, and print times differently."""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from crdhook.cel.library.network import IpAddress, Network
from crdhook.cel.library.strings import quote, shortest
from crdhook.cel.shapes import EvaluationError, NotEvaluated
from crdhook.cel.values import (
    duration,
    from_engine,
    in_cel_range,
    parse_timestamp,
    timestamp,
    type_name,
)
from crdhook.schema.amounts import nanoseconds

_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLEANS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)


def _failure(target: str, source: str = "string") -> EvaluationError:
    return EvaluationError(f"type conversion error from '{source}' to '{target}'")


def _int(text: str) -> int:
    found = re.fullmatch("([-+]?)0*([0-9]{1,19})", text)
    if not found or not -(2**63) <= int(found[1] + found[2]) < 2**63:
        raise _failure("int")
    return int(found[1] + found[2])


def _uint(text: str) -> int:
    found = re.fullmatch("0*([0-9]{1,20})", text)
    if not found or int(found[1]) >= 2**64:
        raise _failure("uint")
    return int(found[1])


def _double(text: str) -> float:
    if re.fullmatch("(?i)[-+]?inf(inity)?|nan", text):
        return float(text)
    if re.fullmatch(r"(?i)[-+]?0x([0-9a-f]+(\.[0-9a-f]*)?|\.[0-9a-f]+)p[-+]?[0-9]{1,3}", text):
        return float.fromhex(text)
    digits = "[0-9]+(_[0-9]+)*"
    decimal = rf"[-+]?({digits}(\.({digits})?)?|\.{digits})([eE][-+]?{digits})?"
    if re.fullmatch(decimal, text) and math.isfinite(float(text)):
        return float(text)
    raise _failure("double")


def _bool(text: str) -> bool:
    if text not in _BOOLEANS:
        raise _failure("bool")
    return _BOOLEANS[text]


def _timestamp(text: str) -> Any:
    moment = parse_timestamp(text)
    if moment is None or not in_cel_range(moment):
        raise _failure("timestamp")
    return timestamp(moment)


PARSERS: dict[str, Callable[[str], Any]] = {
    "int": _int,
    "uint": _uint,
    "double": _double,
    "bool": _bool,
    "duration": lambda text: duration(nanoseconds(text)),
    "timestamp": _timestamp,
}


def parse_if_text(function: str, value: Any) -> Any:
    """The engine converts whatever this returns, so anything but text is left to it."""
    if type(value) is int and function in ("bool", "duration"):
        raise _failure(function, "int")
    return PARSERS[function](value) if type(value) is str else value


def timestamp_text(moment: datetime) -> str:
    whole, fraction = moment.replace(tzinfo=None).isoformat(timespec="microseconds").split(".")
    return whole + f".{fraction}".rstrip(".0") + "Z"


def duration_text(span: timedelta) -> str:
    return f"{Decimal(repr(span.total_seconds())).normalize():f}s"


REPLACED_CONVERSIONS: dict[str, tuple[str, Callable[..., Any]]] = {
    "double_to_string": ("string(double) -> string", shortest),
    "timestamp_to_string": ("string(timestamp) -> string", timestamp_text),
    "duration_to_string": ("string(duration) -> string", duration_text),
    "duration_to_int64": ("int(duration) -> int", lambda span: span // timedelta(microseconds=1) * 1000),
    "duration_to_milliseconds": (
        "duration.getMilliseconds() -> int",
        lambda span: int(span / timedelta(milliseconds=1)),
    ),
    "string(net.IP)": ("string(net.IP) -> string", IpAddress.__str__),
    "string(net.CIDR)": ("string(net.CIDR) -> string", Network.__str__),
}


# `'%s has %d'.format([name, count])`, in the early form that Kubernetes keeps: 1234.5 is `1,234.500000`.

_CLAUSE = re.compile(r"%%|%(?:\.([0-9]*))?(.?)", re.DOTALL)
_INTEGERS = ("int", "uint")
PRINTABLE = (
    *_INTEGERS,
    "string",
    "bool",
    "bytes",
    "double",
    "map",
    "list",
    "type",
    "duration",
    "timestamp",
    "null_type",
)
_VERBS = {
    "s": PRINTABLE,
    **dict.fromkeys("do", _INTEGERS),
    **dict.fromkeys("fe", ("double", "string")),
    **dict.fromkeys("xX", (*_INTEGERS, "string", "bytes")),
    "b": (*_INTEGERS, "bool"),
}
"""The types that each verb takes."""
_SUPERSCRIPTS = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")


def check_clauses(template: str, types: list[str]) -> None:
    """What the API server checks when it compiles a literal template with a literal list."""
    clauses = [found for found in _CLAUSE.finditer(template) if found[0] != "%%"]
    for index, clause in enumerate(clauses):
        _check_clause(clause, index, types)
    if len(types) > len(clauses):
        raise EvaluationError(f"the template takes {len(clauses)} arguments, not {len(types)}")


def _check_clause(clause: re.Match[str], index: int, types: list[str]) -> None:
    if index >= len(types):
        raise EvaluationError(f"the template takes more than {len(types)} arguments")
    if clause[1] == "" or clause[2] not in _VERBS:
        raise EvaluationError(f"{clause[0]} is no formatting clause")
    if types[index] not in (*_VERBS[clause[2]], "dyn"):
        raise _wrong_type(clause[2], types[index])


def _wrong_type(verb: str, name: str) -> EvaluationError:
    return EvaluationError(f"%{verb} cannot format a value of type {name}")


def _format(template: str, passed: list[Any]) -> str:
    arguments = [from_engine(argument) for argument in passed]
    types = [type_name(argument) for argument in arguments]
    indexes = iter(range(len(template)))

    def fill(clause: re.Match[str]) -> str:
        if clause[0] == "%%":
            return "%"
        index = next(indexes)
        _check_clause(clause, index, types)
        return _clause(clause[2], int(clause[1] or 6), arguments[index])

    return _CLAUSE.sub(fill, template)


def _clause(verb: str, precision: int, value: Any) -> str:
    if verb == "s":
        return _text(value)
    if verb in "fe":
        return _real(verb, precision, value)
    if type(value) in (str, bytearray):
        digits = bytes(value.encode() if type(value) is str else value).hex()
        return digits.upper() if verb == "X" else digits
    return format(int(value), verb)


def _real(verb: str, precision: int, value: float | str) -> str:
    if isinstance(value, str) and value not in ("NaN", "Infinity", "-Infinity"):
        raise _wrong_type(verb, "string")
    if precision > 100:
        raise NotEvaluated("it formats a number to more than 100 places")
    number = float(value)
    if not math.isfinite(number):
        return {"inf": "∞", "-inf": "-∞"}.get(str(number), "NaN")
    if verb == "f":
        return f"{number:,.{precision}f}"
    digits, exponent = f"{number:e}".split("e")  # here Go takes the precision for a width
    power = exponent.removeprefix("+").translate(_SUPERSCRIPTS)
    return f"{digits}\N{MULTIPLICATION SIGN}10{power}".rjust(precision)


def _text(value: Any) -> str:
    kind = type_name(value)
    if kind == "list":
        return f"[{', '.join(map(_literal, value))}]"
    if kind == "map":
        entries = sorted((_literal(key), _literal(item)) for key, item in value.items())
        return "{" + ", ".join(f"{key}:{item}" for key, item in entries) + "}"
    if kind not in _PRINTERS:
        raise _wrong_type("s", kind)
    return _PRINTERS[kind](value)


def _literal(passed: Any) -> str:
    """A value inside a list or a map, much as a rule would write it."""
    value = from_engine(passed)
    kind = type_name(value)
    if kind == "double":
        return f"{value:f}" if math.isfinite(value) else quote(shortest(value))
    if kind in ("timestamp", "duration"):
        return f"{kind}({quote(_text(value))})"
    if kind == "bytes":
        return f"b{quote(_text(value))}"
    return quote(value) if kind == "string" else _text(value)


_PRINTERS: dict[str, Callable[[Any], str]] = {
    "string": str,
    "int": str,
    "double": shortest,
    "bool": lambda value: str(value).lower(),
    "bytes": lambda value: value.decode(errors="replace"),
    "null_type": lambda value: "null",
    "timestamp": timestamp_text,
    "duration": duration_text,
    "type": lambda value: value.name().lower().partition("<")[0],
}

FORMATTING_FUNCTIONS: dict[str, Callable[..., Any]] = {"string.format(list<dyn>) -> string": _format}
