"""The manifests that an app keeps in its `samples` folder."""

from collections import defaultdict
from pathlib import Path

from crdhook.app.kind import Kind
from crdhook.app.loading import App
from crdhook.cli.inputs import Inputs
from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object


def samples_folder(location: Path) -> Path:
    """It is inside the app's folder, or beside its file."""
    app_folder = location.parent if location.is_file() else location
    return app_folder / "samples"


def read_samples(app: App, location: Path) -> dict[Kind, list[Object]]:
    """The objects of each kind. Faulty files are printed, and then raise `CrdhookError`."""
    folder = samples_folder(location)
    found: dict[Kind, list[Object]] = defaultdict(list)
    if not folder.is_dir():
        return found
    inputs = Inputs(app)
    for manifest in inputs.manifests([str(folder)], may_be_empty=True):
        if manifest.kind:
            found[manifest.kind].append(manifest.value)
    if inputs.errors:
        raise CrdhookError(f"mend the samples in {folder}, and run the command again")
    return found
