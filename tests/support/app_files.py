"""Between the resources that a test holds and the app files that commands take."""

import json
import tempfile
from pathlib import Path

from click.testing import CliRunner

from crdhook.app.loading import load_app
from support import main

HELD = []
_FOLDER = tempfile.TemporaryDirectory(prefix="crdhook-test-")


def resources_of(location):
    return load_app(location).resources


def app_file(resource):
    """An app with this resource, for a command that runs in the test's own process."""
    HELD.append(resource)
    path = Path(tempfile.mkdtemp(prefix="app", dir=_FOLDER.name), "app.py")
    path.write_text(f"from support.app_files import HELD\nresource = HELD[{len(HELD) - 1}]\n")
    return path


def printed(command, app, *arguments, stdin=None):
    """The JSON that a command prints, given a resource or an app file. `stdin` is an object."""
    arguments = [command, "-ojson", f"--app={app if isinstance(app, Path) else app_file(app)}", *map(str, arguments)]
    done = CliRunner().invoke(main, arguments, input=json.dumps(stdin), catch_exceptions=False)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def checked(resource, count, samples=()):
    """The findings of `crdhook check`."""
    app = app_file(resource)
    (app.parent / "samples").mkdir()
    for number, sample in enumerate(samples):
        (app.parent / f"samples/{number}.json").write_text(json.dumps(sample))
    [report] = printed("check", app, f"--count={count}")["resources"]
    return report["findings"]


def at_level(level, findings):
    return [each for each in findings if each["level"] == level]
