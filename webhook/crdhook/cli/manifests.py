"""`crdhook manifests`"""

import json
from pathlib import Path

import click

from crdhook.app import load_app
from crdhook.cli.cluster_flags import policy_options
from crdhook.cli.options import app_option
from crdhook.errors import CrdhookError
from crdhook.files.emit import dump
from crdhook.install import manifests
from crdhook.install.names import Service
from crdhook.install.webhooks import Address, Policy, conversion_patch, needs_conversion
from crdhook.jsontree.values import Object, encode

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
@policy_options
def command(
    app_location: str, namespace: str, name: str, image: str, only: str | None, output: str, policy: Policy
) -> None:
    """Print everything that an install needs, the same bytes every time.

    crdhook manifests --image REGISTRY/NAME:TAG | kubectl apply -f -
    """
    try:
        service = Service(namespace, name)
    except CrdhookError as error:
        raise click.UsageError(str(error)) from None
    if not name[0].isalpha():
        raise click.BadParameter("a Service's name must start with a letter", param_hint="'--name'")
    if image.split() != [image]:
        raise click.BadParameter(f"{image!r} is not an image's name", param_hint="'--image'")
    kinds = load_app(app_location).kinds
    objects: list[Object] = []
    if only == "patch":
        if not any(map(needs_conversion, kinds)):
            raise CrdhookError("every kind of this app has one version, so no CRD needs a conversion patch")
        objects = [conversion_patch(Address(service))]
    if only in (None, "server"):
        objects = manifests.server(kinds, service, image, policy, _path_in_image(app_location))
    if only in (None, "crds"):
        objects[1:1] = crds = manifests.crds(kinds, service)
        for crd in crds:
            if len(encode(crd)) > _ANNOTATION_BYTES * 0.9:
                click.echo(f"{crd['metadata']['name']} is large: use `kubectl apply --server-side`", err=True)
    if output == "yaml":
        click.echo("\n---\n".join(dump(obj).removesuffix("\n") for obj in objects))
    else:
        whole = objects[0] if len(objects) == 1 else {"apiVersion": "v1", "kind": "List", "items": objects}
        click.echo(json.dumps(whole, indent=2))


def _path_in_image(location: str) -> str | None:
    """The Dockerfile copies the app to the same relative path. Any other app must be put there as `conversions`."""
    path = Path(location)
    return None if path.is_absolute() or ".." in path.parts or path == Path("conversions") else path.as_posix()
