"""Ending a process whose event loop is frozen, as it is while a C call keeps the GIL.

Such a process can neither log nor act on SIGTERM. So nothing here needs the GIL: it is set up in advance, and goes off
unless the loop keeps putting it off. It prints the stack of every thread, and exits with an error.
"""

import ctypes
import faulthandler
import signal
import sys
from time import monotonic

_CPU_SECONDS = 8
_SECONDS = 30
"""For a freeze that computes nothing. It is long, as it also counts while the process is merely paused."""
_EXIT_SECONDS = 5


class LastResort:
    def __init__(self) -> None:
        self._renew_at = 0.0

    def arm(self) -> None:
        if sys.platform != "win32":
            # The signal's default action would not end a container's first process.
            libc = ctypes.CDLL(None)
            libc.signal(signal.SIGVTALRM, libc._exit)
            faulthandler.register(signal.SIGVTALRM, chain=True)
        self.put_off()

    def put_off(self) -> None:
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
        if monotonic() >= self._renew_at:  # each renewal starts a thread
            self._renew_at = monotonic() + 1
            faulthandler.dump_traceback_later(_SECONDS, exit=True)

    @staticmethod
    def go_off() -> None:
        signal.raise_signal(signal.SIGVTALRM)

    @staticmethod
    def expect_exit() -> None:
        """Python's exit waits for threads that users' code has started, and those may be stuck too."""
        faulthandler.dump_traceback_later(_EXIT_SECONDS, exit=True)
