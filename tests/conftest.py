import pytest
from click.testing import CliRunner

# Importing the fixtures, rather than naming a plugin, works whether or not the entry point is installed.
from crdhook.testing.plugin import *  # noqa: F403
from support import main
from support.rig import Rig

SLOW_FILES = ("test_newcomer.py", "test_twin.py", "test_twin_faults.py", "test_lossless.py", "test_examples.py")


def pytest_collection_modifyitems(items):
    """A file stays with one process, so a slow one at the end would leave the others idle."""
    items.sort(key=lambda item: item.path.name not in SLOW_FILES)


@pytest.fixture
def rig(empty_cluster, tmp_path):
    rig = Rig(empty_cluster, tmp_path)
    yield rig
    rig.balancer.shutdown()
    rig.balancer.server_close()


@pytest.fixture
def crdhook(request, tmp_path, monkeypatch):
    """Runs a command in an empty folder, with one of the repository's apps."""
    monkeypatch.chdir(tmp_path)

    def run(*args, app="conversions", stdin=None):
        arguments = [*args, f"--app={request.config.rootpath / app}"]
        return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)

    return run


@pytest.fixture
def run():
    """Run a crdhook command in process. Any exception but an exit fails the test."""
    return lambda *args: CliRunner().invoke(main, [*map(str, args)], catch_exceptions=False)
