"""Calling the functions that users put in rules: what counts as their failure, and what they may return."""

import dis
import math
import signal
import threading
from collections.abc import Callable
from enum import Enum
from typing import Any

from crdhook import running
from crdhook.jsontree.values import clone

_NOT_JSON = (set, frozenset, bytes, bytearray, memoryview)


def call_rule(rule: str, function: Callable[[Any], Any], argument: Any, obj: Any = None) -> Any:
    """Run the user's function under the rule's name. `obj` is the object that is being converted."""
    outer = running.enter(f"rule {rule}", obj, argument)
    try:
        return function(argument)
    finally:
        running.leave(outer)


def is_failure(error: BaseException) -> bool:
    """Whether the user's code itself failed, as it does with `sys.exit()`, rather than being stopped from outside.

    A rule that fails has its value stashed. What gets stored must not depend on how much memory there was.
    """
    return not isinstance(error, running.Interrupted | MemoryError) and not is_ctrl_c(error)


def is_ctrl_c(error: BaseException) -> bool:
    """Ctrl-C has to stop a command. Python's own handler raises it, on the main thread and at no `raise` statement."""
    if not isinstance(error, KeyboardInterrupt) or threading.current_thread() is not threading.main_thread():
        return False
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return False
    origin = error.__traceback__
    while origin and origin.tb_next:
        origin = origin.tb_next
    return origin is not None and origin.tb_frame.f_code.co_code[origin.tb_lasti] != dis.opmap["RAISE_VARARGS"]


def as_json(result: Any) -> Any:
    """A copy of a rule's result in JSON types. Raises TypeError where that would not say what the rule meant.

    A tuple, an enum or a date has one JSON form. A set has no order, bytes would become base64, and NaN null.
    """
    copy = clone(result)
    if copy != result:
        _require_faithful(result, copy)
    return copy


def _require_faithful(value: Any, copy: Any) -> None:
    if isinstance(value, Enum):
        _require_faithful(value.value, copy)
    elif isinstance(value, _NOT_JSON):
        raise TypeError(f"the result holds a {type(value).__name__} value, which JSON lacks; use a list or a string")
    elif isinstance(value, float) and not math.isfinite(value):
        raise TypeError(f"the result holds the number {value}, which JSON lacks")
    elif isinstance(value, dict):
        if len(value) != len(copy):
            raise TypeError("the result holds two keys that are the same string in JSON; use strings as keys")
        for (key, child), (name, copied) in zip(value.items(), copy.items(), strict=True):
            _require_faithful(key, name)
            _require_faithful(child, copied)
    elif isinstance(value, list | tuple):
        for child, copied in zip(value, copy, strict=True):
            _require_faithful(child, copied)
    elif type(copy) is dict:  # a dataclass, or the like
        for name, copied in copy.items():
            _require_faithful(getattr(value, name, None), copied)
