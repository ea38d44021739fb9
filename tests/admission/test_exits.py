"""An exit, an interrupt or a cancellation in a user's code is that code's failure."""

import asyncio
import signal
import sys

import pytest

from support.apps.kinds import as_model
from support.reviews import review
from support.sketch import thing


def exits():
    sys.exit(3)


def interrupts():
    raise KeyboardInterrupt


def cancels():
    raise asyncio.CancelledError


def hooks(fail):
    def plain(obj):
        fail()

    def generator(obj):
        yield fail()

    async def coroutine(obj):
        fail()

    async def stream(obj):
        yield fail()

    async def in_a_task(obj):
        await asyncio.create_task(coroutine(obj))

    return [plain, generator, coroutine, stream, in_a_task]


def denials(role, hook):
    resource = as_model()
    getattr(resource, role)("v1")(hook)
    return review(resource, "validate" if role == "check" else "mutate", thing("v1", {})).denials


async def fine(obj):
    await asyncio.sleep(0)


@pytest.mark.parametrize("role", ["check", "mutate"])
@pytest.mark.parametrize(
    ("fail", "name"), [(exits, "SystemExit"), (interrupts, "KeyboardInterrupt"), (cancels, "CancelledError")]
)
def test_it_denies_and_async_hooks_go_on_working(role, fail, name):
    for hook in hooks(fail):
        [message] = denials(role, hook)
        assert f"{hook.__name__} raised {name}" in message
        assert denials(role, fine) == []


def test_a_real_ctrl_c_still_stops_the_run():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            denials("check", lambda obj: signal.raise_signal(signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, previous)
