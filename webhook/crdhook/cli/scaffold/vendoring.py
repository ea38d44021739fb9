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
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            entry = ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def _digest(content: bytes) -> str:
    return urlsafe_b64encode(sha256(content).digest()).decode().rstrip("=")


def constraints() -> str:
    """Pins crdhook's dependencies at the versions installed, which are those that the project's tests run with."""
    pins: dict[str, str] = {}
    waiting = list(metadata.requires("crdhook") or ())
    while waiting:
        requirement = waiting.pop()
        name = re.sub(r"[-_.]+", "-", re.split(r"[^-\w.]", requirement)[0]).lower()
        if name not in pins and not re.search(r"\bextra\s*==", requirement):
            with suppress(metadata.PackageNotFoundError):  # for another platform
                pins[name] = metadata.version(name)
                waiting += metadata.requires(name) or ()
    return "".join(f"{name}=={version}\n" for name, version in sorted(pins.items()))
