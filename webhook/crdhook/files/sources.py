"""Files, folders and standard input as text, and text back into files."""

import codecs
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from crdhook.errors import CrdhookError
from crdhook.problems import printable

MAX_BYTES = 16 << 20
"""Five objects of the largest size that the API server takes, or thousands of ordinary ones."""

STDIN = "-"
_SUFFIXES = (".yaml", ".yml", ".json")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class FileError(CrdhookError):
    """A fault in a file, as `file:line: message`."""

    def __init__(self, name: str, line: int | None, message: str) -> None:
        self.place = f"{name}:{line}" if line else name
        self.message = message
        super().__init__(printable(f"{self.place}: {message}"))


@dataclass(frozen=True)
class Source:
    """A file's text, and how to write it back as it was encoded."""

    name: str
    text: str
    encoding: str = "utf-8"
    mark: bytes = b""
    """The byte-order mark, which is not a part of `text`."""

    def write(self, text: str) -> None:
        """Replace the file in one step, keeping its encoding, its mode and any link to it."""
        try:
            self._replace(Path(self.name).resolve(), text)
        except OSError as error:
            raise FileError(self.name, None, f"cannot be written: {error.strerror}") from None

    def _replace(self, target: Path, text: str) -> None:
        descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=".crdhook-")
        try:
            with open(descriptor, "wb") as file:
                file.write(self.mark + text.encode(self.encoding))
                file.flush()
                os.fsync(descriptor)
            shutil.copymode(target, temporary)
            if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in a container, over a user's checkout
                shutil.chown(temporary, target.stat().st_uid, target.stat().st_gid)
            os.replace(temporary, target)
        finally:
            Path(temporary).unlink(missing_ok=True)


def find_files(paths: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each file once, and whether it was named rather than found in a folder. Hidden entries are skipped."""
    seen = set()
    for path in paths:
        named = path == STDIN or not os.path.isdir(path)
        names = [path] if named else _below(path)
        for name in names:
            real_path = os.path.realpath(name)
            if real_path not in seen:
                seen.add(real_path)
                yield name, named


def _below(folder: str) -> Iterator[str]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _below(entry.path)
        elif entry.name.lower().endswith(_SUFFIXES) and entry.is_file():
            yield os.path.normpath(entry.path)


def read_source(path: str) -> Source:
    """The text of a file, or of standard input for `-`. Raises `FileError`."""
    name = "<stdin>" if path == STDIN else path
    try:
        if path == STDIN:
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FileError(name, None, f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise FileError(name, None, f"is larger than {MAX_BYTES >> 20} MiB; split it")
    return _decode(name, data)


def _decode(name: str, data: bytes) -> Source:
    mark, encoding = next((known for known in _MARKS if data.startswith(known[0])), (b"", "utf-8"))
    if encoding == "utf-32" or (not mark and b"\0" in data[:4]):
        raise FileError(name, 1, "is binary, UTF-32, or UTF-16 without a byte-order mark; save it as UTF-8")
    data = data[len(mark) :]
    try:
        return Source(name, data.decode(encoding), encoding, mark)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding).count("\n") + 1
        message = f"the byte 0x{data[error.start]:02x} is not {encoding.upper()}; save the file as UTF-8"
        raise FileError(name, line, message) from None
