"""`crdhook manifests`: print the objects of an install."""

import json
from pathlib import Path

import click

from crdhook.admission.modes import Modes
from crdhook.app import load_app
from crdhook.cli.check_modes import check_mode_option, require_checks
from crdhook.cli.options import app_option
from crdhook.cli.policy_options import policy_options
from crdhook.errors import CrdhookError
from crdhook.files.emit import dump
from crdhook.install import manifests
from crdhook.install.names import Service
from crdhook.install.webhooks import Address, Policy, conversion_patch, needs_conversion
from crdhook.jsontree.values import Object, encode
from crdhook.resource import Kind

_ANNOTATION_BYTES = 262_144  # client-side apply keeps a copy of the object in an annotation


@click.command("manifests")
@app_option
@click.option("-n", "--namespace", default=manifests.OWN_NAMESPACE, show_default=True, help="Where the server runs.")
@click.option("--name", default="crdhook", show_default=True, help="Of the Deployment and the Service.")
@click.option("--image", default="crdhook:dev", show_default=True, help="The image built from the Dockerfile.")
@click.option(
    "--only",
    type=click.Choice(["crds", "server", "patch"]),
    help="One part: the CRDs, all but the CRDs, or the spec.conversion merge patch for a CRD that a chart owns.",
)
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", show_default=True)
@check_mode_option
@policy_options
def command(
    app_location: str,
    namespace: str,
    name: str,
    image: str,
    only: str | None,
    output: str,
    check_modes: Modes,
    policy: Policy,
) -> None:
    """Print everything that an install needs, the same bytes every time.

    crdhook manifests --image REGISTRY/NAME:TAG | kubectl apply -f -
    """
    service = _service(namespace, name)
    if image.split() != [image]:
        raise click.BadParameter(f"{image!r} is not an image's name", param_hint="'--image'")
    app = load_app(app_location)
    require_checks(app, check_modes)
    kinds = app.kinds
    if only == "patch":
        if not any(map(needs_conversion, kinds)):
            raise CrdhookError(
                "this app converts no kind that has several versions, so no CRD needs a conversion patch"
            )
        objects = [conversion_patch(Address(service))]
    elif only == "crds":
        objects = _crds(kinds, service)
    else:
        objects = manifests.server(kinds, service, image, policy, _path_in_image(app_location), check_modes)
        if only != "server":
            objects[1:1] = _crds(kinds, service)  # after the Namespace
    click.echo(_formatted(objects, output))


def _service(namespace: str, name: str) -> Service:
    try:
        service = Service(namespace, name)
    except CrdhookError as error:
        raise click.UsageError(str(error)) from None
    if not name[0].isalpha():
        raise click.BadParameter("a Service's name must start with a letter", param_hint="'--name'")
    return service


def _crds(kinds: list[Kind], service: Service) -> list[Object]:
    """The CRDs, with a warning for each that may be too large for a plain `kubectl apply`."""
    crds = manifests.crds(kinds, service)
    for crd in crds:
        if len(encode(crd)) > _ANNOTATION_BYTES * 0.9:
            click.echo(f"{crd['metadata']['name']} is large: use `kubectl apply --server-side`", err=True)
    return crds


def _formatted(objects: list[Object], output: str) -> str:
    if output == "yaml":
        return "\n---\n".join(dump(obj).removesuffix("\n") for obj in objects)
    if len(objects) == 1:
        return json.dumps(objects[0], indent=2)
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=2)


def _path_in_image(location: str) -> str | None:
    """The `--app` for the server in its image, or None for the default.

    The Dockerfile copies the app to the same relative path. An app from elsewhere must be put there as `conversions`.
    """
    path = Path(location)
    if path.is_absolute() or ".." in path.parts or path == Path("conversions"):
        return None
    return path.as_posix()
