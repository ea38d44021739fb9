"""Logging what went wrong with a review: its uid and the object's name, never the object's content."""

import logging
import time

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
