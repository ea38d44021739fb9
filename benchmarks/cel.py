"""How long `crdhook validate` takes, start-up included, on many objects of a kind that has many CEL rules.

python -m benchmarks.cel              a kind of its own
python -m benchmarks.cel CRD OBJECT   copies of the first object in a file
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.harness import table
from crdhook.files.scalars import dump

HERE = Path(__file__).parent / "bodies"


def seconds(crd: Path, example: Path, count: int) -> float:
    obj = next(filter(None, yaml.safe_load_all(example.read_text())))
    text = dump(obj | {"metadata": {"name": "NAME"}})
    with tempfile.TemporaryDirectory() as name:
        app, objects = Path(name, "app.py"), Path(name, "objects.yaml")
        app.write_text(f"from crdhook import Resource\nkind = Resource.from_crd({str(crd.resolve())!r})\n")
        objects.write_text("---\n".join(text.replace("NAME", f"object-{number}") for number in range(count)))
        started = time.perf_counter()
        command = [sys.executable, "-m", "crdhook", "validate", str(objects), f"--app={app}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        elapsed = time.perf_counter() - started
    if not done.stderr.endswith(f"{count} valid, 0 invalid\n"):
        sys.exit(f"the objects must be valid:\n{done.stdout[:2000]}{done.stderr[-2000:]}")
    return elapsed


if __name__ == "__main__":
    crd, example = map(Path, sys.argv[1:] or (HERE / "route.crd.yaml", HERE / "route.yaml"))
    with table("Objects", "Seconds") as row:
        for count in (1000, 10000):
            row(f"{count:,}", f"{seconds(crd, example, count):.1f}")
