"""One JSON object a line, on stderr."""

import json
import logging
import time
import traceback
from datetime import UTC, datetime

MOST_FRAMES = 100
"""The innermost ones. Runaway recursion has tens of thousands."""


class JsonFormatter(logging.Formatter):
    def __init__(self, *, exception_messages: bool) -> None:
        super().__init__()
        self._exception_messages = exception_messages

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry |= {key: value for key, value in getattr(record, "fields", {}).items() if key not in entry}
        if record.exc_info and (error := record.exc_info[1]):
            entry["traceback"] = self._traceback(error)
        return json.dumps(entry, default=str, separators=(",", ":"))

    def _traceback(self, error: BaseException) -> str:
        if self._exception_messages:
            return "".join(traceback.format_exception(error, limit=-MOST_FRAMES))
        # An exception's message often quotes the value that caused it, which is an object's content.
        chain: list[BaseException] = []
        link: BaseException | None = error
        while link is not None and link not in chain:
            chain.append(link)
            link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
        return "\n".join(map(_without_message, reversed(chain)))


def _without_message(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__, limit=-MOST_FRAMES))
    return f"Traceback (most recent call last):\n{frames}{type(error).__name__}"


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(exception_messages=level == "debug"))
    # Libraries stay at warning or above: their debug output can hold request bodies and credentials.
    number = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(number, logging.WARNING), force=True)
    logging.getLogger("crdhook").setLevel(number)
    logging.captureWarnings(True)


# Logging what went wrong with a review: its uid and the object's name, never the object's content.

_log = logging.getLogger("crdhook.reviews")

_BURST, _WINDOW = 20, 10.0
"""At most this many records of one message in this many seconds: a LIST repeats a fault for every object."""
_windows: dict[str, tuple[float, int]] = {}


def report(level: int, message: str, uid: str, name: str, error: BaseException | None = None, **more: str) -> None:
    now = time.monotonic()
    began, count = _windows.get(message, (now, 0))
    fields: dict[str, object] = {"uid": uid[:64], "object": name[:512], **more}
    if now - began > _WINDOW:
        if count > _BURST:
            fields["suppressed"] = count - _BURST
        began, count = now, 0
    _windows[message] = began, count + 1
    if count < _BURST:
        _log.log(level, message, exc_info=error, extra={"fields": fields})


def report_always(level: int, message: str, uid: str, name: str, **more: str) -> None:
    """For what happens once to an object and leaves no other trace, so that no record may be suppressed."""
    _log.log(level, message, extra={"fields": {"uid": uid[:64], "object": name[:512], **more}})
