"""Users' checks and mutators: how they are declared and called."""

import inspect
import threading
import time
from collections.abc import AsyncIterable, Callable, Iterable
from contextlib import suppress
from functools import cache
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from crdhook.admission.request import CURRENT_CALL, HookCall, Problem, Write
from crdhook.conversion.step.calling import is_ctrl_c
from crdhook.errors import DefinitionError
from crdhook.schema.definition import VersionInfo

if TYPE_CHECKING:
    import asyncio

_EVENTS = ("CREATE", "UPDATE", "DELETE", "STATUS")


class Hook:
    """A user's function, which sees objects in one version."""

    role = "hook"

    def __init__(self, function: Callable[..., Any], version: VersionInfo, *, inline: bool = False) -> None:
        self.function = function
        self.version = version
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.label = f"{self.role} {self.name}"
        self.inline = inline
        """Whether the user has declared it fit for the server's event loop."""
        if type(inline) is not bool:
            raise DefinitionError(f"{self.label}: inline= takes True or False, not {inline!r}")
        if inline and (inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)):
            raise DefinitionError(f"{self.label} is async, so it may wait, and cannot be inline; remove one of the two")
        signature = inspect.signature(function)
        asked = {"old", "request"}.intersection([*signature.parameters][1:])
        try:
            signature.bind(None, **dict.fromkeys(asked))
        except TypeError:
            raise DefinitionError(
                f"{self.label} must take the object first, and then only parameters named old and request"
            ) from None
        self.wants_old = "old" in asked
        self.wants_request = "request" in asked

    def call(
        self, subject: Any, old: Any, write: Write, emit: Callable[[Any], None], *, request: Any = None
    ) -> BaseException | None:
        """Hand all that the function yields or returns to `emit`. Returns what it raised.

        `request` takes the place of the write's own.
        """
        write.running = self.label
        outer = CURRENT_CALL.set(HookCall(self.version, subject, old))
        try:
            extras: dict[str, Any] = {"old": old} if self.wants_old else {}
            if self.wants_request:
                extras["request"] = write.request if request is None else request
            result = self.function(subject, **extras)
            if type(result) is GeneratorType:
                for item in result:
                    emit(item)
            elif inspect.isawaitable(result) or isinstance(result, AsyncIterable):
                return _wait(result, emit, write.deadline)
            else:
                self._emit_all(result, emit)
        except BaseException as error:
            if is_ctrl_c(error):
                raise
            return error
        finally:
            CURRENT_CALL.reset(outer)
        return None

    @staticmethod
    def _emit_all(result: Any, emit: Callable[[Any], None]) -> None:
        if isinstance(result, Iterable) and not _is_single(result):
            for item in result:
                emit(item)
        elif result is not None:
            emit(result)


def _is_single(result: Any) -> bool:
    """Strings, dicts and models can be iterated, but each is one result."""
    return isinstance(result, str | dict) or hasattr(result.__class__, "model_fields")


class Check(Hook):
    """What `@resource.check` registers."""

    role = "check"

    def __init__(
        self,
        function: Callable[..., Any],
        version: VersionInfo,
        on: str | Iterable[str],
        *,
        warn: bool,
        ratchet: bool | None = None,
        inline: bool = False,
    ) -> None:
        super().__init__(function, version, inline=inline)
        events = [on] if isinstance(on, str) else on
        self.on = {event.upper().lstrip("/") for event in events}
        if not self.on or not self.on <= set(_EVENTS):
            raise DefinitionError(f"{self.label}: on= takes one or more of {', '.join(_EVENTS)}, not {on!r}")
        if "STATUS" in self.on and not version.has_status:
            raise DefinitionError(f"{self.label}: {version.name} has no status subresource; use on='UPDATE'")
        if ratchet is not None and type(ratchet) is not bool:
            raise DefinitionError(f"{self.label}: ratchet= takes True or False, not {ratchet!r}")
        self.warn, self.ratchet = warn, ratchet


class Mutator(Hook):
    """What `@resource.mutate` registers."""

    role = "mutator"


def require_problem(item: Any) -> Problem:
    if not isinstance(item, Problem) or not isinstance(item.path, str):
        raise TypeError(f"a check yields Problem(path, message), not {type(item).__name__}")
    return item


def _wait(pending: Any, emit: Callable[[Any], None], deadline: float | None) -> BaseException | None:
    """Run an async hook's coroutine or generator to its end. Returns what it raised."""
    import asyncio

    async def finish() -> BaseException | None:
        try:
            if isinstance(pending, AsyncIterable):
                async for item in pending:
                    emit(item)
            else:
                Hook._emit_all(await pending, emit)
        except BaseException as error:  # asyncio would take an exit or a cancellation to be meant for itself
            return error
        return None

    future = asyncio.run_coroutine_threadsafe(finish(), shared_loop())
    try:
        # A little after the server has answered that this hook is overdue.
        return future.result(None if deadline is None else max(0, deadline - time.monotonic()) + 0.25)
    finally:
        future.cancel()


@cache
def shared_loop() -> "asyncio.AbstractEventLoop":
    """Async hooks share a loop, so that they can share clients. It is not the server's, which they could block."""
    import asyncio

    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            # These end the loop when a task that a hook started raises them. Whoever awaits that task gets them too.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=run, name="crdhook-async-hooks", daemon=True).start()
    return loop
