"""Users' checks and mutators: how they are declared and called."""

import inspect
import os
import threading
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from crdhook import running
from crdhook.admission.lookups import LookupFailed, failure_of, open_view, parse_kinds
from crdhook.admission.request import AdmissionRequest
from crdhook.conversion.step.run import is_failure
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, parse
from crdhook.schema.crd import Crd, VersionInfo

if TYPE_CHECKING:
    import asyncio

_EVENTS = ("CREATE", "UPDATE", "DELETE", "STATUS")


CURRENT_CALL: ContextVar[tuple[VersionInfo, Any, Any]] = ContextVar("crdhook_call")
"""The version, the object and the old one that the running hook was given, for the helpers that it calls."""


class Hook:
    """A user's function, which sees objects in one version."""

    role = "hook"

    def __init__(self, function: Callable[..., Any], version: VersionInfo, looks_up: Iterable[str] = ()) -> None:
        self.function = function
        self.version = version
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.label = f"{self.role} {self.name}"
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

    def call(
        self, subject: Any, old: Any, request: AdmissionRequest, emit: Callable[[Any], None]
    ) -> BaseException | None:
        """Hand all that the function yields or returns to `emit`. Returns its failed look-up, or what it raised."""
        cluster = open_view(self.looks_up, request.snapshot) if self.looks_up else None
        error: BaseException | None = None
        outer_run = running.enter(self.label, request.object)
        outer = CURRENT_CALL.set((self.version, subject, old))
        try:
            extras: dict[str, Any] = {"old": old} if self.wants_old else {}
            if self.wants_request:
                extras["request"] = request.for_hooks
            if cluster:
                extras["cluster"] = cluster
            result = self.function(subject, **extras)
            if type(result) is GeneratorType:
                for item in result:
                    emit(item)
            elif inspect.isawaitable(result) or isinstance(result, AsyncIterable):
                error = _wait_for(_finish(result, emit))
            else:
                _emit_all(result, emit)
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


def _emit_all(result: Any, emit: Callable[[Any], None]) -> None:
    # Strings, dicts and models can be iterated, but each is one result.
    is_single = isinstance(result, str | dict) or hasattr(result.__class__, "model_fields")
    if isinstance(result, Iterable) and not is_single:
        for item in result:
            emit(item)
    elif result is not None:
        emit(result)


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
        warn: bool = False,
        ratchet: bool | Iterable[str] | None = False,
        looks_up: Iterable[str] = (),
    ) -> None:
        super().__init__(function, version, looks_up)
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
            self.version.require_path(path, f"{self.label}: ratchet=")
        return paths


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
            _emit_all(await pending, emit)
    except BaseException as error:  # asyncio would take an exit or a cancellation to be meant for itself
        return error
    return None


def _wait_for(call: Coroutine[Any, Any, BaseException | None]) -> BaseException | None:
    import asyncio

    return asyncio.run_coroutine_threadsafe(call, _loop_of(os.getpid())).result()


@cache
def _loop_of(process: int) -> "asyncio.AbstractEventLoop":
    """A process's async hooks share a loop, so that they can share clients. An async test has its own running."""
    import asyncio

    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            # These end the loop when a task that a hook started raises them. Whoever awaits that task gets them too.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=run, name="crdhook-async-hooks", daemon=True).start()
    return loop


def require_own_model(function: Callable[..., Any], version: VersionInfo, crd: Crd, role: str) -> None:
    """Raises `DefinitionError` if the object or `old` is annotated with models, of which none fits `version`."""
    if not any(each.model for each in crd.versions.values()):
        return  # pydantic may not even be loaded
    from crdhook.models.wire import members_of

    try:
        parameters = list(inspect.signature(function, eval_str=True).parameters.values())
    except (NameError, AttributeError, SyntaxError):  # a name that only a type checker has
        return
    for parameter in [*parameters[:1], *(each for each in parameters[1:] if each.name == "old")]:
        models = [member for member in members_of(parameter.annotation)[0] if hasattr(member, "model_fields")]
        if not models or any(_fits(model, version, crd) for model in models):
            continue
        name = getattr(function, "__name__", type(function).__name__)
        given = version.model.__name__ if version.model else "dict"
        fix = f"annotate it with {given}"
        for other in crd.versions.values():
            if other.model is models[0]:
                fix += f", or declare the {role} for {other.name}"
        raise DefinitionError(
            f"{role} {name} is for {version.name}, so {parameter.name} is a {given}, not a {models[0].__name__}; {fix}"
        )


def _fits(annotated: Any, version: VersionInfo, crd: Crd) -> bool:
    if version.model is None or not issubclass(version.model, annotated):
        return False
    if all(other.model is not annotated for other in crd.versions.values()):
        return True  # a base that versions share
    # One version's model may be derived from another's, and replace its spec.
    own = version.model.model_fields
    return all(own[name].annotation == field.annotation for name, field in annotated.model_fields.items())
