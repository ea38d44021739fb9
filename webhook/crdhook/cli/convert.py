"""`crdhook convert`: manifests to another version, offline."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import click

from crdhook.app import App, load_app
from crdhook.cli.inputs import Inputs, Manifest, paths_argument
from crdhook.cli.options import app_option
from crdhook.conversion.events import Event
from crdhook.errors import ConversionError, CrdhookError
from crdhook.files.documents import Document, as_parsed
from crdhook.files.emit import dump
from crdhook.files.rewrite import in_order, rewrite
from crdhook.files.sources import STDIN, Source
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import MISSING, Object, clone, member, same
from crdhook.resource import Kind
from crdhook.schema.validation import prune, shown, validate, walk
from crdhook.text import counted, printable


@dataclass(frozen=True)
class _Result:
    document: Document
    objects: list[Any]
    value: Any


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
    conversion = _Conversion(app, inputs, target, stash=not no_stash)
    results = [conversion.document(*found) for found in inputs.documents(paths)]
    if inputs.errors:
        raise CrdhookError(f"{counted(inputs.errors, 'error')}; nothing was converted")
    if not (in_place or diff):
        _print(_as_json(results) if output == "json" else _as_yaml(results))
        return
    changes = [(source, text) for source, _, text in _files(results) if text != source.text]
    for source, text in changes:
        if diff:
            _print("".join(_diff(source, text)))
        else:
            source.write(text)
    done = "would convert" if diff else "converted"
    click.echo(f"{done} {counted(conversion.count, 'object')} in {counted(len(changes), 'file')}", err=True)


class _Conversion:
    def __init__(self, app: App, inputs: Inputs, target: str, *, stash: bool) -> None:
        self._inputs, self._stash = inputs, stash
        self._group, _, self._version = target.rpartition("/")
        self._kinds = [kind for kind in app.kinds if self._group in ("", kind.definition.group)]
        if not any(self._version in kind.definition.versions for kind in self._kinds):
            raise CrdhookError(printable(f"--to {target}: no kind has this version; the app has {app.summary()}"))
        self.count = 0

    def document(self, document: Document, manifests: list[Manifest]) -> _Result:
        objects = [self._object(manifest) for manifest in manifests]
        holder = [clone(document.root.value)]
        for manifest, obj in zip(manifests, objects, strict=True):
            if obj is manifest.value:
                continue
            at = (0, *manifest.at)
            if manifest.at and (parent := get(holder, at[:-2]))["kind"] == f"{obj['kind']}List":
                parent["apiVersion"] = obj["apiVersion"]
            get(holder, at[:-1])[at[-1]] = obj
        return _Result(document, objects, holder[0])

    def _object(self, manifest: Manifest) -> Any:
        kind, obj = manifest.kind, manifest.value
        if kind is None or kind not in self._kinds:
            return obj
        if self._version not in kind.definition.versions:
            _warn(manifest, ("apiVersion",), f"is left as it is, since this kind has no version {self._version}")
            return obj
        events: list[Event] = []
        try:
            converted = kind.converter.convert(obj, self._version, events, storable=self._stash)
        except ConversionError as error:
            self._inputs.error(manifest.say((), str(error)))
            return obj
        for path, message in _notes(kind, obj, converted, events, stash=self._stash):
            _warn(manifest, path, message)
        if not self._stash:
            converted = kind.converter.stash.put(converted, "")
        if same(converted, obj):
            return obj
        self.count += 1
        return in_order(obj, converted)


def _warn(manifest: Manifest, path: Path, message: str) -> None:
    click.echo(manifest.say(path, message, label="warning"), err=True)


def _notes(
    kind: Kind, obj: Object, converted: Object, events: list[Event], *, stash: bool
) -> Iterator[tuple[Path, str]]:
    """What the author must know before committing the result, at paths of the original."""
    converter = kind.converter
    source, target = converter.version_of(obj), converter.version_of(converted)
    for event in events:
        if event.kind in ("declined", "raised"):
            path = converter.translate(event.path, event.version, source.name) or ()
            yield path, f"{event.rule} {event.kind}: {event.reason}"
        elif event.kind == "corrupt":
            yield ("metadata", "annotations", converter.stash.key), "is damaged; what could not be read was ignored"
    if source is target:
        return
    for path in prune(source.schema, obj)[1]:
        yield path, f"is unknown in {source.name}, so no rule applies to it"
    for path, schema, value in walk(source.schema, obj):
        if not schema.admits(value):
            yield path, f"should be of type {schema.type} in {source.name}, not {shown(value)}"
    if member(converted, "metadata", "annotations", converter.stash.key) is not None:
        records = converter.stash.read(converted).records
        fields = ", ".join(dict.fromkeys(show(entry.path) for record in records for entry in record.entries))
        fate = f"the annotation {converter.stash.key} keeps it (--no-stash leaves it out)" if stash else "it is lost"
        yield (), f"{target.name} cannot express {fields or 'all of this'} as written, so {fate}"
    stored, applied = source.schema.defaulted(obj), target.schema.defaulted(converted)
    if stored is not obj:
        expected = converter.convert(stored, target.name, storable=False)
        for path, _, value in walk(target.schema, expected):
            absent = type(value) not in (dict, list) and path[:1] != ("metadata",) and get(converted, path) is MISSING
            if absent and not same(get(applied, path), value):
                yield (), f"{show(path)} defaults to {shown(value)} through {source.name} but not {target.name}; set it"
    if not validate(source.schema, prune(source.schema, stored)[0]):
        for violation in validate(target.schema, prune(target.schema, applied)[0]):
            yield (), f"in {target.name}, {show(violation.path)} {violation.message}"


def _print(text: str) -> None:
    click.echo(text.encode(errors="surrogateescape"), nl=False)  # manifests are UTF-8, whatever the locale


def _as_json(results: list[_Result]) -> str:
    items = [obj for result in results for obj in result.objects if member(obj, "kind")]
    value = results[0].value if len(results) == 1 else {"apiVersion": "v1", "kind": "List", "items": items}
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _as_yaml(results: list[_Result]) -> str:
    texts = []
    for _, own, text in _files(results):
        if own[0].document.is_json:
            texts += [dump(result.value) for result in own]
        else:
            texts.append(as_parsed(text).removeprefix("---\n"))
    return "".join(text if text.endswith("\n---\n") else f"{text}---\n" for text in texts).removesuffix("---\n")


def _files(results: list[_Result]) -> Iterator[tuple[Source, list[_Result], str]]:
    """Each file with its documents and its new text."""
    for source, group in groupby(results, lambda result: result.document.source):
        own, parts, copied = list(group), [], 0
        for result in own:
            parts += [source.text[copied : result.document.start], rewrite(result.document, result.value)]
            copied = result.document.end
        yield source, own, "".join(parts) + source.text[copied:]


def _diff(source: Source, text: str) -> Iterator[str]:
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", whole) for whole in (source.text, text))
    for line in difflib.unified_diff(before, after, printable(source.name), printable(source.name)):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
