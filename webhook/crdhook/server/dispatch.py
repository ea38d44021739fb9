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
from crdhook.app.loading import App
from crdhook.cluster.tokens import TokenRotation
from crdhook.errors import CrdhookError
from crdhook.install.webhooks import split_token
from crdhook.server.envelopes import Body, Rejected
from crdhook.server.http import PATIENCE, Connection
from crdhook.server.logs import report
from crdhook.server.reviews import Reviews, refuse, summarize
from crdhook.workers.child import Stopped
from crdhook.workers.pool import BUNDLE, Bundler, Call, Pool, Queue, answer_bundle
from crdhook.workers.worker import Board

_ROUTES = ("/convert", "/validate", "/mutate")
_ADMISSION_SECONDS = 10
"""The API server's default timeout."""
_STUCK_SECONDS = 5
_SHORT_BYTES = 16384
"""A conversion up to this size is short work, even if all of it is list items with hidden data."""
_SHORT_BRACKETS = 2048
"""Comparing deep values takes quadratic time."""
_DESIRED = re.compile(rb'"desiredAPIVersion": ?"([^"]*)')
_LARGE_BYTES = 1 << 18
"""Decoding an object and building its models takes up to 30 times its size."""


class _Target(NamedTuple):
    route: bytes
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
        self._loop, self.reviews, self.tokens = loop, reviews, tokens
        # By whether calls are conversions, and whether they are large. A look-up may itself wait for a conversion.
        self._queues = {
            (True, False): Queue(most_workers=max(8, 2 * cores), patience=0.1, bundler=Bundler(b"convert")),
            (True, True): Queue(most_workers=2, patience=3),
            (False, False): Queue(most_workers=max(32, 2 * cores), patience=1),
            (False, True): Queue(most_workers=2, patience=3),
        }
        self._declared_only = _reached_by_declared_rules(reviews.app)
        self._resources = [*reviews.app.by_name, metrics.UNKNOWN]
        for resource in self._resources:
            metrics.STUCK.labels(resource)  # an alert on its increase needs the zero
        gc.collect()
        gc.freeze()  # a collection writes to every object that it visits, which would unshare the workers' memory
        gc.set_threshold(10_000, 5, 20)
        self._pool = Pool(partial(_work, reviews), board, list(self._queues.values()), cores, memory)
        self.close = self._pool.close
        running.become_server()

    def handle(self, connection: Connection, method: bytes, url: bytes, body: Body) -> None:
        target = _target(method, url)
        review = _Review(self, connection, target, body)
        is_conversion = target.route == b"convert"
        if is_conversion and self._is_short(body):
            try:
                status, parts = _work(self.reviews, target.route, body, target.seconds)
            except running.Interrupted:
                metrics.take_journal()  # the worker counts it
            else:
                # A write wakes the caller, and waking it once for several replies costs less than once for each.
                self._loop.call_soon(review.finish, status, b"".join(parts), metrics.take_journal())
                return
        connection.on_hang_up = review.hang_up
        self._pool.submit(self._queues[is_conversion, len(body) > _LARGE_BYTES], review)

    def call(self, kind_name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """For other threads: wait for `function(converter, *arguments)` from a worker. Raises CrdhookError."""
        errand = _Errand(pickle.dumps((kind_name, function, arguments)))
        self._loop.call_soon_threadsafe(self._pool.submit, self._queues[True, len(errand.body) > _LARGE_BYTES], errand)
        return pickle.loads(errand.result.result())

    def update_gauges(self) -> None:
        states: Counter[tuple[str, str]] = Counter()
        for call, age in self._pool.at_work():
            review = summarize(call.body)
            resource = review.resource_in(self.reviews.app) if review else metrics.UNKNOWN
            states[resource, "stuck" if age > _STUCK_SECONDS else "busy"] += 1
        for resource in self._resources:
            for state in ("busy", "stuck"):
                metrics.WORKERS.labels(resource, state).set(states[resource, state])
        metrics.MEMORY.set(self._pool.memory_used())

    def _is_short(self, body: Body) -> bool:
        """Whether a conversion is likely to take less time than the way to a worker and back, and cannot take long."""
        desired = _DESIRED.search(body, 0, 512)
        if not desired or desired[1] not in self._declared_only or len(body) > _SHORT_BYTES:
            return False
        return len(body) <= 2 * _SHORT_BRACKETS or sum(map(bytes(body).count, b"{[")) <= _SHORT_BRACKETS


def _reached_by_declared_rules(app: App) -> set[bytes]:
    """The apiVersions to which no kind's conversion runs the user's code."""
    every, by_code = set(), set()
    for kind in app.converted:
        versions = {version.api_version.encode() for version in kind.crd.versions.values()}
        every |= versions
        if any(direction.runs_code for direction in kind.require_converter().directions):
            by_code |= versions
    return every - by_code


class _Review(Call):
    __slots__ = ("_began", "_connection", "_dispatcher", "_target")

    def __init__(self, dispatcher: Dispatcher, connection: Connection, target: _Target, body: Body) -> None:
        self._dispatcher, self._connection, self._target, self._began = dispatcher, connection, target, perf_counter()
        task = target.route
        if task != b"convert":
            task += b" " + dispatcher.tokens.screen(target.token).encode()
        super().__init__(task, body, target.seconds)

    def finish(self, status: int, reply: Body, journal: bytes) -> None:
        if status == 200:
            self._connection.answer(reply)
        else:
            self._connection.reject(Rejected(status, bytes(reply).decode()))
        metrics.note_call(journal, perf_counter() - self._began)

    def fail(self, stopped: Stopped) -> None:
        self._dispatcher.tokens.given_up(self._target.token)
        is_conversion = self._target.route == b"convert"
        try:
            status, reply = 200, refuse(self._dispatcher.reviews, self.body, stopped, is_conversion=is_conversion)
        except Exception as error:
            status, [reply] = _failure(error)
        self.finish(status, reply, metrics.take_journal())

    def hang_up(self) -> None:
        self._dispatcher.tokens.given_up(self._target.token)
        self.withdraw()


class _Errand(Call):
    def __init__(self, body: bytes) -> None:
        super().__init__(b"errand", body, PATIENCE)
        self.result: Future[Body] = Future()

    def finish(self, status: int, reply: Body, journal: bytes) -> None:
        if status == 200:
            self.result.set_result(reply)
        else:
            self.result.set_exception(CrdhookError(bytes(reply).decode()))

    def fail(self, stopped: Stopped) -> None:
        self.result.set_exception(stopped)


def _work(reviews: Reviews, task: bytes, body: Body, seconds: float) -> tuple[int, list[bytes]]:
    """All that a worker does with a call. Returns an HTTP status, and the reply or the reason why there is none."""
    if task == BUNDLE:
        return 200, answer_bundle(body, partial(_work, reviews, b"convert", seconds=seconds))
    try:
        if task == b"convert":
            return 200, reviews.conversions.answer(body)
        if task == b"errand":
            kind_name, function, arguments = pickle.loads(body)
            return 200, [pickle.dumps(function(reviews.app.by_name[kind_name].converter, *arguments))]
        route, _, token = task.decode().partition(" ")
        return 200, [reviews.admit("mutate" if route == "mutate" else "validate", body, seconds, token)]
    except MemoryError:
        raise
    except Exception as error:
        return _failure(error)


def _failure(error: Exception) -> tuple[int, list[bytes]]:
    if isinstance(error, CrdhookError):
        return error.status if isinstance(error, Rejected) else 500, [str(error).encode(errors="replace")]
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
    return _Target(path[1:].encode(), max(seconds - 1.5, seconds / 2), token)
