"""`crdhook validate`: the API server's verdict on manifests, offline."""

from collections.abc import Iterable

import click

from crdhook.admission.simulate import submit
from crdhook.app import load_app
from crdhook.cli.inputs import Inputs, Manifest, paths_argument
from crdhook.cli.options import app_option
from crdhook.errors import CrdhookError
from crdhook.files.nodes import resolve
from crdhook.files.sources import STDIN
from crdhook.jsontree.values import Object, member
from crdhook.resource import Kind
from crdhook.schema.objectmeta import METADATA
from crdhook.schema.validation import Violation, shown
from crdhook.text import counted

_Identity = tuple[str, str, str]


@click.command("validate")
@paths_argument
@click.option(
    "--old",
    "old_paths",
    multiple=True,
    metavar="PATH",
    type=click.Path(allow_dash=True),
    help="The objects as they are now, in any version. One with the same kind, namespace and name makes an update.",
)
@app_option
def command(paths: tuple[str, ...], old_paths: tuple[str, ...], app_location: str) -> None:
    """Validate manifests as the API server would, offline.

    Each PATH is a YAML or JSON file, a folder of them, or - for standard input. Other kinds are skipped.
    Prints `file:line: field: message` for each error, and exits with 1 if there is one.
    """
    if STDIN in paths and STDIN in old_paths:
        raise click.UsageError("standard input can be read only once; give PATH or --old as a file")
    app = load_app(app_location)
    inputs = Inputs(app, as_results=True)
    stored = _stored(inputs, old_paths)
    valid = invalid = others = updates = 0
    with_rules: dict[str, None] = {}
    for manifest in (manifest for _, manifests in inputs.documents(paths) for manifest in manifests):
        if (kind := manifest.kind) is None:
            others += not manifest.faulty
            continue
        old = stored.get(_identity(kind, manifest.value))
        outcome = submit(kind.converter, kind.admission, manifest.value, old)
        for warning in outcome.warnings:
            click.echo(manifest.say(warning.path, warning.message, label="warning"), err=True)
        for error in sorted(outcome.errors, key=lambda error: manifest.document.locate(manifest.at + error.path)[0]):
            inputs.error(manifest.say(error.path, error.message + _hint(kind, manifest, error)))
        valid, invalid = valid + (not outcome.errors), invalid + bool(outcome.errors)
        updates += old is not None
        if outcome.skipped_rules:
            with_rules[kind.definition.name] = None
    for name in with_rules:
        note = f"note: the CEL rules of {name} were not evaluated; `kubectl apply --dry-run=server` evaluates them"
        click.echo(note, err=True)
    if old_paths and not updates:
        click.echo("warning: no object in --old has the kind, namespace and name of one validated", err=True)
    summary = [f"{valid} valid", f"{invalid} invalid"]
    summary += [counted(updates, "update")] if old_paths else []
    summary += [f"{others} of other kinds skipped"] if others else []
    summary += [f"{inputs.unreadable} unreadable"] if inputs.unreadable else []
    click.echo(", ".join(summary), err=True)
    if inputs.errors:
        raise click.exceptions.Exit(1)


def _identity(kind: Kind, obj: Object) -> _Identity:
    namespace = (member(obj, "metadata", "namespace") or "default") if kind.definition.namespaced else ""
    return kind.definition.name, str(namespace), str(member(obj, "metadata", "name") or "")


def _stored(inputs: Inputs, paths: Iterable[str]) -> dict[_Identity, Object]:
    stored: dict[_Identity, Manifest] = {}
    for _, manifests in inputs.documents(paths, may_be_empty=True):
        for manifest in manifests:
            if manifest.kind and (identity := _identity(manifest.kind, manifest.value))[2]:
                first = stored.setdefault(identity, manifest)
                if first.value != manifest.value:
                    inputs.error(manifest.say((), f"--old has this object twice; also in {first.document.source.name}"))
    if inputs.errors:
        raise CrdhookError("--old could not be read, so nothing was validated")
    return {identity: manifest.value for identity, manifest in stored.items()}


def _hint(kind: Kind, manifest: Manifest, error: Violation) -> str:
    """Where YAML, not the author, chose the value's type."""
    _, node = manifest.document.locate(manifest.at + error.path)
    if node is None or error.reason == "UnknownField":
        return ""
    if type(node.value) is str and "{{" in node.value:
        return "; render the template first"
    if error.reason == "FieldValueRequired" and node.value is None:
        return "; it has no value here"
    in_metadata = error.path[:1] == ("metadata",)
    wanted = (
        METADATA.at(error.path[1:]) if in_metadata else kind.converter.version_of(manifest.value).schema.at(error.path)
    )
    if wanted is None or wanted.admits(node.value):
        return ""
    if node.bare and wanted.type in ("string", "int-or-string"):
        return f"; quote it: {shown(node.bare)}"
    if type(node.value) is str and node.value and (bare := resolve(node.value)) is not None and wanted.admits(bare):
        return "; remove the quotes"
    return ""
