"""Write the generated files of manifests/, from the repository's own app."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def _printed(*flags):
    command = [sys.executable, "-m", "crdhook", "manifests", *flags]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def generated():
    """Each file's text, by its path."""
    texts = {"server.yaml": _printed(), "crds.yaml": _printed("--only=crds")}
    monitors = _printed("--only=monitoring").split("---\n")
    for name, text in zip(("podmonitor", "alerts", "dashboard"), monitors, strict=True):
        texts[f"monitoring/{name}.yaml"] = text
    return {ROOT / "manifests" / name: text for name, text in texts.items()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
