"""Short calls that wait together go to one worker together, which saves up to a tenth of their time.

A bundle has a short deadline. If it fails in any way, its calls start again singly, so each is judged by itself.
"""

from collections.abc import Callable

from msgspec import msgpack

from crdhook import metrics
from crdhook.workers.child import Stopped
from crdhook.workers.handle import Body
from crdhook.workers.pool import Call, Queue

TASK = b"bundle"
_MOST_CALLS = 8
_LARGEST_BODY = 16384
_SECONDS = 0.2
_PAUSE_SECONDS = 60
"""After one has failed, there are none for this long."""


class Bundler:
    """A queue's `bundle`, for calls of one task that may be run twice."""

    def __init__(self, task: bytes) -> None:
        self._task, self.paused_until = task, 0.0

    def __call__(self, queue: Queue, now: float) -> Call | None:
        waiting = queue.new
        if len(waiting) < 3 or now < self.paused_until:
            return None
        calls: list[Call] = []
        for _ in range(min(len(waiting) - 1, _MOST_CALLS)):  # the last is for another core
            if waiting[0].task == self._task and len(waiting[0].body) <= _LARGEST_BODY:
                calls.append(waiting.popleft())
        return _Bundle(self, calls, now) if calls else None


class _Bundle(Call):
    def __init__(self, bundler: Bundler, calls: list[Call], now: float) -> None:
        super().__init__(TASK, msgpack.encode([call.body for call in calls]), _SECONDS)
        self._bundler, self._calls = bundler, calls
        self.queue, self.queued = calls[0].queue, now

    def finish(self, status: int, reply: Body, journal: bytes) -> None:
        for call, answer in zip(self._calls, msgpack.decode(reply), strict=True):
            call.finish(*answer)

    def fail(self, stopped: Stopped) -> None:
        self._bundler.paused_until = self.queued + _PAUSE_SECONDS
        self.queue.new.extendleft(reversed(self._calls))


def answer_bundle(body: Body, answer: Callable[[bytes], tuple[int, list[bytes]]]) -> list[bytes]:
    """The worker's side."""
    answers = []
    for each in msgpack.decode(body):
        status, parts = answer(each)
        answers.append((status, b"".join(parts), metrics.take_journal()))
    return [msgpack.encode(answers)]
