"""What tests in several folders share."""

import time
from importlib.metadata import entry_points
from pathlib import Path

ROOT = Path(__file__).parents[2]
APPS = Path(__file__).with_name("apps")
"""Apps that tests serve or load by file."""

main = entry_points(group="console_scripts")["crdhook"].load()
"""The `crdhook` command."""


def wait_for(condition, what, seconds=60):
    """The condition's first true result."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(pause := min(pause * 1.5, 0.2))
    return result
