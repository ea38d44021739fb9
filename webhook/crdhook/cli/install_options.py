"""What `manifests` and `chart` share: the values, from files and from flags, and the app's path in the image."""

import re
from pathlib import Path

import click

from crdhook.app.loading import App
from crdhook.cli.check_modes import mode_fault
from crdhook.errors import CrdhookError
from crdhook.files.documents import Document, read_documents
from crdhook.files.sources import FileError, read_source
from crdhook.install.derived import check_modes
from crdhook.install.values import faults, overlaid, with_defaults
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object

_IMAGE = re.compile(r"(?P<repository>\S+?)(?::(?P<tag>[^\s:/@]+))?(?:@(?P<digest>\S+))?")

values_option = click.option(
    "-f",
    "--values",
    "values_files",
    multiple=True,
    metavar="FILE",
    type=click.Path(allow_dash=True),
    help="Helm values, or - for stdin. May be repeated: later files win, and flags win over all.",
)
image_option = click.option("--image", help="The image built from the Dockerfile. Default: crdhook:dev.")


def read_values(paths: tuple[str, ...], image: str | None, app: App) -> Object:
    """Complete values from the files and `--image`. Raises with the file and the line of each that is wrong."""
    documents = [document for path in paths for document in read_documents(read_source(path))]
    given: Object = {}
    for document in documents:
        if not isinstance(document.root.value, dict):
            raise FileError(document.source.name, document.line, "must be a map of values, such as `replicas: 3`")
        given = overlaid(given, document.root.value)
    values = with_defaults(given)
    _require_valid(values, documents, app)
    if image is not None:
        values = overlaid(values, {"image": _image_values(image)})
    return values


def _require_valid(values: Object, documents: list[Document], app: App) -> None:
    found = list(faults(values))
    if not found:
        reasons = {name: mode_fault(app, name, mode) for name, mode in check_modes(values).items()}
        found = [(("checkModes", name), f"cannot be set: {reason}") for name, reason in reasons.items() if reason]
    errors = []
    for path, message in found:
        # The last document that has the value is the one that counts.
        document = next((each for each in reversed(documents) if each.locate(path)[1]), documents[-1])
        errors.append(str(FileError(document.source.name, document.locate(path)[0], f"{show(path)} {message}")))
    if errors:
        raise CrdhookError("\n".join(errors))


def _image_values(image: str) -> Object:
    """`example.com:5000/hooks:1` gives the repository `example.com:5000/hooks`, the tag `1`, and no digest."""
    match = _IMAGE.fullmatch(image)
    if not match:
        raise click.BadParameter(f"{image!r} is not an image's name", param_hint="'--image'")
    return match.groupdict("")


def path_in_image(location: str) -> str | None:
    """The `--app` for the server in its image, or None for the default.

    The Dockerfile copies the app to the same relative path. An app from elsewhere must be put there as `conversions`.
    """
    path = Path(location)
    if path.is_absolute() or ".." in path.parts or path == Path("conversions"):
        return None
    return path.as_posix()
