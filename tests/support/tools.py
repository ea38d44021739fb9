"""Programs that some tests need. Without one they are skipped, except in CI."""

import os
import shutil
import subprocess

import pytest


def tool(name, *args, check=True, **options):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH; `make test` installs it")
    done = subprocess.run([name, *map(str, args)], capture_output=True, text=True, timeout=600, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
