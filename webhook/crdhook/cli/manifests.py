"""`crdhook manifests`: print the objects of an install."""

import json
from typing import Any

import click
from click.core import ParameterSource

from crdhook.admission.checks import Modes
from crdhook.app.kind import Kind
from crdhook.app.loading import load_app
from crdhook.cli.check_modes import check_mode_option, require_checks
from crdhook.cli.install_options import image_option, path_in_image, read_values, values_option
from crdhook.cli.options import app_option
from crdhook.cli.policy_options import policy_options
from crdhook.errors import CrdhookError
from crdhook.files.emit import dump
from crdhook.install import manifests
from crdhook.install.names import OWN_NAMESPACE, Service
from crdhook.install.slots import fill
from crdhook.install.webhooks import Address, Policy, conversion_patch, needs_conversion
from crdhook.jsontree.values import Object, encode, member
from crdhook.schema.selector import parse_selector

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
def command(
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
