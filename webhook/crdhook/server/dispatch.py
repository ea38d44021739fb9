"""Where a review is answered, on the event loop or on a thread, and what its caller gets if that is given up.

    Review                                     Runs on
    small, and all of its hooks are `inline`   the event loop
    any other conversion up to 64 KiB          two threads that all kinds share
    a larger conversion                        the one bulk thread
    any other admission                        its lane's threads; the bulk thread decodes a large one

The event loop only ever awaits a thread.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic

from crdhook.admission.request import Verdict
from crdhook.conversion.stash.inflate import InflateBudget, OverBudget
from crdhook.server import tuning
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
_INSPECT_SECONDS = 0.1

Later = Callable[[], Awaitable[list[bytes]]]


class Dispatcher:
    def __init__(self, reviews: Reviews, budget: Budget) -> None:
        self._reviews = reviews
        self._budget = budget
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

    def start(self, webhook: Webhook | None, body: Body, timeout: float) -> list[bytes] | Later:
        """The reply, in parts, or the work for a thread that gives it. Without a webhook, it is a conversion."""
        if webhook:
            return self._start_admission(webhook, body, timeout)
        return self._start_conversion(body, timeout)

    def _start_conversion(self, body: Body, timeout: float) -> list[bytes] | Later:
        progress = Progress(self._refuse_quarantined)
        if _is_large(body):
            return partial(self._convert_on_thread, self._bulk, body, progress, timeout)
        if len(body) <= tuning.ON_LOOP_BYTES:
            try:
                return self._convert_on_loop(body, progress)
            except OverBudget:
                pass  # a thread goes on from the object at hand
        return partial(self._convert_on_thread, self._conversions, body, progress, timeout)

    def _start_admission(self, webhook: Webhook, body: Body, timeout: float) -> list[bytes] | Later:
        if _is_large(body):
            return partial(self._admit_large, webhook, body, timeout)
        call = self._reviews.admit(webhook, body, timeout)
        if len(body) <= tuning.ON_LOOP_BYTES and call.is_inline():
            try:
                return [call.reply(self._judge_on_loop(call))]
            except OverBudget:
                call = self._reviews.admit(webhook, body, timeout)  # a thread starts afresh
        return partial(self._admit_on_thread, call, timeout)

    async def _admit_on_thread(self, call: AdmissionCall, timeout: float) -> list[bytes]:
        return [call.reply(await self._judge_on_thread(call, timeout))]

    async def _admit_large(self, webhook: Webhook, body: Body, timeout: float) -> list[bytes]:
        """Even decoding and encoding are kept off the event loop."""
        deadline = monotonic() + timeout
        async with self._budget.admitting(len(body), timeout / 2):
            call = await self._bulk.run(Job(partial(self._reviews.admit, webhook, body, deadline - monotonic())))
            verdict = await self._judge_on_thread(call, deadline - monotonic())
            return [await self._bulk.run(Job(partial(call.reply, verdict)))]

    def _convert_on_loop(self, body: Body, progress: Progress) -> list[bytes]:
        try:
            with InflateBudget(tuning.ON_LOOP_INFLATED_BYTES):
                return self._guard.run(progress, partial(self._reviews.convert_in_parts, body, progress))
        except Stuck as stuck:
            if stuck.culprit:
                self._quarantine.add(progress.object, progress.desired, str(stuck))
            return progress.give_up(stuck)

    async def _convert_on_thread(self, workers: Workers, body: Body, progress: Progress, timeout: float) -> list[bytes]:
        progress.before_each = self._spare_threads
        job = Watched(partial(self._reviews.convert_in_parts, body, progress), progress, workers, timeout)
        try:
            return await self._watchdog.run(job)
        except Stuck as stuck:
            if not progress.object:
                raise Rejected(429, f"{stuck}; try again") from None
            # A review that spent most of its time in the queue says nothing about its object.
            if stuck.culprit and monotonic() - job.began > timeout / 2:
                self._quarantine.add(progress.object, progress.desired, str(stuck), job)
            return progress.give_up(stuck)

    def _refuse_quarantined(self, progress: Progress) -> None:
        self._quarantine.refuse(progress.object, progress.desired)

    def _spare_threads(self, progress: Progress) -> None:
        """Raises Stuck for an object that would only get one more thread stuck."""
        self._refuse_quarantined(progress)
        self._watchdog.require_thread(progress.lane)

    def _judge_on_loop(self, call: AdmissionCall) -> Verdict:
        try:
            with InflateBudget(tuning.ON_LOOP_INFLATED_BYTES):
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


def _is_large(body: Body) -> bool:
    """Whether the body is long, or has enough brackets to be deeply nested."""
    if len(body) > SMALL:
        return True
    if len(body) <= 2 * tuning.ON_LOOP_LEVELS:
        return False
    unopened = bytes(body).replace(b"{", b"").replace(b"[", b"")
    return len(body) - len(unopened) > tuning.ON_LOOP_LEVELS
