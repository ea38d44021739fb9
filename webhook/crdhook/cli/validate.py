"""`crdhook validate`: the API server's verdict on manifests, offline."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import click

from crdhook.admission.modes import Modes
from crdhook.admission.simulate import SimulatedWrite, submit
from crdhook.app import load_app
from crdhook.cli.check_modes import require_checks
from crdhook.cli.inputs import Inputs, Manifest, paths_argument
from crdhook.cli.options import app_option
from crdhook.cluster.lookups.offline import OfflineReader, can_be_looked_up
from crdhook.errors import CrdhookError
from crdhook.files.scalars import resolve
from crdhook.files.sources import STDIN
from crdhook.jsontree.values import Object, member
from crdhook.resource import Kind
from crdhook.schema.cel.rules import NOT_INSTALLED
from crdhook.schema.objectmeta import METADATA
from crdhook.schema.structural import Schema
from crdhook.schema.validation import Violation, shown
from crdhook.text import counted


class _ObjectKey(NamedTuple):
    """What makes two manifests the same object, whatever their versions."""

    crd: str
    namespace: str
    name: str


@dataclass
class _Tally:
    """The numbers in the last line of the output."""

    valid: int = 0
    invalid: int = 0
    undecided: int = 0
    """Without an error, but with a CEL rule that could not be evaluated."""
    updates: int = 0
    other_kinds: int = 0

    def summary(self, unreadable: int, *, show_updates: bool) -> str:
        parts = [f"{self.valid} valid", f"{self.invalid} invalid"]
        if self.undecided:
            parts.append(f"{self.undecided} with CEL rules skipped")
        if show_updates:
            parts.append(counted(self.updates, "update"))
        if self.other_kinds:
            parts.append(f"{self.other_kinds} of other kinds skipped")
        if unreadable:
            parts.append(f"{unreadable} unreadable")
        return ", ".join(parts)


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
@click.option(
    "--with",
    "with_paths",
    multiple=True,
    metavar="PATH",
    type=click.Path(allow_dash=True),
    help="Objects for look-ups to find, besides the other inputs. They are not validated.",
)
@click.option("--skip", "skipped", multiple=True, metavar="CHECK", help="Leave out the check with this name.")
@app_option
def command(
    paths: tuple[str, ...],
    old_paths: tuple[str, ...],
    with_paths: tuple[str, ...],
    skipped: tuple[str, ...],
    app_location: str,
) -> None:
    """Validate manifests as the API server would, offline.

    Each PATH is a YAML or JSON file, a folder of them, or - for standard input. Other kinds are skipped.
    Prints `file:line: field: message` for each error, and exits with 1 if there is one.
    """
    if sum(STDIN in each for each in (paths, old_paths, with_paths)) > 1:
        raise click.UsageError("standard input can be read only once; give PATH, --old or --with as a file")
    app = load_app(app_location)
    modes: Modes = dict.fromkeys(skipped, "off")
    require_checks(app, modes, "--skip")
    inputs = Inputs(app, as_results=True)
    existing = list(inputs.manifests(with_paths, may_be_empty=True))
    if inputs.errors:
        raise CrdhookError("--with could not be read, so nothing was validated")
    old_manifests = list(inputs.manifests(old_paths, may_be_empty=True))
    old_objects = _old_objects(inputs, old_manifests)
    manifests: Iterable[Manifest] = inputs.manifests(paths)
    if any(kind.admission.looks_up() for kind in app.kinds):
        manifests = list(manifests)  # an object may look up one that comes later
        existing += [*old_manifests, *manifests]
    reader = OfflineReader(app, [each.value for each in existing if not each.faulty and can_be_looked_up(each.value)])
    tally = _Tally()
    notes: dict[str, None] = {}
    for manifest in manifests:
        kind = manifest.kind
        if kind is None:
            if not manifest.faulty:
                tally.other_kinds += 1
            continue
        old = old_objects.get(_key(kind, manifest.value))
        if old is not None:
            tally.updates += 1
        admission = kind.admission.configured(reader.without(manifest.value), modes)
        outcome = submit(kind.converter, admission, manifest.value, old)
        _print_outcome(inputs, kind, manifest, outcome)
        if outcome.errors:
            tally.invalid += 1
        elif outcome.skipped_rules:
            tally.undecided += 1
        else:
            tally.valid += 1
        notes |= dict.fromkeys(_notes_on_rules(kind, outcome))
    for note in notes:
        click.echo(f"note: {note}", err=True)
    for name in modes:
        click.echo(f"note: the check {name} was skipped", err=True)
    if tally.invalid and reader.lacking and not with_paths:
        kinds = ", ".join(sorted(reader.lacking))
        click.echo(f"note: a look-up found no {kinds}; give what the cluster has with --with PATH", err=True)
    if old_paths and not tally.updates:
        click.echo("warning: no object in --old has the kind, namespace and name of one validated", err=True)
    click.echo(tally.summary(inputs.unreadable, show_updates=bool(old_paths)), err=True)
    if inputs.errors:
        raise click.exceptions.Exit(1)


def _print_outcome(inputs: Inputs, kind: Kind, manifest: Manifest, outcome: SimulatedWrite) -> None:
    """The warnings, and then the errors in the order of their lines."""
    for warning in outcome.warnings:
        manifest.warn(warning.path, warning.message)
    for skipped in outcome.skipped_rules:
        if skipped.why != NOT_INSTALLED:  # that is said once, at the end
            manifest.warn(skipped.path, f"{skipped}; `kubectl apply --dry-run=server` evaluates it")
    for error in sorted(outcome.errors, key=lambda error: manifest.line_of(error.path)):
        inputs.error(manifest.say(error.path, error.message + _yaml_hint(kind, manifest, error)))


def _notes_on_rules(kind: Kind, outcome: SimulatedWrite) -> Iterator[str]:
    name = kind.definition.name
    if outcome.rules_blocked:
        yield f"the CEL rules of {name} run only once an object's types, enums, sizes and required fields are right"
    if any(skipped.why == NOT_INSTALLED for skipped in outcome.skipped_rules):
        yield f"the CEL rules of {name} were skipped, as {NOT_INSTALLED}"


def _key(kind: Kind, obj: Object) -> _ObjectKey:
    namespace = ""
    if kind.definition.namespaced:
        namespace = member(obj, "metadata", "namespace") or "default"
    name = member(obj, "metadata", "name") or ""
    return _ObjectKey(kind.definition.name, str(namespace), str(name))


def _old_objects(inputs: Inputs, manifests: list[Manifest]) -> dict[_ObjectKey, Object]:
    """The app's objects in `--old`. One may be given twice only if both copies are equal."""
    found: dict[_ObjectKey, Manifest] = {}
    for manifest in manifests:
        if manifest.kind is None:
            continue
        key = _key(manifest.kind, manifest.value)
        if not key.name:  # it has only a generateName, so nothing can update it
            continue
        first = found.setdefault(key, manifest)
        if first.value != manifest.value:
            inputs.error(manifest.say((), f"--old has this object twice; also in {first.document.source.name}"))
    if inputs.errors:
        raise CrdhookError("--old could not be read, so nothing was validated")
    return {key: manifest.value for key, manifest in found.items()}


def _yaml_hint(kind: Kind, manifest: Manifest, error: Violation) -> str:
    """Advice to add to an error that comes of how the value is spelt, or "".

    `tag: 1.10` is a number in YAML, so for a string field the result is `; quote it: "1.10"`.
    """
    _, node = manifest.document.locate(manifest.at + error.path)
    if node is None or error.reason == "UnknownField":
        return ""
    if type(node.value) is str and "{{" in node.value:
        return "; render the template first"
    if error.reason == "FieldValueRequired" and node.value is None:
        return "; it has no value here"
    wanted = _schema_of_field(kind, manifest.value, error)
    if wanted is None or wanted.admits(node.value):
        return ""
    if node.bare and wanted.type in ("string", "int-or-string"):
        return f"; quote it: {shown(node.bare)}"
    if type(node.value) is str and node.value:
        unquoted = resolve(node.value)
        if unquoted is not None and wanted.admits(unquoted):
            return "; remove the quotes"
    return ""


def _schema_of_field(kind: Kind, obj: Object, error: Violation) -> Schema | None:
    if error.path[:1] == ("metadata",):  # a CRD's schema does not describe metadata
        return METADATA.at(error.path[1:])
    return kind.converter.version_of(obj).schema.at(error.path)
