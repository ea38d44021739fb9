import pytest
from click.testing import CliRunner

from crdhook.cli.main import main


@pytest.fixture
def run():
    """Run a crdhook command in process. Any exception but an exit fails the test."""
    return lambda *args: CliRunner().invoke(main, [*map(str, args)], catch_exceptions=False)
