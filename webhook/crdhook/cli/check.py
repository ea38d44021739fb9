"""`crdhook check`: lint the app, and search for objects that break the laws."""

from collections import defaultdict
from pathlib import Path
from textwrap import indent

import click

from crdhook.app import load_app
from crdhook.cli.options import app_option, converted_kinds, kinds_argument
from crdhook.cli.samples import read_samples
from crdhook.jsontree.values import Object
from crdhook.laws.limits import limits
from crdhook.laws.lint_cel import lint_cel
from crdhook.laws.observations import NOTES
from crdhook.laws.scopes import suggested_reads
from crdhook.laws.search import SearchResult, search
from crdhook.laws.speed import slow_rules
from crdhook.laws.todos import todos
from crdhook.resource import Kind
from crdhook.schema.lint.crd import lint
from crdhook.text import counted, printable

_SHOWN = 6
_UNSCOPED = "Functions that are given the whole object, and would be faster with `reads`"


@click.command("check")
@kinds_argument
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
    chosen = converted_kinds(app, kinds)
    samples = read_samples(app, Path(app_location))
    passed = [_check(kind, samples[kind], count, seed, verbose=verbose) for kind in chosen]
    if not all(passed):
        raise click.exceptions.Exit(1)


def _check(kind: Kind, samples: list[Object], count: int, seed: int, *, verbose: bool) -> bool:
    """Print one kind's errors, notes and summary. Returns whether it has no error."""
    errors = lint(kind.definition)
    rule_notes: dict[str, list[str]] = {}
    if not errors:  # the type of a rule's `self` comes from the schema
        errors, rule_notes = lint_cel(kind.definition)
    result = SearchResult()
    if not errors:  # objects cannot be generated from a schema that the API server would refuse
        result = search(kind.converter, count, seed, samples)
    errors += [f"{fault}\n  again with: --seed {seed} --count {count}" for fault in result.faults]
    errors += todos(kind.converter)
    for error in errors:
        _print(f"error: {kind.definition.kind}: {error}\n")
    notes = _notes(kind, result)
    if not errors:
        for rule, reads in suggested_reads(kind.converter, seed, samples).items():
            notes[_UNSCOPED].append(f"{rule}: add reads={reads}")
        for line in slow_rules(kind.converter, seed, samples):
            _print(f"warning: {kind.definition.kind}: {line}\n  a LIST runs it for every object; keep it under 5 ms\n")
    for heading, lines in (rule_notes | notes).items():
        if len(lines) > _SHOWN and not verbose:
            lines = [*lines[:_SHOWN], f"and {len(lines) - _SHOWN} more; see --verbose"]
        listed = indent("\n".join(lines), "  ")
        _print(f"note: {kind.definition.kind}: {heading}\n{listed}\n")
    _print(_summary(kind, len(errors), result, seed))
    return not errors


def _summary(kind: Kind, errors: int, result: SearchResult, seed: int) -> str:
    """Such as `lamps.example.com: ok (2 versions, 1,000 objects, 480 edited on the way, seed 0)`."""
    verdict = counted(errors, "error") if errors else "ok"
    details = counted(len(kind.definition.versions), "version")
    if result.objects:
        details += f", {counted(result.objects, 'object')}, {result.edited} edited on the way, seed {seed}"
    return f"{kind.definition.name}: {verdict} ({details})"


def _print(text: str) -> None:
    """Keep the line breaks, and escape every other control character."""
    click.echo("\n".join(map(printable, text.split("\n"))))


def _notes(kind: Kind, result: SearchResult) -> dict[str, list[str]]:
    """What is worth knowing but is no error: the lines to print under each heading."""
    notes = defaultdict(list)
    for topic, heading in NOTES.items():
        for (noted_topic, version, field), observation in sorted(result.notes.items()):
            if noted_topic != topic:
                continue
            line = f"{field} in {version}"
            if observation.message:
                line += f": {observation.message}"
            notes[heading].append(line)
    if any(topic == "stashed" for topic, _, _ in result.notes):
        line = "a stale export that holds it can conflict in server-side apply, so leave it out of exports"
        notes["Limits of the stash"].append(line)
    for heading, line in limits(kind.converter):
        notes[heading].append(line)
    if result.skipped:
        notes["Some objects could not be generated, so these fields are untested"] = list(result.skipped)
    return notes
