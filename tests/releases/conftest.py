import subprocess
from functools import cache

import pytest

from support import ROOT

RELEASES = {"0.1.0": "a052daca18b17f730fb8e2856a523f89e5cf8a34", "0.2.0": "c764d95"}


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Gives a folder for PYTHONPATH, with that release of crdhook from git history."""

    @cache
    def unpack(version):
        folder = tmp_path_factory.mktemp("release")
        archive = subprocess.check_output(["git", "archive", RELEASES[version], "webhook"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        return folder / "webhook"

    return unpack
