import pytest
from click.testing import CliRunner

from crdhook.cli.main import main


@pytest.fixture
def crdhook(request, tmp_path, monkeypatch):
    """Runs a command in an empty folder, with one of the repository's apps."""
    monkeypatch.chdir(tmp_path)

    def run(*args, app="conversions", stdin=None):
        arguments = [*args, f"--app={request.config.rootpath / app}"]
        return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)

    return run
