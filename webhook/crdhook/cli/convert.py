"""`crdhook convert`: manifests to another version, offline."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import click

from crdhook.app.loading import App, load_app
from crdhook.cli.inputs import Inputs, Manifest, paths_argument
from crdhook.cli.options import app_option, kinds_with
from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.errors import ConversionError, CrdhookError
from crdhook.files.documents import Document, as_parsed
from crdhook.files.rewrite import rewrite, unified_diff
from crdhook.files.scalars import dump
from crdhook.files.sources import STDIN, Source
from crdhook.jsontree.edit import in_order
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import MISSING, Object, clone, member, same
from crdhook.problems import Cause, counted, printable
from crdhook.schema.crd import VersionInfo
from crdhook.schema.validation import prune, shown, validate, walk

# What the author of a manifest should know before committing its converted form.

_Advice = Iterator[tuple[Path, str]]


def advice(converter: Converter, obj: Object, converted: Object, events: list[Event], *, stash: bool) -> _Advice:
    """Each warning with its path in the original, which is empty if it is about the whole object."""
    source, target = converter.version_of(obj), converter.version_of(converted)
    yield from _about_events(converter, source, events)
    if source is target:
        return
    yield from _about_original(source, obj)
    yield from _about_stash(converter, converted, kept=stash)
    yield from _about_defaults(converter, obj, converted)
    if not _violations(source, obj):  # or they are not conversion's doing
        for violation in _violations(target, converted):
            yield (), f"in {target.name}, {show(violation.path)} {violation.message}"


def _about_events(converter: Converter, source: VersionInfo, events: list[Event]) -> _Advice:
    """Rules that could not convert a value, and a stash that could not be read."""
    for event in events:
        if event.kind in ("declined", "raised"):
            path = converter.translate(event.path, event.version, source.name) or ()
            yield path, f"{event.rule} {event.kind}: {event.reason}"
        elif event.kind == "corrupt":
            stash = ("metadata", "annotations", converter.stash.key)
            damaged = next((legacy.path for legacy in converter.legacy if legacy.path == event.path), stash)
            yield damaged, "is damaged; what could not be read was ignored"


def _about_original(source: VersionInfo, obj: Object) -> _Advice:
    """Unknown fields and wrong types, which the API server would never have sent for conversion."""
    _, unknown = prune(source.schema, obj)
    for path in unknown:
        yield path, f"is unknown in {source.name}, so no rule applies to it"
    for path, schema, value in walk(source.schema, obj):
        if not schema.admits(value):
            yield path, f"should be of type {schema.type} in {source.name}, not {shown(value)}"


def _about_stash(converter: Converter, converted: Object, *, kept: bool) -> _Advice:
    """The fields that the target version cannot express."""
    if member(converted, "metadata", "annotations", converter.stash.key) is None:
        return
    paths: list[str] = []
    for record in converter.stash.read(converted).records:
        paths += [show(entry.path) for entry in record.entries]
    fields = ", ".join(dict.fromkeys(paths)) or "all of this"
    fate = "it is lost"
    if kept:
        fate = f"the annotation {converter.stash.key} keeps it (--no-stash leaves it out)"
    yield (), f"{converter.version_of(converted).name} cannot express {fields} as written, so {fate}"


def _about_defaults(converter: Converter, obj: Object, converted: Object) -> _Advice:
    """Fields that the manifest leaves out, and that would get another value once it is applied in the new version.

    If `size` defaults to 1 in v1 and to 3 in v2, a manifest without it changes its meaning on the way to v2.
    """
    source, target = converter.version_of(obj), converter.version_of(converted)
    defaulted = source.schema.defaulted(obj)
    if defaulted is obj:
        return
    before = converter.convert(defaulted, target.name)
    after = target.schema.defaulted(converted)
    for path, _, value in walk(target.schema, before):
        if type(value) in (dict, list) or path[:1] == ("metadata",):
            continue
        if get(converted, path) is MISSING and not same(get(after, path), value):
            yield (), f"{show(path)} defaults to {shown(value)} through {source.name} but not {target.name}; set it"


def _violations(version: VersionInfo, obj: Object) -> list[Cause]:
    """What the version's schema would refuse, once the object has been defaulted and pruned."""
    stored, _ = prune(version.schema, version.schema.defaulted(obj))
    return validate(version.schema, stored)


# Convert the app's objects in a document, and leave the rest of it as it is.


@dataclass(frozen=True)
class ConvertedDocument:
    """A document, and what it holds after conversion."""

    document: Document
    objects: list[Any]
    """One for each of its manifests, whether that was converted or not."""
    value: Any
    """The whole: the one object, or the List with its items replaced."""


class DocumentConverter:
    """Converts to `target`, which is `v1` or `GROUP/v1`. Errors are reported to `inputs`, and warnings printed."""

    def __init__(self, app: App, inputs: Inputs, target: str, *, stash: bool) -> None:
        self._inputs = inputs
        self._stash = stash
        group, _, self._version = target.rpartition("/")
        self._kinds = [kind for kind in app.converted if group in ("", kind.crd.group)]
        kinds_with(app, target)  # a mistake in --to is one error, not one for each object
        self.changed = 0
        """How many objects conversion has changed so far."""

    def convert(self, document: Document, manifests: list[Manifest]) -> ConvertedDocument:
        """Convert one document, as `Inputs.documents` gives it."""
        objects = [self._convert_object(manifest) for manifest in manifests]
        value = clone(document.root.value)
        for manifest, obj in zip(manifests, objects, strict=True):
            if obj is manifest.value:
                continue
            if manifest.at:
                _replace_item(value, manifest.at, obj)
            else:
                value = obj
        return ConvertedDocument(document, objects, value)

    def _convert_object(self, manifest: Manifest) -> Any:
        """The object in the target version, or `manifest.value` itself if it stays as it is."""
        kind, obj = manifest.kind, manifest.value
        if kind and not kind.converter and len(kind.crd.versions) > 1:
            manifest.warn(("apiVersion",), f"is left as it is, since {kind.why_no_converter}")
        if kind is None or kind not in self._kinds:
            return obj
        if self._version not in kind.crd.versions:
            manifest.warn(("apiVersion",), f"is left as it is, since this kind has no version {self._version}")
            return obj
        events: list[Event] = []
        try:
            converter = kind.require_converter()
            converted = (converter.convert_to_store if self._stash else converter.convert)(obj, self._version, events)
        except ConversionError as error:
            self._inputs.error(manifest, (), str(error))
            return obj
        for path, message in advice(kind.require_converter(), obj, converted, events, stash=self._stash):
            manifest.warn(path, message)
        if not self._stash:
            converted = kind.require_converter().stash.put(converted, "")
        if same(converted, obj):
            return obj
        self.changed += 1
        return in_order(obj, converted)


def _replace_item(value: Any, at: Path, obj: Object) -> None:
    """Put the object at a path such as `items[2]`. A list of its own kind, such as a LampList, takes its version."""
    get(value, at[:-1])[at[-1]] = obj
    listing = get(value, at[:-2])
    if listing["kind"] == f"{obj['kind']}List":
        listing["apiVersion"] = obj["apiVersion"]


# Converted documents as text: one stream of JSON or YAML, or each file's new content.

_SEPARATOR = "---\n"


@dataclass(frozen=True)
class ConvertedFile:
    """A file, and its text after conversion."""

    source: Source
    documents: list[ConvertedDocument]
    text: str


def converted_files(results: list[ConvertedDocument]) -> Iterator[ConvertedFile]:
    """Each file with its documents rewritten. Comments, and all the text between documents, stay."""
    for source, group in groupby(results, lambda result: result.document.source):
        documents = list(group)
        parts = []
        copied_to = 0
        for result in documents:
            parts.append(source.text[copied_to : result.document.start])
            parts.append(rewrite(result.document, result.value))
            copied_to = result.document.end
        parts.append(source.text[copied_to:])
        yield ConvertedFile(source, documents, "".join(parts))


def as_json(results: list[ConvertedDocument]) -> str:
    """One document as it is, or the objects of several in a List, as kubectl prints them."""
    if len(results) == 1:
        value = results[0].value
    else:
        items = []
        for result in results:
            items += [obj for obj in result.objects if member(obj, "kind")]
        value = {"apiVersion": "v1", "kind": "List", "items": items}
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def as_yaml(results: list[ConvertedDocument]) -> str:
    """One stream of documents. Those that were YAML keep their comments."""
    texts = []
    for file in converted_files(results):
        if file.documents[0].document.is_json:
            texts += [dump(result.value) for result in file.documents]
        else:
            texts.append(as_parsed(file.text).removeprefix(_SEPARATOR))
    parts = []
    for text in texts:
        parts.append(text)
        if not text.endswith(f"\n{_SEPARATOR}"):
            parts.append(_SEPARATOR)
    return "".join(parts).removesuffix(_SEPARATOR)


# The command.


@click.command("convert")
@paths_argument
@click.option("--to", "target", required=True, metavar="VERSION", help="The version to convert to: v1, or GROUP/v1.")
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), help="The format to print.  [default: yaml]")
@click.option("-i", "--in-place", is_flag=True, help="Rewrite the files, keeping comments, order and other documents.")
@click.option("--diff", is_flag=True, help="Print what --in-place would change, and write nothing.")
@click.option("--no-stash", is_flag=True, help="Leave out the annotation that keeps what VERSION cannot express.")
@app_option
def convert_command(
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
