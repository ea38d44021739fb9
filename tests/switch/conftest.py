import os
import shutil
import subprocess
from pathlib import Path

import pytest

from switch.go_webhook import GoWebhook


@pytest.fixture(scope="session")
def go_program(tmp_path_factory):
    if not shutil.which("go"):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("Go is not on PATH; run the tests through `scripts/with-tools go`")
    program = tmp_path_factory.mktemp("go") / "webhook"
    # Most of the time goes into compiling the standard library, and less of it without optimizing.
    build = ["go", "build", "-buildvcs=false", "-gcflags=all=-N -l", "-o", program, "."]
    subprocess.run(build, cwd=Path(__file__).with_name("gowebhook"), env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return program


@pytest.fixture
def go(go_program, empty_cluster, tmp_path):
    with GoWebhook(go_program, empty_cluster, tmp_path) as webhook:
        yield webhook
