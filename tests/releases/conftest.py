import subprocess
import sys
from pathlib import Path

import pytest

FIRST_RELEASE = "a052daca18b17f730fb8e2856a523f89e5cf8a34"


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """A folder for PYTHONPATH, with crdhook 0.1.0 installed from git history."""
    folder = tmp_path_factory.mktemp("first-release")
    source, site = folder / "source.tar.gz", folder / "site"
    archive = ["git", "archive", "--prefix=crdhook/", f"--output={source}", FIRST_RELEASE]
    subprocess.run(archive, cwd=Path(__file__).parents[2], check=True)
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", f"--target={site}", source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return site
