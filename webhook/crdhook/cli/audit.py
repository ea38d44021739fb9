"""`crdhook audit`: try the app on every live object, and write nothing."""

import pathlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice
from random import Random
from typing import TypeVar

import click

from crdhook.admission.checks import Modes
from crdhook.app import Kind
from crdhook.app.loading import load_app
from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.check.round_trip import RoundTrip
from crdhook.cli.inputs import read_samples
from crdhook.cli.options import (
    all_namespaces_option,
    app_option,
    chunk_option,
    cluster_options,
    kinds_argument,
    require_checks,
)
from crdhook.cli.reports import finish, output_option
from crdhook.cluster.client import ApiClient
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, parse
from crdhook.jsontree.values import Object, describe
from crdhook.lifecycle.audit import AuditOptions, audit
from crdhook.lifecycle.audit_writes import GENERATED, WRITES, Allowance

_T = TypeVar("_T")
_FEWEST_GENERATED = 40
_TURNS_FOR_A_RULE = 6
_LARGEST_NUMBER = 1024


def _paths(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[Path]:
    """Parse each `--allow`. A leading dot, as kubectl prints one, is accepted."""
    try:
        return [parse(text.removeprefix(".")) for text in texts]
    except DefinitionError as error:
        raise click.BadParameter(str(error)) from None


@click.command("audit")
@kinds_argument
@click.option("-n", "--namespace", metavar="NAME", help="Only this namespace.  [default: all]")
@all_namespaces_option
@click.option(
    "--allow",
    "allowed",
    multiple=True,
    metavar="PATH",
    callback=_paths,
    help="Accept differences at or below this path, such as spec.tasks[*].timeout. May be repeated.",
)
@click.option(
    "--allow-equal",
    is_flag=True,
    help='Accept differences between equal values: 1Gi and 1024Mi, 4 and "4", Go\'s zero and an absent field.',
)
@click.option(
    "--skip",
    "skipped",
    multiple=True,
    metavar="NAME",
    help=f"Leave out this check, or with `{WRITES}` the calls to the live webhook. May be repeated.",
)
@chunk_option
@output_option
@app_option
@cluster_options
def audit_command(
    kinds: tuple[str, ...],
    namespace: str | None,
    allowed: list[Path],
    allow_equal: bool,
    skipped: tuple[str, ...],
    chunk_size: int,
    output: str,
    app_location: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Run the local app over every live object, and write nothing.

    Compares what the live webhook and the app give for a read in each served version, and what they store for a write.
    Also reports the objects that would not convert, lose a field, depend on a stash or be refused a new label, and the
    field managers that still write an old version. Run it before each release, and before each rollback.
    """
    app = load_app(app_location)
    modes: Modes = {name: "off" for name in skipped if name != WRITES}
    require_checks(app, modes, "--skip")
    chosen = list(dict.fromkeys(map(app.named, kinds))) or app.kinds
    samples = read_samples(app, pathlib.Path(app_location))

    def examples(kind: Kind, source: str, target: str) -> Iterator[tuple[str, Object]]:
        for sample in samples[kind]:
            if kind.crd.version_of(sample).name == source:
                yield f"the sample {describe(sample)}", sample
        for obj in _generated(kind, source, target):
            yield GENERATED, obj

    for name in dict.fromkeys(skipped):
        click.echo(f"note: {name} was skipped", err=True)
    api = ApiClient(kubeconfig, context).paced(page_size=chunk_size)
    options = AuditOptions(namespace, Allowance(allowed, allow_equal), modes, None if WRITES in skipped else examples)
    finish([audit(api, kind, options) for kind in chosen], output)


class _ModestGenerator(Generator):
    """Its objects go to a webhook in production, which might allocate as much as a count asks for."""

    def pick(self, options: Sequence[_T]) -> _T:
        modest = [each for each in options if not isinstance(each, int | float) or abs(each) <= _LARGEST_NUMBER]
        return super().pick(modest or options)


def _generated(kind: Kind, source: str, target: str) -> Iterator[Object]:
    """Objects made around each field in turn, and more often around those that a rule names."""
    schema = kind.crd.versions[source].schema
    named = [field.path for field in RoundTrip(kind.require_converter(), source, target).named]
    turns = named * _TURNS_FOR_A_RULE + [path for path, _ in schema.walk()]
    generator = _ModestGenerator(Random(0).randrange)
    for path in islice(cycle(turns), max(len(turns), _FEWEST_GENERATED)):
        generator.focus(schema, [path, generator.pick(turns)])  # a function may combine two fields
        with suppress(Unsatisfiable):  # `check` names such a field
            yield generator.object(kind.crd, source)
