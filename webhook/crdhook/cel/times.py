"""Go's durations and timestamps, read into nanoseconds."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from crdhook.cel.errors import EvaluationError, NotEvaluated

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_SECOND = 10**9
_UNITS = {
    "ns": 1,
    "us": 1000,
    "µs": 1000,
    "μs": 1000,
    "ms": 10**6,
    "s": _SECOND,
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
}
_LOOSE_UNITS = {
    "ns|nano.*": 1,
    "us|µs|micro.*": 1000,
    "ms|milli.*": 10**6,
    "s|sec.*": _SECOND,
    "m|min.*": 60 * _SECOND,
    "h|hr|hour.*": 3600 * _SECOND,
    "d|day.*": 86400 * _SECOND,
    "w|wk|week.*": 7 * 86400 * _SECOND,
}
_PART = rf"([0-9]{{1,99}}(?:\.[0-9]{{0,99}})?|\.[0-9]{{1,99}})({'|'.join(_UNITS)})"
_RFC_3339 = re.compile(r"(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(?:Z|([-+])(\d\d):(\d\d))", re.ASCII)


def parse_duration(text: str) -> int | None:
    """`1h30m`, as Go reads it."""
    if not re.fullmatch(rf"[-+]?(0|({_PART})+)", text):
        return None
    total = sum(int(Fraction(number) * _UNITS[unit]) for number, unit in re.findall(_PART, text))
    total = -total if text.startswith("-") else total
    return total if -(2**63) <= total < 2**63 else None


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
    return seconds * _SECOND + int(fraction[:9].ljust(9, "0"))


def in_cel_range(nanoseconds: int) -> bool:
    """Whether a timestamp is from the years 1 to 9999."""
    return -62135596800 <= nanoseconds // _SECOND <= 253402300799


def duration_field(text: str) -> int:
    """A field with `format: duration`, which may also say `3 days`."""
    exact = parse_duration(text)
    if exact is not None:
        return exact
    parts: list[int] = []
    for number, word in re.findall(r"(?<![0-9])([0-9]+)[\t\n\f\r ]*([A-Za-zµ]+)", text):
        if len(number.lstrip("0")) > 19 or int(number[-19:]) >= 2**63:
            raise EvaluationError(f'Invalid duration {text}: strconv.Atoi: parsing "{number}": value out of range')
        parts += (int(number[-19:]) * size for unit, size in _LOOSE_UNITS.items() if re.fullmatch(unit, word.lower()))
    if not parts:
        raise EvaluationError(f"Invalid duration {text}: unable to parse {text} as duration")
    return (sum(parts) + 2**63) % 2**64 - 2**63  # Go's integers wrap around


def timestamp_field(text: str, format_name: str) -> int:
    """A field with `format: date` or `format: date-time`."""
    if format_name == "date":
        found = parse_timestamp(f"{text}T00:00:00Z")
    else:
        found = parse_timestamp(text or "1970-01-01T00:00:00Z")
        found = parse_timestamp(f"{text}Z") if found is None else found
    if found is None:
        raise EvaluationError(f"Invalid {format_name} formatted string {text}: {_why_no_time(text, format_name)}")
    if not in_cel_range(found):
        raise NotEvaluated("the CEL engine takes no time outside the years 1 to 9999")
    return found


def _why_no_time(text: str, format_name: str) -> str:
    """Go's words, for the times that the format admits and Go does not: those with a lower-case t or z."""
    if format_name == "date-time" and text[10:11] == "t":
        return f'parsing time "{text}" as "2006-01-02T15:04:05": cannot parse "{text[10:]}" as "T"'
    if rest := re.fullmatch(r".{10}T\d\d:\d\d:\d\d(?:[.,]\d+)?(.+)", text):
        return f'parsing time "{text}": extra text: "{rest[1]}"'
    return f'parsing time "{text}"'
