"""Every trick that is there for speed alone. Anything that is not listed here is meant to be plain code.

`make bench-tricks` turns each off in turn. Beside each trick stands the time without it over the time with it, for a
1 KB conversion unless it says otherwise; a few turns can be 0.3 off. Each has a test in tests/server. Those that rest
on a library's internals have an upper bound in pyproject.toml, at the minor version that those tests pass with.

Three tricks live below the server, and so cannot import this file:

- `inline=True` keeps a check or mutator on the event loop. On a thread: an UPDATE takes 1.27.
- models/instances.py sets the private slots of pydantic's BaseModel. With `model_construct`: an UPDATE takes 1.20.
- `Program.tracks_loss`, in conversion/step/direction.py, spares a step of plain renames the way back, which looks for
  losses. Always going back: 1.27.
"""

import asyncio
import gc
import sys
from collections.abc import Awaitable, Callable, Hashable
from functools import partial

ON_LOOP_BYTES = 16384
"""A review up to this size is answered on the event loop, unless it has a check or mutator that is not `inline`.

That is short work even if all of it is list items with a stash. On a thread: 1.63.
"""

ON_LOOP_INFLATED_BYTES = 16384
"""A compressed stash makes a short review long work. Once its stashes expand past this, it moves to a thread."""

ON_LOOP_LEVELS = 2048
"""So does deep nesting, because comparing deep values takes quadratic time."""

SHORTCUT_BYTES = 16384
"""A call up to this size is answered straight from aiohttp's parser, with ready-made headers: see shortcut.py.

That rests on the private fields of aiohttp's RequestHandler. Through its task and `web.Response`: 1.34.
"""

DECODE_WHOLE_BYTES = 2048
"""Of a conversion review above this size, only what the rules name is decoded. The rest is copied as bytes.

Below it, picking out those fields costs more than it saves. Decoding everything: 10 KB take 1.13.
"""

_SWITCH_SECONDS = 0.0005
"""How long the event loop waits for each turn while a thread computes. A call takes several turns.

With Python's 5 ms: the longest wait beside a large review is 3.0.
"""

_COLLECT_AFTER = (10_000, 5, 20)
"""A full garbage collection holds every thread while it walks all that a large review has allocated.

With these thresholds one comes at most every million allocations that are not freed, which also bounds the garbage that
can wait for it. With Python's, and nothing frozen: the longest wait beside large updates is 2.1.
"""


def tune_interpreter() -> None:
    """Call it once the app has loaded: what exists by then lives for good, and no collection need look at it."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.collect()
    gc.freeze()
    gc.set_threshold(*_COLLECT_AFTER)


def new_event_loop() -> asyncio.AbstractEventLoop:
    """uvloop's. With asyncio's own: 10 callers take 1.32."""
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def server_factory(buffer_size: int) -> Callable[..., Awaitable[asyncio.Server]]:
    """`create_server` from aiofastnet, whose TLS transport is compiled. With the loop's own: 10 callers take 1.11.

    Each connection has two buffers of `buffer_size`.
    """
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":
        return loop.create_server
    import aiofastnet

    return partial(aiofastnet.create_server, loop, ssl_incoming_bio_size=buffer_size, ssl_outgoing_bio_size=buffer_size)


def write_later(loop: asyncio.AbstractEventLoop) -> Callable[[Callable[[bytes], None], bytes], object]:
    """The shortcut writes a reply once the other connections that are ready have had their turn.

    A write wakes the caller's process, and waking it once for several replies costs less than once for each.
    Writing at once: 10 callers take 1.27, over 15 turns.
    """
    return loop.call_soon


class HookedKey(Hashable):
    """Passes for `str` with msgspec, which takes it as the type of a dict's keys and calls `dec_hook` for each.

    That call into Python lets other threads run in the middle of a long decode.
    With plain `str`: the longest wait beside a large review is 2.9.
    """


HookedKey.register(str)
