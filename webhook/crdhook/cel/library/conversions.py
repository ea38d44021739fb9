"""Conversions from and to text. The engine's own are laxer than Go's, and print times differently."""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from crdhook.cel.errors import EvaluationError
from crdhook.cel.library.go import TYPE_NAMES, shortest
from crdhook.cel.library.network import IpAddress, Network
from crdhook.cel.times import in_cel_range, parse_duration, parse_timestamp
from crdhook.cel.values import duration, timestamp

_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLEANS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)


def _failure(target: str, source: str = "string") -> EvaluationError:
    return EvaluationError(f"type conversion error from '{source}' to '{TYPE_NAMES.get(target, target)}'")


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


def _duration(text: str) -> Any:
    nanoseconds = parse_duration(text)
    if nanoseconds is None:
        raise _failure("duration")
    return duration(nanoseconds)


def _timestamp(text: str) -> Any:
    nanoseconds = parse_timestamp(text)
    if nanoseconds is None:
        raise _failure("timestamp")
    if not in_cel_range(nanoseconds):
        raise EvaluationError("timestamp overflow")
    return timestamp(nanoseconds)


PARSERS: dict[str, Callable[[str], Any]] = {
    "int": _int,
    "uint": _uint,
    "double": _double,
    "bool": _bool,
    "duration": _duration,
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


REPLACED: dict[str, tuple[str, Callable[..., Any]]] = {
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
