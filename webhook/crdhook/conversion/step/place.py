"""Where in the user's code a rule was written."""

import inspect
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Place:
    file: str = ""
    line: int = 0

    def short_file(self) -> str:
        """Relative to the working directory, if it is below that."""
        path, here = Path(self.file), Path.cwd()
        return str(path.relative_to(here)) if path.is_relative_to(here) else self.file

    def __str__(self) -> str:
        return f"{self.short_file()}:{self.line}"


def callers_place() -> Place:
    """The innermost call from outside crdhook."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("crdhook."):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno) if frame else Place()
