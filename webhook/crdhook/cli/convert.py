"""`crdhook convert`: manifests to another version, offline."""

import click

from crdhook.app.loading import load_app
from crdhook.cli.converting.documents import ConvertedDocument, DocumentConverter
from crdhook.cli.converting.output import as_json, as_yaml, converted_files
from crdhook.cli.inputs import Inputs, paths_argument
from crdhook.cli.options import app_option
from crdhook.errors import CrdhookError
from crdhook.files.diff import unified_diff
from crdhook.files.sources import STDIN
from crdhook.text import counted, printable


@click.command("convert")
@paths_argument
@click.option("--to", "target", required=True, metavar="VERSION", help="The version to convert to: v1, or GROUP/v1.")
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), help="The format to print.  [default: yaml]")
@click.option("-i", "--in-place", is_flag=True, help="Rewrite the files, keeping comments, order and other documents.")
@click.option("--diff", is_flag=True, help="Print what --in-place would change, and write nothing.")
@click.option("--no-stash", is_flag=True, help="Leave out the annotation that keeps what VERSION cannot express.")
@app_option
def command(
    paths: tuple[str, ...],
    target: str,
    output: str | None,
    in_place: bool,
    diff: bool,
    no_stash: bool,
    app_location: str,
) -> None:
    """Convert manifests to another version, offline.

    Each PATH is a YAML or JSON file, a folder of them, or - for standard input. Other kinds pass through.
    If anything cannot be read or converted, nothing is printed or written.
    """
    if output and (in_place or diff):
        raise click.UsageError("--in-place and --diff keep each file's format; leave out -o")
    if in_place and not diff and STDIN in paths:
        raise click.UsageError("--in-place needs files, not standard input")
    app = load_app(app_location)
    inputs = Inputs(app)
    converter = DocumentConverter(app, inputs, target, stash=not no_stash)
    results = [converter.convert(document, manifests) for document, manifests in inputs.documents(paths)]
    if inputs.errors:
        raise CrdhookError(f"{counted(inputs.errors, 'error')}; nothing was converted")
    if in_place or diff:
        _change_files(results, converter.changed, only_show=diff)
    elif output == "json":
        _print(as_json(results))
    else:
        _print(as_yaml(results))


def _change_files(results: list[ConvertedDocument], objects: int, *, only_show: bool) -> None:
    """Write each file that has changed, or print its diff. `objects` is how many were converted, for the summary."""
    changed = [file for file in converted_files(results) if file.text != file.source.text]
    for file in changed:
        if only_show:
            _print(unified_diff(file.source.text, file.text, printable(file.source.name)))
        else:
            file.source.write(file.text)
    done = "would convert" if only_show else "converted"
    click.echo(f"{done} {counted(objects, 'object')} in {counted(len(changed), 'file')}", err=True)


def _print(text: str) -> None:
    click.echo(text.encode(errors="surrogateescape"), nl=False)  # manifests are UTF-8, whatever the locale
