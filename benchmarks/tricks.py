"""What each trick of crdhook/server/tuning.py gains: a server without it, beside one as shipped."""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import strain
from benchmarks.harness import Bench, alternate, body, table
from crdhook.testing.apiserver.server import Server

Measure = Callable[[Bench, ProcessPoolExecutor, Server], float]

_APP = """
import asyncio, gc, sys
from crdhook.conversion.step.direction import Direction
from crdhook.models import instances
from crdhook.app.resource import kind_of
from crdhook.server import tuning
from crdhook.server import envelopes
from conversions.trainjob import trainjob
{switch_off}
"""
_THREADED_CHECKS = """
for check in kind_of(trainjob).admission.checks:
    check.inline = False
"""
_MODEL_CONSTRUCT = """
def build(self, data, built):
    if type(data) is not dict:
        return data
    if id(data) in built and type(built[id(data)][0]) is self.model:
        return built[id(data)][0]
    known = [(*self.fields[key], value) for key, value in data.items() if key in self.fields]
    values = {name: make(value, built) if make else value for name, make, value in known}
    built[id(data)] = self.model.model_construct(**values), data
    return built[id(data)][0]
instances.Layout.build = build
instances.layout_of.cache_clear()
"""


def median(name: str, path: str = "/convert", callers: int = 1) -> Measure:
    return lambda bench, _, server: bench.load(server.port, body(name), 2000 * min(callers, 3), callers, path)["p50_ms"]


def longest_wait(path: str) -> Measure:
    """Of small calls, while large reviews arrive."""

    def measure(bench: Bench, senders: ProcessPoolExecutor, server: Server) -> float:
        review = bench.batch(6800) if path == "/convert" else strain.largest_update(bench, strain.MANY_VARIABLES)
        ca_file = bench.certs / "ca.crt"
        sending = senders.submit(strain.send, server.port, ca_file, path, review, 1, 1 if path == "/convert" else 3)
        wait = strain.longest_wait(server, ca_file, sending.done)
        review.unlink()
        return wait

    return measure


SMALL = "1 KB conversion", median("convert-1kb")
TEN_CALLERS = "1 KB conversion, 10 callers", median("convert-1kb", callers=10)
TEN_KB = "10 KB conversion", median("convert-10kb")
UPDATE = "UPDATE", median("validate-update", "/validate")
BESIDE_BATCH = "Longest wait beside a 67 MB conversion", longest_wait("/convert")
BESIDE_UPDATE = "Longest wait beside 3 MB UPDATEs", longest_wait("/validate")

TRICKS = [
    ("Small reviews on the event loop", "tuning.ON_LOOP_BYTES = 0", SMALL),
    ("Inline checks", _THREADED_CHECKS, UPDATE),
    ("Decoding only what rules name", "tuning.DECODE_WHOLE_BYTES = 1 << 30", TEN_KB),
    ("No way back for plain renames", "Direction._tracks_loss = False", SMALL),
    ("uvloop", "tuning.new_event_loop = asyncio.new_event_loop", TEN_CALLERS),
    ("aiofastnet", "tuning.server_factory = lambda buffer_size: asyncio.get_running_loop().create_server", TEN_CALLERS),
    ("The shortcut past aiohttp's task", "tuning.SHORTCUT_BYTES = 0", SMALL),
    ("Writing replies together", "tuning.write_later = lambda loop: lambda write, reply: write(reply)", TEN_CALLERS),
    ("pydantic's slots", _MODEL_CONSTRUCT, UPDATE),
    ("Hooked keys", "envelopes._LONG_CONVERSION = 1 << 30", BESIDE_BATCH),
    ("The switch interval", "tuning._SWITCH_SECONDS = 0.005", BESIDE_BATCH),
    ("Freezing and thresholds", "gc.freeze = lambda: None; tuning._COLLECT_AFTER = gc.get_threshold()", BESIDE_UPDATE),
]


def app_without(bench: Bench, switch_off: str) -> Path:
    path = bench.folder / f"without_{abs(hash(switch_off))}.py"
    path.write_text(_APP.format(switch_off=switch_off))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5)
    turns = parser.parse_args().turns
    columns = "Trick", "Measure", "Without, ms", "With, ms", "Ratio"
    with Bench() as bench, table(*columns) as row, strain.polite_senders() as senders:
        shipped = bench.crdhook()
        for trick, switch_off, (name, measure) in TRICKS:
            with bench.crdhook(app=app_without(bench, switch_off)) as plain:
                runs = (partial(measure, bench, senders, server) for server in (plain, shipped))
                without, with_it = alternate(*runs, turns)
            row(trick, name, f"{without:.3f}", f"{with_it:.3f}", f"{without / with_it:.2f}")


if __name__ == "__main__":
    main()
