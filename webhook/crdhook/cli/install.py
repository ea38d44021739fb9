"""`crdhook manifests` and `crdhook chart`: the objects of an install."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from crdhook.admission.checks import Modes
from crdhook.app import Kind
from crdhook.app.loading import App, load_app
from crdhook.cli.options import allowed_modes, app_option, check_mode_option, mode_fault, policy_options, require_checks
from crdhook.errors import CrdhookError
from crdhook.files.documents import Document, read_documents
from crdhook.files.scalars import dump
from crdhook.files.sources import FileError, read_source
from crdhook.install import manifests
from crdhook.install.chart import MARK, chart
from crdhook.install.names import OWN_NAMESPACE, Service
from crdhook.install.slots import check_modes, fill
from crdhook.install.values import faults, overlaid, with_defaults
from crdhook.install.webhooks import Address, Policy, conversion_patch, needs_conversion
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object, encode, member
from crdhook.schema.objectmeta import parse_selector

# What `manifests` and `chart` share: the values, from files and from flags, and the app's path in the image.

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


# `crdhook manifests`: print the objects of an install.

_ANNOTATION_BYTES = 262_144  # client-side apply keeps a copy of the object in an annotation


@click.command("manifests")
@app_option
@values_option
@click.option("-n", "--namespace", help=f"Where the server runs. Default: {OWN_NAMESPACE}.")
@click.option("--name", help="Of the Deployment and the Service. Default: crdhook.")
@image_option
@click.option(
    "--only",
    type=click.Choice(["crds", "server", "monitoring", "patch"]),
    help="One part: the CRDs; all but the CRDs; the PodMonitor, alerts and dashboard; "
    "or the spec.conversion merge patch for a CRD that another chart owns.",
)
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", show_default=True)
@check_mode_option
@policy_options
def manifests_command(
    app_location: str,
    values_files: tuple[str, ...],
    namespace: str | None,
    name: str | None,
    image: str | None,
    only: str | None,
    output: str,
    check_modes: Modes,
    policy: Policy,
) -> None:
    """Print everything that an install needs, the same bytes every time.

    crdhook manifests --image REGISTRY/NAME:TAG | kubectl apply -f -
    """
    app = load_app(app_location)
    require_checks(app, check_modes)
    values = read_values(values_files, image, app) | _policy_values(policy)
    values["checkModes"] = {**values.get("checkModes", {}), **check_modes}
    if only == "server":
        values["crds"] = {"create": False}
    service = _service(namespace, name, values)
    objects = fill(_part(only, app.kinds, service, path_in_image(app_location)), values)
    for obj in objects:
        if obj.get("kind") == "CustomResourceDefinition" and len(encode(obj)) > _ANNOTATION_BYTES * 0.9:
            click.echo(f"{obj['metadata']['name']} is large: use `kubectl apply --server-side`", err=True)
    click.echo(_formatted(objects, output))


def _policy_values(policy: Policy) -> Object:
    """The values for those of the admission flags that were given."""
    by_flag: dict[str, tuple[str, Any]] = {
        "failure_policy": ("failurePolicy", policy.failure),
        "timeout": ("timeoutSeconds", policy.timeout),
        "namespace_selector": ("namespaceSelector", parse_selector(policy.namespace_selector)),
    }
    source = click.get_current_context().get_parameter_source
    return dict(entry for flag, entry in by_flag.items() if source(flag) is not ParameterSource.DEFAULT)


def _service(namespace: str | None, name: str | None, values: Object) -> Service:
    if namespace is None:
        namespace = member(values, "namespace", "name") or OWN_NAMESPACE
    if name is None:
        name = values.get("fullnameOverride") or "crdhook"
    try:
        service = Service(namespace, name)
    except CrdhookError as error:
        raise click.UsageError(str(error)) from None
    if not name[0].isalpha():
        raise click.BadParameter("a Service's name must start with a letter", param_hint="'--name'")
    return service


def _part(only: str | None, kinds: list[Kind], service: Service, app: str | None) -> list[Any]:
    """The objects that `--only` asks for. Asking for the CRDs or for monitoring overrides their switches."""
    if only == "crds":
        return manifests.crds(kinds, service)
    if only == "monitoring":
        return list(manifests.monitors(service).values())
    if only == "patch":
        if not any(map(needs_conversion, kinds)):
            raise CrdhookError(
                "this app converts no kind that has several versions, so no CRD needs a conversion patch"
            )
        return [conversion_patch(Address(service))]
    parts = manifests.everything(kinds, service, app)
    return [obj for objects in parts.values() for obj in objects]


def _formatted(objects: list[Object], output: str) -> str:
    if output == "yaml":
        return "\n---\n".join(dump(obj).removesuffix("\n") for obj in objects)
    if len(objects) == 1:
        return json.dumps(objects[0], indent=2)
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=2)


# `crdhook chart`: write a Helm chart for the app.

_NAME = re.compile(r"[a-z]([-a-z0-9]{0,51}[a-z0-9])?")
_VERSION = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+(-[-.0-9A-Za-z]+)?(\+[-.0-9A-Za-z]+)?")


@click.command("chart")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@app_option
@values_option
@image_option
@click.option("--name", default="crdhook", show_default=True, help="The chart's name.")
@click.option("--version", default="0.1.0", show_default=True, help="The chart's version.")
def chart_command(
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
    for path in files:  # only now, since a closed pipe ends the command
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
