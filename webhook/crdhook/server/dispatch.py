"""Where a review is answered, on the event loop or on a thread, and what its caller gets if that is given up."""

import asyncio
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic

from crdhook.admission.request import Verdict
from crdhook.server.admit import AdmissionCall, Webhook
from crdhook.server.convert import Progress
from crdhook.server.envelopes import Body, Rejected
from crdhook.server.limits import SMALL, Budget
from crdhook.server.reviews import Reviews
from crdhook.server.stuck.loop_guard import LoopGuard
from crdhook.server.stuck.naming import Lane, Quarantine, Stuck
from crdhook.server.stuck.watchdog import Watchdog, Watched
from crdhook.server.threads import Job, Workers

_CHECK_THREADS = 32
"""For each lane."""
_LIGHT = 16384
"""Work on a body of this size is short enough for the event loop, even if all of it is list items with a stash."""
_SHALLOW = 2048
"""Levels of nesting that the event loop takes on. Comparing deep values takes quadratic time."""
_INSPECT_SECONDS = 0.1


class Dispatcher:
    def __init__(self, reviews: Reviews, budget: Budget) -> None:
        self._reviews, self._budget = reviews, budget
        self._checks: dict[Lane, Workers] = {}
        self._conversions = Workers("conversions", 2)
        # One at a time: threads share one core anyway, and each large review takes memory.
        self._bulk = Workers("bulk", 1)
        self._guard = LoopGuard()
        self._watchdog = Watchdog(reviews.resources)
        self._quarantine = Quarantine()
        self.unhealthy = self._watchdog.unhealthy

    async def watch(self) -> None:
        """Look after stuck code, until cancelled."""
        self._guard.start()
        try:
            while True:
                self._guard.show_life()
                self._watchdog.inspect()
                self._quarantine.expire()
                await asyncio.sleep(_INSPECT_SECONDS)
        finally:
            self._guard.stop()

    async def answer(self, webhook: Webhook | None, body: Body, timeout: float) -> list[bytes]:
        """The reply, in parts. Without a webhook, the review is a conversion."""
        if len(body) > SMALL or _may_be_deep(body):
            return await self._answer_large(webhook, body, timeout)
        # A compressed stash makes a short body long work.
        light = len(body) <= _LIGHT and b"zlib" not in body
        if webhook is None:
            if light:
                return self._convert_on_loop(body)
            return await self._convert_on_thread(self._conversions, body, timeout)
        call = self._reviews.admit(webhook, body, timeout)
        if light and not call.may_block():
            return [call.reply(self._judge_on_loop(call))]
        return [call.reply(await self._judge_on_thread(call, timeout))]

    async def _answer_large(self, webhook: Webhook | None, body: Body, timeout: float) -> list[bytes]:
        """The same work, with none of it on the event loop."""
        if webhook is None:
            return await self._convert_on_thread(self._bulk, body, timeout)
        deadline = monotonic() + timeout
        async with self._budget.admitting(len(body), timeout / 2):
            with _uncollected():
                call = await self._bulk.run(Job(partial(self._reviews.admit, webhook, body, deadline - monotonic())))
                verdict = await self._judge_on_thread(call, deadline - monotonic())
                reply = await self._bulk.run(Job(partial(call.reply, verdict)))
                del call, verdict  # before the collector is back
        return [reply]

    def _convert_on_loop(self, body: Body) -> list[bytes]:
        progress = Progress(self._refuse_quarantined)
        try:
            return self._guard.run(progress, partial(self._reviews.convert_in_parts, body, progress))
        except Stuck as stuck:
            if stuck.culprit:
                self._quarantine.add(progress.object, progress.desired, str(stuck))
            return progress.give_up(stuck)

    async def _convert_on_thread(self, workers: Workers, body: Body, timeout: float) -> list[bytes]:
        progress = Progress(self._spare_threads)
        convert = self._reviews.convert_in_parts
        if workers is self._bulk:
            convert = _uncollected()(convert)
        job = Watched(partial(convert, body, progress), progress, workers, timeout)
        try:
            return await self._watchdog.run(job)
        except Stuck as stuck:
            gc.enable()  # its thread may never get to that
            if not progress.object:
                raise Rejected(429, f"{stuck}; try again") from None
            # A review that spent most of its time in the queue says nothing about its object.
            if stuck.culprit and monotonic() - job.began > timeout / 2:
                self._quarantine.add(progress.object, progress.desired, str(stuck), job)
            return progress.give_up(stuck)

    def _refuse_quarantined(self, progress: Progress) -> None:
        self._quarantine.refuse(progress.object, progress.desired)

    def _spare_threads(self, progress: Progress) -> None:
        self._refuse_quarantined(progress)
        self._watchdog.require_thread(progress.lane)

    def _judge_on_loop(self, call: AdmissionCall) -> Verdict:
        try:
            return self._guard.run(call, call.answer)
        except Stuck as stuck:
            return call.give_up(stuck)

    async def _judge_on_thread(self, call: AdmissionCall, timeout: float) -> Verdict:
        lane = call.lane
        if lane not in self._checks:
            self._checks[lane] = Workers("checks", _CHECK_THREADS)

        def judge() -> Verdict:
            self._watchdog.require_thread(lane)
            return call.answer()

        try:
            return await self._watchdog.run(Watched(judge, call, self._checks[lane], timeout))
        except Stuck as stuck:
            return call.give_up(stuck)


def _may_be_deep(body: Body) -> bool:
    if len(body) <= 2 * _SHALLOW:
        return False
    unopened = bytes(body).replace(b"{", b"").replace(b"[", b"")  # three times as fast as `count`
    return len(body) - len(unopened) > _SHALLOW


@contextmanager
def _uncollected() -> Iterator[None]:
    """A garbage collection would walk all that a large review has allocated, holding every thread meanwhile."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
