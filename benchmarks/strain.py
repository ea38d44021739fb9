"""How long small calls and probes wait, and how much memory is used, while large reviews arrive."""

import http.client
import json
import os
import ssl
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.harness import Bench, body, memory_samples, table
from crdhook.testing.control_plane import Server

MANY_VARIABLES = [{"name": f"V{number}", "value": "x"} for number in range(50_000)]


def polite_senders() -> ProcessPoolExecutor:
    """Real senders are on other machines, so these give way to the server and to the calls being timed."""
    return ProcessPoolExecutor(1, initializer=partial(os.nice, 19))


def connect(port: int, ca_file: Path) -> http.client.HTTPSConnection:
    return http.client.HTTPSConnection(
        "127.0.0.1", port, context=ssl.create_default_context(cafile=ca_file), timeout=90
    )


def send(port: int, ca_file: Path, path: str, review: Path, callers: int, calls: int) -> Counter[int]:
    """The statuses that callers get, each retrying a 429 as the API server does."""
    data = review.read_bytes()

    def call(_: int) -> list[int]:
        statuses: list[int] = []
        while not statuses or (statuses[-1] == 429 and len(statuses) <= 10):
            with closing(connect(port, ca_file)) as connection:
                connection.request("POST", path, data)
                response = connection.getresponse()
                while response.read(1 << 20):
                    pass
            statuses.append(response.status)
            time.sleep(int(response.getheader("Retry-After", "0")))
        return statuses

    with ThreadPoolExecutor(callers) as pool:
        return Counter(status for statuses in pool.map(call, range(calls)) for status in statuses)


def longest_wait(server: Server, ca_file: Path, done: Callable[[], bool]) -> float:
    """The slowest of small conversions, validations and probes, made one after another, in milliseconds."""
    reviews = [("/convert", body("convert-1kb").read_bytes()), ("/validate", body("validate-update").read_bytes())]

    def call(path: str, review: bytes) -> int:
        connection.request("POST", path, review)
        (response := connection.getresponse()).read()
        return response.status

    longest = 0.0
    with closing(connect(server.port, ca_file)) as connection:
        while not done():
            for attempt in (*(partial(call, *review) for review in reviews), lambda: server.probe("/readyz")[0]):
                began = time.perf_counter()
                assert attempt() == 200
                longest = max(longest, time.perf_counter() - began)
            time.sleep(0.002)
    return longest * 1000


def largest_update(bench: Bench, env: list[dict[str, str]]) -> Path:
    review = json.loads(body("validate-update").read_text())
    for name in ("object", "oldObject"):
        review["request"][name]["spec"]["env"] = env
    path = bench.folder / f"update-{len(env)}.json"
    # Go escapes this character, which is how 3 MiB objects make the largest bodies.
    path.write_text(json.dumps(review, separators=(",", ":")).replace("<", "\\u003c"))
    return path


def main() -> None:
    columns = "Large reviews", "MB each", "Callers", "Statuses", "Longest wait, ms", "Peak, MB"
    with Bench() as bench, table(*columns) as row, polite_senders() as senders:
        ca_file = bench.certs / "ca.crt"
        for name, path, review, callers, calls in (
            ("1,500 objects", "/convert", bench.batch(1500), 1, 20),
            ("6,800 objects", "/convert", bench.batch(6800), 1, 5),
            ("6,800 objects", "/convert", bench.batch(6800), 12, 12),
            ("1,500 objects", "/convert", bench.batch(1500), 30, 30),
            ("UPDATE of 50,000 list items", "/validate", largest_update(bench, MANY_VARIABLES), 1, 10),
            ("UPDATE of 50,000 list items", "/validate", largest_update(bench, MANY_VARIABLES), 20, 20),
            (
                "UPDATE of 3 MB of `<`",
                "/mutate",
                largest_update(bench, [{"name": "V", "value": "<" * 3_000_000}]),
                8,
                8,
            ),
        ):
            with bench.crdhook() as server, memory_samples(server) as memory:
                sending = senders.submit(send, server.port, ca_file, path, review, callers, calls)
                wait = longest_wait(server, ca_file, sending.done)
                statuses = ", ".join(f"{count} × {status}" for status, count in sorted(sending.result().items()))  # noqa: RUF001
                size, peak = review.stat().st_size / 1e6, max(memory)
                row(name, f"{size:.0f}", callers, statuses, f"{wait:.0f}", f"{peak:.0f}")


if __name__ == "__main__":
    main()
