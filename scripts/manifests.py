"""Write the generated files of manifests/, from the repository's own app."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def _printed(part):
    command = [sys.executable, "-m", "crdhook", "manifests", f"--only={part}"]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def generated():
    """Each file's text, by its path."""
    texts = {f"{part}.yaml": _printed(part) for part in ("crds", "server")}
    for name, text in zip(("podmonitor", "alerts", "dashboard"), _printed("monitoring").split("---\n"), strict=True):
        texts[f"monitoring/{name}.yaml"] = text
    return {ROOT / "manifests" / name: text for name, text in texts.items()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
