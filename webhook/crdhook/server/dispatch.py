"""Where a review is answered. Users' code never runs in this process, which holds the connections and so must live."""

import asyncio
import gc
import logging
import pickle
import re
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from functools import lru_cache, partial
from time import perf_counter
from typing import Any, NamedTuple

from crdhook import metrics, running
from crdhook.cluster.tokens import TokenRotation
from crdhook.conversion.stash.format import InflateBudget, OverBudget
from crdhook.errors import CrdhookError
from crdhook.install.webhooks import split_token
from crdhook.server.envelopes import Body, Rejected
from crdhook.server.http import PATIENCE, Connection
from crdhook.server.logs import report
from crdhook.server.reviews import Reviews, refuse, summarize
from crdhook.workers.child import Stopped
from crdhook.workers.pool import Call, Pool, Queue
from crdhook.workers.worker import Board

_ROUTES = ("/convert", "/validate", "/mutate")
_ADMISSION_SECONDS = 10
"""The API server's default timeout."""
_STUCK_SECONDS = 5
_SHORT_BYTES = 16384
"""A conversion up to this size, its stash expanded, is short work even if all of it is list items with hidden data."""
_SHORT_BRACKETS = 2048
"""Comparing deep values takes quadratic time."""
_LARGE_BYTES = 1 << 18
"""Decoding an object and building its models takes up to 30 times its size."""


class _Target(NamedTuple):
    route: str
    seconds: float
    token: str


class Dispatcher:
    """Make it before any thread starts, as it forks."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        reviews: Reviews,
        tokens: TokenRotation,
        board: Board,
        cores: int,
        memory: int,
    ) -> None:
        self._loop, self._reviews, self._tokens = loop, reviews, tokens
        # By whether calls are conversions, and whether they are large. A look-up may itself wait for a conversion.
        self._queues = {
            (True, False): Queue(most_workers=max(8, 2 * cores), patience=0.1),
            (True, True): Queue(most_workers=2, patience=3),
            (False, False): Queue(most_workers=max(32, 2 * cores), patience=1),
            (False, True): Queue(most_workers=2, patience=3),
        }
        self._has_users_code: set[tuple[str, str]] = set()
        """The kinds and target versions for which a conversion has reached a function of the user's."""
        self._resources = [*reviews.app.by_name, metrics.UNKNOWN]
        for resource in self._resources:
            metrics.STUCK.labels(resource)  # an alert on its increase needs the zero
        gc.collect()
        gc.freeze()  # a collection writes to every object that it visits, which would unshare the workers' memory
        gc.set_threshold(10_000, 5, 20)
        self._pool = Pool(partial(_work, reviews), board, list(self._queues.values()), cores, memory)
        self.close = self._pool.close
        running.forbid()

    def handle(self, connection: Connection, method: bytes, url: bytes, body: Body) -> None:
        began = perf_counter()
        route, seconds, token = _target(method, url)
        is_conversion = route == "convert"

        def answer(status: int, reply: Body) -> None:
            if status != 200:
                connection.reject(Rejected(status, bytes(reply).decode()))
                return
            connection.answer(reply)
            if is_conversion:
                metrics.CONVERSION_LATENCY.observe(perf_counter() - began)

        def give_up(stopped: Stopped) -> None:
            self._tokens.given_up(token)
            status, parts = _guarded(lambda: [refuse(self._reviews, body, stopped, is_conversion=is_conversion)])
            answer(status, parts[0])

        def hang_up() -> None:
            self._tokens.given_up(token)
            self._pool.withdraw(queue, call)

        if is_conversion and (outcome := self._convert_here(body)):
            # A write wakes the caller, and waking it once for several replies costs less than once for each.
            self._loop.call_soon(answer, outcome[0], b"".join(outcome[1]))
            return
        queue = self._queues[is_conversion, len(body) > _LARGE_BYTES]
        call = Call(f"{route} {self._tokens.screen(token)}".encode(), body, seconds, answer, give_up)
        connection.on_hang_up = hang_up
        self._pool.submit(queue, call)

    def call(self, kind_name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """For other threads: wait for `function(converter, *arguments)` from a worker. Raises CrdhookError."""
        future: Future[tuple[int, Body]] = Future()
        body = pickle.dumps((kind_name, function, arguments))
        call = Call(b"call ", body, PATIENCE, lambda *reply: future.set_result(reply), future.set_exception)
        self._loop.call_soon_threadsafe(self._pool.submit, self._queues[True, len(body) > _LARGE_BYTES], call)
        status, reply = future.result()
        if status != 200:
            raise CrdhookError(bytes(reply).decode())
        return pickle.loads(reply)

    def update_gauges(self) -> None:
        states: Counter[tuple[str, str]] = Counter()
        for call, age in self._pool.at_work():
            review = summarize(call.body)
            resource = review.resource_in(self._reviews.app) if review else metrics.UNKNOWN
            states[resource, "stuck" if age > _STUCK_SECONDS else "busy"] += 1
        for resource in self._resources:
            for state in ("busy", "stuck"):
                metrics.WORKERS.labels(resource, state).set(states[resource, state])
        metrics.MEMORY.set(self._pool.memory_used())

    def _convert_here(self, body: Body) -> tuple[int, list[bytes]] | None:
        """Short work on one object, by declared rules alone, takes less time than the way to a worker and back."""
        if len(body) > _SHORT_BYTES or not isinstance(body, bytes):
            return None
        review = summarize(body)
        if review is None or review.objects is None or review.objects.second:
            return None
        key = review.subject.kind, review.desired
        if key in self._has_users_code:
            return None
        if len(body) > 2 * _SHORT_BRACKETS and body.count(b"{") + body.count(b"[") > _SHORT_BRACKETS:
            return None
        try:
            with InflateBudget(_SHORT_BYTES):
                return _guarded(self._reviews.conversions.answer, body)
        except OverBudget:
            return None
        except running.Interrupted:
            self._has_users_code.add(key)
            return None


def _work(reviews: Reviews, task: bytes, body: bytes, seconds: float) -> tuple[int, list[bytes]]:
    """All that a worker does with a call."""
    route, _, token = task.decode().partition(" ")
    if route == "convert":
        return _guarded(reviews.conversions.answer, body)
    if route == "call":
        return _guarded(_call, reviews, body)
    return _guarded(lambda: [reviews.admit("mutate" if route == "mutate" else "validate", body, seconds, token)])


def _call(reviews: Reviews, body: bytes) -> list[bytes]:
    kind_name, function, arguments = pickle.loads(body)
    return [pickle.dumps(function(reviews.app.by_name[kind_name].converter, *arguments))]


def _guarded(work: Callable[..., list[bytes]], *arguments: Any) -> tuple[int, list[bytes]]:
    """An HTTP status, and the reply or the reason why there is none."""
    try:
        return 200, work(*arguments)
    except CrdhookError as error:
        return error.status if isinstance(error, Rejected) else 500, [str(error).encode(errors="replace")]
    except MemoryError:
        raise
    except Exception as error:
        report(logging.ERROR, "a request failed", "", "", error)
        return 500, [b"crdhook failed; its log has the traceback"]


@lru_cache(128)
def _target(method: bytes, url: bytes) -> _Target:
    path, _, query = url.decode("latin-1").partition("?")
    path, token = split_token(path)
    if path not in _ROUTES:
        raise Rejected(404, f"no such route; the routes are {', '.join(_ROUTES)}")
    if method != b"POST":
        raise Rejected(405, "reviews are sent with POST")
    seconds = PATIENCE if path == "/convert" else _ADMISSION_SECONDS
    if given := re.search(r"(?:^|&)timeout=([0-9]{1,4})s(?:&|$)", query):
        seconds = min(max(int(given[1]), 1), PATIENCE)
    # The API server rounds its timeout up to whole seconds, and a refusal needs time to reach it.
    return _Target(path[1:], max(seconds - 1.5, seconds / 2), token)
