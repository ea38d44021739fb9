import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def corpus():
    """Public CRDs with their upstream examples, which are not part of this repository."""
    folder = os.environ.get("CRDHOOK_CORPUS", "")
    if not folder or not Path(folder).is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("CRDHOOK_CORPUS does not name a folder of public CRDs; see CONTRIBUTING.md")
    return Path(folder)
