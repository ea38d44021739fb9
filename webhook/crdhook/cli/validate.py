"""`crdhook validate`: the API server's verdict on manifests, offline."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import click

from crdhook.admission.checks import Modes
from crdhook.admission.hooks import Hook
from crdhook.admission.pipeline import Admission
from crdhook.admission.simulate import SimulatedWrite, submit
from crdhook.app import Kind
from crdhook.app.loading import App, load_app
from crdhook.cel.rules import NOT_INSTALLED, rule_tree
from crdhook.cli.inputs import Inputs, Manifest, paths_argument, print_finding
from crdhook.cli.options import app_option, require_checks
from crdhook.cli.reports import finish, output_option
from crdhook.cluster.offline import OfflineReader, can_be_looked_up
from crdhook.errors import CrdhookError
from crdhook.files.scalars import resolve
from crdhook.files.sources import STDIN, FileError
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import Object, describe, member
from crdhook.lifecycle.report import Report
from crdhook.problems import Cause, Finding, counted, printable
from crdhook.schema.objectmeta import METADATA
from crdhook.schema.structural import Schema
from crdhook.schema.validation import shown

_ALL_RULES = "cel"
_ASK_A_CLUSTER = "use `kubectl apply --dry-run=server`"
_FILES = "files"
"""The name of the report on what belongs to no kind of the app."""


class _ObjectKey(NamedTuple):
    """What makes two manifests the same object, whatever their versions."""

    crd: str
    namespace: str
    name: str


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
@click.option(
    "--skip",
    "skipped",
    multiple=True,
    metavar="NAME",
    help="Leave out this check or mutator. cel:FIELD, or cel for all, lets pass the CEL rules that have no verdict.",
)
@output_option
@app_option
def validate_command(
    paths: tuple[str, ...],
    old_paths: tuple[str, ...],
    with_paths: tuple[str, ...],
    skipped: tuple[str, ...],
    output: str,
    app_location: str,
) -> None:
    """Validate manifests as the API server would, offline.

    Each PATH is a YAML or JSON file, a folder of them, or - for standard input. Other kinds are skipped.
    Prints `file:line: field: message` for each error, and exits with 1 if there is one. A check or CEL rule that
    cannot be run is an error too, unless --skip names it.
    """
    if sum(STDIN in each for each in (paths, old_paths, with_paths)) > 1:
        raise click.UsageError("standard input can be read only once; give PATH, --old or --with as a file")
    app = load_app(app_location)
    modes = _checks_turned_off(app, skipped)
    existing = _read_whole(app, with_paths, "--with")
    old_manifests = _read_whole(app, old_paths, "--old")
    results = _Results(as_lines=output == "table")
    inputs = Inputs(app, lambda finding: results.tell(_FILES, finding))
    manifests: Iterable[Manifest] = inputs.manifests(paths)
    if any(kind.admission.looks_up() for kind in app.kinds):
        manifests = list(manifests)  # an object may look up one that comes later
        existing += [*old_manifests, *manifests]
    reader = OfflineReader(app, [each.value for each in existing if not each.faulty and can_be_looked_up(each.value)])
    validator = _Validator(results, reader, _old_objects(old_manifests), modes, skipped, bool(with_paths))
    for manifest in manifests:
        if manifest.kind:
            validator.validate(manifest.kind, manifest)
        elif not manifest.faulty:
            results.report(_FILES).counts["other"] += 1
    if inputs.errors:
        results.report(_FILES).counts["unreadable"] = inputs.errors
    if old_paths and not results.totals["updates"]:
        message = "no object in --old has the kind, namespace and name of one validated"
        click.echo(f"warning: {message}", err=True)
    for note in (*validator.notes, *_notes_on_skipped_hooks(app, skipped, modes)):
        click.echo(printable(f"note: {note}"), err=True)
    results.finish(output, show_updates=bool(old_paths))


class _Results:
    """A report for each kind. With `as_lines`, each finding is printed as it comes."""

    def __init__(self, *, as_lines: bool) -> None:
        self._as_lines = as_lines
        self._reports: dict[str, Report] = {}

    def report(self, name: str) -> Report:
        if name not in self._reports:
            self._reports[name] = Report(name, counts=Counter(valid=0, invalid=0, unjudged=0))
        return self._reports[name]

    def tell(self, name: str, finding: Finding) -> None:
        self.report(name).findings += [finding]
        if self._as_lines:
            print_finding(finding, err=finding.level != "error")

    @property
    def totals(self) -> Counter[str]:
        return sum((report.counts for report in self._reports.values()), Counter())

    def finish(self, output: str, *, show_updates: bool) -> None:
        reports = list(self._reports.values())
        if self._as_lines:
            click.echo(_summary(self.totals, show_updates), err=True)
            raise click.exceptions.Exit(0 if all(report.ok for report in reports) else 1)
        for report in reports:
            report.summary = _summary(report.counts, show_updates)
        finish(reports, output)


def _summary(counts: Counter[str], show_updates: bool) -> str:
    parts = [f"{counts['valid']} valid", f"{counts['invalid']} invalid"]
    if counts["unjudged"]:
        parts.append(f"{counts['unjudged']} could not be judged")
    if show_updates:
        parts.append(counted(counts["updates"], "update"))
    if counts["other"]:
        parts.append(f"{counts['other']} of other kinds skipped")
    if counts["unreadable"]:
        parts.append(f"{counts['unreadable']} unreadable")
    return ", ".join(parts)


class _Unjudged(NamedTuple):
    """Something that has a say on an object, and could not give its verdict."""

    name: str
    """As `--skip` takes it."""
    path: Path
    message: str
    remedy: str


@dataclass
class _Validator:
    results: _Results
    reader: OfflineReader
    old_objects: dict[_ObjectKey, Object]
    modes: Modes
    skipped: tuple[str, ...]
    knows_cluster: bool
    """Whether `--with` was given, which says that what it lacks does not exist."""
    notes: dict[str, None] = field(default_factory=dict)

    def validate(self, kind: Kind, manifest: Manifest) -> None:
        name, version = kind.crd.name, kind.crd.version_of(manifest.value)
        old = self.old_objects.get(_key(kind, manifest.value))
        operation = "CREATE" if old is None else "UPDATE"
        reader = self.reader.without(manifest.value)
        admission = kind.admission.configured(reader, self.modes)
        admission.mutators = [mutator for mutator in admission.mutators if mutator.name not in self.skipped]
        unjudged = _leave_out_other_versions(admission, version.name, operation)
        outcome = submit(admission, manifest.value, old)

        if not outcome.errors and not self.knows_cluster:
            unjudged += _hooks_with_nothing_to_find(_deciding_hooks(admission, operation), reader)
        for rule in _rules_without_verdict(version.schema, outcome):
            if rule.name in self.skipped or _ALL_RULES in self.skipped:
                self.notes[rule.message] = None
            else:
                unjudged.append(rule)
        for finding in _findings(kind, manifest, outcome, unjudged):
            self.results.tell(name, finding)

        counts = self.results.report(name).counts
        counts["invalid" if outcome.errors else "unjudged" if unjudged else "valid"] += 1
        if old is not None:
            counts["updates"] += 1
        if outcome.rules_blocked:
            when = "once an object's types, enums, sizes and required fields are right"
            self.notes[f"the CEL rules of {name} run only {when}"] = None
        if outcome.errors and not self.knows_cluster:
            for lacking in sorted(each.kind for each in reader.lacking):
                self.notes[f"a look-up found no {lacking}; give what the cluster has with --with PATH"] = None


def _deciding_hooks(admission: Admission, operation: str) -> list[Hook]:
    """Those that can refuse such a write, or change what is judged."""
    return [*admission.mutators, *(check for check in admission.checks if operation in check.on and not check.warn)]


def _leave_out_other_versions(admission: Admission, version: str, operation: str) -> list[_Unjudged]:
    """Take out the deciding hooks that the object would meet only if the API server converted it, and name them."""
    labels = admission.labels_outside(version)
    hooks = [
        hook for hook in _deciding_hooks(admission, operation) if hook.label in labels and hook.version.name != version
    ]
    admission.checks = [check for check in admission.checks if check not in hooks]
    admission.mutators = [mutator for mutator in admission.mutators if mutator not in hooks]
    message = "{0.label} did not run, as only a cluster can convert to {0.version.name} for it"
    return [_Unjudged(hook.name, ("apiVersion",), message.format(hook), _ASK_A_CLUSTER) for hook in hooks]


def _hooks_with_nothing_to_find(hooks: list[Hook], reader: OfflineReader) -> Iterator[_Unjudged]:
    """A check that refuses writes to a frozen namespace has not passed if it was shown no Namespace."""
    for hook in hooks:
        for kind in hook.looks_up:
            if kind in reader.lacking and not reader.was_given(kind):
                message = f"{hook.label} looks up {kind}, and no input is one"
                yield _Unjudged(hook.name, (), message, "give what the cluster has with --with PATH")


def _rules_without_verdict(schema: Schema, outcome: SimulatedWrite) -> Iterator[_Unjudged]:
    if any(rule.why == NOT_INSTALLED for rule in outcome.skipped_rules):
        yield _Unjudged(_ALL_RULES, (), f"the CEL rules were skipped, as {NOT_INSTALLED}", "")
        return
    for rule in outcome.skipped_rules:
        yield _Unjudged(_rule_name(schema.pattern(rule.path)), rule.path, str(rule), _ASK_A_CLUSTER)


def _rule_name(pattern: Path) -> str:
    """`cel:spec.ports[*]` for the rules at that field, and `cel:.` for those on the whole object."""
    return f"{_ALL_RULES}:{show(pattern) or '.'}"


def _findings(kind: Kind, manifest: Manifest, outcome: SimulatedWrite, unjudged: list[_Unjudged]) -> Iterator[Finding]:
    """The warnings, then the errors in the order of their lines, and then what could not be judged."""
    for warning in outcome.warnings:
        yield manifest.finding("warning", "object", warning.path, warning.message)
    for error in sorted(outcome.errors, key=lambda error: manifest.line_of(error.path)):
        yield manifest.finding("error", "object", error.path, error.message + _yaml_hint(kind, manifest, error))
    for each in unjudged:
        fix = ", ".join(filter(None, (each.remedy, f"or pass --skip {shlex.quote(each.name)}")))
        yield manifest.finding("error", "unjudged", each.path, each.message, fix)


def _checks_turned_off(app: App, skipped: tuple[str, ...]) -> Modes:
    """The names in `--skip` that are those of checks. One that names nothing is a usage error."""
    checks = {check.name for kind in app.kinds for check in kind.admission.checks}
    others = {_ALL_RULES, *_rule_names(app), *_mutator_names(app)} - checks
    for name in skipped:
        if name.startswith(f"{_ALL_RULES}:") and name not in others:
            raise click.BadParameter(f"the app has no CEL rule at {name.partition(':')[2]!r}", param_hint="'--skip'")
    modes: Modes = {name: "off" for name in skipped if name not in others}
    require_checks(app, modes, "--skip")
    return modes


def _mutator_names(app: App) -> set[str]:
    return {mutator.name for kind in app.kinds for mutator in kind.admission.mutators}


def _rule_names(app: App) -> Iterator[str]:
    for kind in app.kinds:
        for version in kind.crd.versions.values():
            if tree := rule_tree(version.schema):
                yield from (_rule_name(path) for path, node in tree.walk() if node.rules)


def _notes_on_skipped_hooks(app: App, skipped: tuple[str, ...], modes: Modes) -> list[str]:
    mutators = sorted(_mutator_names(app).intersection(skipped))
    return [f"the check {name} was skipped" for name in modes] + [
        f"the mutator {name} was skipped" for name in mutators
    ]


def _read_whole(app: App, paths: tuple[str, ...], flag: str) -> list[Manifest]:
    inputs = Inputs(app)
    manifests = list(inputs.manifests(paths, may_be_empty=True))
    if inputs.errors:
        raise CrdhookError(f"{flag} could not be read, so nothing was validated")
    return manifests


def _key(kind: Kind, obj: Object) -> _ObjectKey:
    namespace = ""
    if kind.crd.namespaced:
        namespace = member(obj, "metadata", "namespace") or "default"
    name = member(obj, "metadata", "name") or ""
    return _ObjectKey(kind.crd.name, str(namespace), str(name))


def _old_objects(manifests: list[Manifest]) -> dict[_ObjectKey, Object]:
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
            twice = f"--old has {describe(manifest.value)} twice; also in {first.document.source.name}"
            raise FileError(manifest.document.source.name, manifest.line_of(()), twice)
    return {key: manifest.value for key, manifest in found.items()}


def _yaml_hint(kind: Kind, manifest: Manifest, error: Cause) -> str:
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


def _schema_of_field(kind: Kind, obj: Object, error: Cause) -> Schema | None:
    if error.path[:1] == ("metadata",):  # a CRD's schema does not describe metadata
        return METADATA.at(error.path[1:])
    return kind.crd.version_of(obj).schema.at(error.path)
