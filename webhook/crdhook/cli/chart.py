"""`crdhook chart`: write a Helm chart for the app."""

import re
import shlex
from pathlib import Path

import click

from crdhook.app.loading import load_app
from crdhook.cli.check_modes import allowed_modes
from crdhook.cli.install_options import image_option, path_in_image, read_values, values_option
from crdhook.cli.options import app_option
from crdhook.errors import CrdhookError
from crdhook.install.chart import MARK, chart
from crdhook.install.names import OWN_NAMESPACE

_NAME = re.compile(r"[a-z]([-a-z0-9]{0,51}[a-z0-9])?")
_VERSION = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+(-[-.0-9A-Za-z]+)?(\+[-.0-9A-Za-z]+)?")


@click.command("chart")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@app_option
@values_option
@image_option
@click.option("--name", default="crdhook", show_default=True, help="The chart's name.")
@click.option("--version", default="0.1.0", show_default=True, help="The chart's version.")
def command(
    folder: Path, app_location: str, values_files: tuple[str, ...], image: str | None, name: str, version: str
) -> None:
    """Write a Helm chart with the same objects as `crdhook manifests` prints, and the same values.

    --values and --image set the chart's defaults. Run it again for each release: it overwrites a chart that it wrote,
    and nothing else.
    """
    if not _NAME.fullmatch(name):
        raise click.BadParameter(
            "use up to 53 lower-case letters, digits and '-', from a letter", param_hint="'--name'"
        )
    if not _VERSION.fullmatch(version):
        raise click.BadParameter("Helm needs a semantic version, such as 1.2.0", param_hint="'--version'")
    app = load_app(app_location)
    defaults = read_values(values_files, image, app)
    metadata = {"name": name, "version": version}
    files = chart(app.kinds, path_in_image(app_location), metadata, defaults, allowed_modes(app))
    _require_ours(folder, list(files))
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())
        click.echo(f"wrote {folder / path}")
    location = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")  # else Helm sees REPOSITORY/CHART
    click.echo(f"\nNext: helm install {name} {location} -n {OWN_NAMESPACE} --create-namespace", err=True)


def _require_ours(folder: Path, paths: list[str]) -> None:
    """Refuse to overwrite what someone wrote by hand."""
    for path in (folder / "Chart.yaml", folder / "values.yaml"):
        if path.exists() and not path.read_bytes().startswith(MARK.strip().encode()):
            raise CrdhookError(f"{path} is not from `crdhook chart`, so nothing was written; name another folder")
    if (folder / "Chart.yaml").exists():
        return
    for name in paths:
        if (folder / name).exists():
            raise CrdhookError(f"{folder / name} exists, so nothing was written; name another folder")
