"""Users' checks and mutators: how they are declared and called."""

import inspect
import threading
import time
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable
from contextlib import suppress
from contextvars import copy_context
from copy import copy
from functools import cache
from types import GeneratorType
from typing import TYPE_CHECKING, Any, Self

from crdhook import running
from crdhook.admission.immutable_fields import require_path
from crdhook.admission.lookups import LookupFailed, failure_of, open_view, parse_kinds
from crdhook.admission.modes import Modes
from crdhook.admission.request import CURRENT_CALL, AdmissionRequest, HookCall
from crdhook.conversion.step.calling import is_failure
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, parse
from crdhook.schema.crd import VersionInfo

if TYPE_CHECKING:
    import asyncio

_EVENTS = ("CREATE", "UPDATE", "DELETE", "STATUS")

_Running = Coroutine[Any, Any, BaseException | None]
"""An async hook's call, which gives what the hook raised."""


class Hook:
    """A user's function, which sees objects in one version."""

    role = "hook"

    def __init__(
        self, function: Callable[..., Any], version: VersionInfo, *, inline: bool = False, looks_up: Iterable[str] = ()
    ) -> None:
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
        asked = {"old", "request", "cluster"}.intersection([*signature.parameters][1:])
        self.looks_up = parse_kinds(looks_up, self.label)
        self._require_sound_lookups(signature.parameters["cluster"] if "cluster" in asked else None)
        try:
            signature.bind(None, **dict.fromkeys(asked))
        except TypeError:
            raise DefinitionError(
                f"{self.label} must take the object first, and then only parameters named old and request, "
                "or cluster with looks_up"
            ) from None
        self.wants_old = "old" in asked
        self.wants_request = "request" in asked

    def _require_sound_lookups(self, cluster: inspect.Parameter | None) -> None:
        """`cluster` is the function's parameter of that name. One with a default may have nothing to do with us."""
        if cluster and cluster.default is cluster.empty and not self.looks_up:
            raise DefinitionError(f'{self.label} takes cluster, so it must name kinds: looks_up=["v1/ConfigMap"]')
        if self.looks_up and not cluster:
            raise DefinitionError(f"{self.label} has looks_up, so it must take a parameter named cluster")
        if self.looks_up and self.inline:
            raise DefinitionError(f"{self.label} waits for its look-ups, so it cannot be inline; remove inline=True")

    def call(
        self, subject: Any, old: Any, request: AdmissionRequest, emit: Callable[[Any], None]
    ) -> BaseException | None:
        """Hand all that the function yields or returns to `emit`. Returns its failed look-up, or what it raised."""
        request.running = self.label
        cluster = open_view(self.looks_up, request.snapshot, None) if self.looks_up else None
        error: BaseException | None = None
        outer_run = running.enter(self.label, request.object)
        outer = CURRENT_CALL.set(HookCall(self.version, subject, old))
        try:
            extras: dict[str, Any] = {"old": old} if self.wants_old else {}
            if self.wants_request:
                extras["request"] = request.request
            if cluster:
                extras["cluster"] = cluster
            result = self.function(subject, **extras)
            if type(result) is GeneratorType:
                for item in result:
                    emit(item)
            elif inspect.isawaitable(result) or isinstance(result, AsyncIterable):
                wait = _wait_on_own_loop if cluster else _wait_on_shared_loop
                error = wait(_finish(result, emit), request.deadline)
            else:
                self._emit_all(result, emit)
        except BaseException as raised:
            if not is_failure(raised):
                raise
            error = raised
        finally:
            CURRENT_CALL.reset(outer)
            running.leave(outer_run)
        if cluster:
            return failure_of(cluster) or error
        return error

    def describe_failure(self, error: BaseException) -> str:
        """The message for what `call` returned."""
        if isinstance(error, LookupFailed):
            return f"{self.label} {error}"
        return f"{self.label} raised {type(error).__name__}: {error}"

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
    fixed_path: Path = ()
    """For one that `Resource.immutable` made, its field."""

    def __init__(
        self,
        function: Callable[..., Any],
        version: VersionInfo,
        on: str | Iterable[str],
        *,
        warn: bool,
        ratchet: bool | Iterable[str] | None = False,
        inline: bool = False,
        looks_up: Iterable[str] = (),
    ) -> None:
        super().__init__(function, version, inline=inline, looks_up=looks_up)
        events = [on] if isinstance(on, str) else on
        self.on = {event.upper().lstrip("/") for event in events}
        if not self.on or not self.on <= set(_EVENTS):
            raise DefinitionError(f"{self.label}: on= takes one or more of {', '.join(_EVENTS)}, not {on!r}")
        if "STATUS" in self.on and not version.has_status:
            raise DefinitionError(f"{self.label}: {version.name} has no status subresource; use on='UPDATE'")
        self.warn = warn
        self.ratchet = self._parse_ratchet(ratchet)
        """True, or the paths of which one must change for the check to run on an update. False runs it always."""

    def _parse_ratchet(self, ratchet: Any) -> bool | tuple[Path, ...]:
        if ratchet is None or type(ratchet) is bool:
            return bool(ratchet)
        texts = list(ratchet) if isinstance(ratchet, Iterable) and not isinstance(ratchet, str) else []
        if not texts or not all(isinstance(text, str) for text in texts):
            raise DefinitionError(
                f'{self.label}: ratchet= takes True, False or a list of paths such as ["spec.image"], not {ratchet!r}'
            )
        paths = tuple(map(parse, texts))
        for path in paths:
            require_path(self.version, path, f"{self.label}: ratchet=")
        return paths

    def in_mode(self, modes: Modes) -> Self:
        """A copy that denies or warns as `modes` says, if it names this check."""
        check = copy(self)
        if self.name in modes:
            check.warn = modes[self.name] == "warn"
        return check


class Mutator(Hook):
    """What `@resource.mutate` registers."""

    role = "mutator"


async def _finish(pending: Any, emit: Callable[[Any], None]) -> BaseException | None:
    """Run an async hook's coroutine or generator to its end. Returns what it raised."""
    try:
        if isinstance(pending, AsyncIterable):
            async for item in pending:
                emit(item)
        else:
            Hook._emit_all(await pending, emit)
    except BaseException as error:  # asyncio would take an exit or a cancellation to be meant for itself
        return error
    return None


def _wait_on_shared_loop(call: _Running, deadline: float | None) -> BaseException | None:
    import asyncio

    future = asyncio.run_coroutine_threadsafe(call, shared_loop())
    try:
        return future.result(_patience(deadline))
    finally:
        future.cancel()


def _wait_on_own_loop(call: _Running, deadline: float | None) -> BaseException | None:
    """For a hook with look-ups. They block, which on the shared loop would hold up every other async hook."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    limited = asyncio.wait_for(call, _patience(deadline))
    if asyncio._get_running_loop() is None:
        return asyncio.run(limited)
    with ThreadPoolExecutor(1) as thread:  # a thread runs one loop at a time, and an async test has one already
        return thread.submit(copy_context().run, lambda: asyncio.run(limited)).result()


def _patience(deadline: float | None) -> float | None:
    """Seconds until a little after the server has answered that this hook is overdue."""
    if deadline is None:
        return None
    return max(0, deadline - time.monotonic()) + 0.25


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
