"""Between the resources that a test holds and the app files that commands take."""

import tempfile
from pathlib import Path

from crdhook.app.loading import load_app

HELD = []


def resources_of(location):
    return load_app(location).resources


def app_file(resource, folder):
    """An app with this resource, for a command that runs in the test's own process."""
    HELD.append(resource)
    path = Path(tempfile.mkdtemp(prefix="app", dir=folder), "app.py")
    path.write_text(f"from support.app_files import HELD\nresource = HELD[{len(HELD) - 1}]\n")
    return path
