"""The installed crdhook as a wheel, so that a project's image builds with no crdhook on a package index."""

import io
import re
from base64 import urlsafe_b64encode
from contextlib import suppress
from hashlib import sha256
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

_PACKAGE = Path(__file__).parents[2]
_WHEEL = "Wheel-Version: 1.0\nGenerator: crdhook\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def wheel() -> tuple[str, bytes]:
    """The file's name and content. The same installation gives the same bytes."""
    installed = metadata.distribution("crdhook")
    stem = f"crdhook-{installed.version}"
    sources = (path for path in sorted(_PACKAGE.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    members = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in sources}
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        members[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    members[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    rows = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in members.items()]
    members[record] = "".join([*rows, f"{record},,\n"]).encode()
    return f"{stem}-py3-none-any.whl", _zipped(members)


def _zipped(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            entry = ZipInfo(name)  # has a fixed date
            entry.external_attr = 0o100644 << 16  # a regular file, rw-r--r--
            archive.writestr(entry, content, ZIP_DEFLATED)
    return buffer.getvalue()


def _digest(content: bytes) -> str:
    """A hash as a wheel's RECORD spells it."""
    return urlsafe_b64encode(sha256(content).digest()).decode().rstrip("=")


def constraints() -> str:
    """Pins crdhook's dependencies at the versions installed, which are those that the project's tests run with."""
    pins: dict[str, str] = {}
    waiting = list(metadata.requires("crdhook") or ())
    while waiting:
        requirement = waiting.pop()
        name = _package_name(requirement)
        only_for_another_extra = re.search(r"\bextra\s*==(?!\s*['\"]cel['\"])", requirement)
        if name in pins or only_for_another_extra:
            continue
        with suppress(metadata.PackageNotFoundError):  # for another platform, or the CEL engine
            pins[name] = metadata.version(name)
            waiting += metadata.requires(name) or ()
    return "".join(f"{name}=={version}\n" for name, version in sorted(pins.items()))


def _package_name(requirement: str) -> str:
    """The normalised name: `Typing_Extensions>=4` gives `typing-extensions`."""
    name = re.split(r"[^-\w.]", requirement)[0]
    return re.sub(r"[-_.]+", "-", name).lower()
