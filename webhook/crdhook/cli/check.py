"""`crdhook check`: lint the app, and search for objects that break the laws."""

from collections import defaultdict
from pathlib import Path
from textwrap import indent

import click

from crdhook.app import App, load_app
from crdhook.cli.inputs import Inputs
from crdhook.cli.options import app_option
from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object
from crdhook.laws.limits import limits
from crdhook.laws.lint import lint
from crdhook.laws.observations import NOTES
from crdhook.laws.search import SearchResult, search
from crdhook.resource import Kind
from crdhook.text import counted, printable

_SHOWN = 6


@click.command("check")
@click.argument("kinds", nargs=-1, metavar="[KIND]...")
@app_option
@click.option("--count", type=click.IntRange(1), default=1000, show_default=True, help="Objects to try for each kind.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same objects.")
@click.option("-v", "--verbose", is_flag=True, help=f"List every field of a note, not just the first {_SHOWN}.")
def command(kinds: tuple[str, ...], app_location: str, count: int, seed: int, verbose: bool) -> None:
    """Lint the app and search for objects that break the laws.

    Manifests in a `samples` folder inside the app, or beside its file, are tried too. Exits with 1 for an error;
    notes leave it at 0.
    """
    app = load_app(app_location)
    chosen = [app.named(name) for name in kinds] or app.kinds
    samples, failed = _samples(app, Path(app_location)), False
    for kind in chosen:
        errors = lint(kind.definition)
        # Objects cannot be generated from a schema that the API server would refuse.
        report = SearchResult() if errors else search(kind.converter, count, seed, samples[kind])
        errors += [f"{fault}\n  again with: --seed {seed} --count {count}" for fault in report.faults]
        for error in errors:
            _say(f"error: {kind.definition.kind}: {error}\n")
        for heading, cases in _notes(kind, report).items():
            more = [] if verbose or len(cases) <= _SHOWN else [f"and {len(cases) - _SHOWN} more; see --verbose"]
            listed = "\n".join(cases[:_SHOWN] + more if more else cases)
            _say(f"note: {kind.definition.kind}: {heading}\n{indent(listed, '  ')}\n")
        tried = f"{counted(report.objects, 'object')}, {report.edited} edited on the way, seed {seed}"
        versions = counted(len(kind.definition.versions), "version")
        verdict = counted(len(errors), "error") if errors else "ok"
        _say(f"{kind.definition.name}: {verdict} ({versions}{f', {tried}' if report.objects else ''})")
        failed |= bool(errors)
    if failed:
        raise click.exceptions.Exit(1)


def _say(text: str) -> None:
    click.echo("\n".join(map(printable, text.split("\n"))))


def _samples(app: App, location: Path) -> dict[Kind, list[Object]]:
    folder, inputs = (location.parent if location.is_file() else location) / "samples", Inputs(app)
    found: dict[Kind, list[Object]] = defaultdict(list)
    for _, manifests in inputs.documents([str(folder)] if folder.is_dir() else [], may_be_empty=True):
        for manifest in manifests:
            if manifest.kind:
                found[manifest.kind].append(manifest.value)
    if inputs.errors:
        raise CrdhookError(f"mend the samples in {folder}, and run the check again")
    return found


def _notes(kind: Kind, report: SearchResult) -> dict[str, list[str]]:
    notes = defaultdict(list)
    for name, heading in NOTES.items():
        for (found, version, field), finding in sorted(report.notes.items()):
            if found == name:
                notes[heading].append(f"{field} in {version}" + (f": {finding.message}" if finding.message else ""))
    if any(name == "stashed" for name, _, _ in report.notes):
        cases = notes["Limits of the stash"]
        cases.append("a stale export that holds it can conflict in server-side apply, so leave it out of exports")
    for heading, case in limits(kind.converter):
        notes[heading].append(case)
    if report.skipped:
        notes["Some objects could not be generated, so these fields are untested"] = list(report.skipped)
    return notes
