"""The app's objects among the files that `convert` and `validate` are given."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import click

from crdhook.app import App
from crdhook.errors import CrdhookError
from crdhook.files.documents import Document, read_documents
from crdhook.files.sources import FileError, find_files, read_source
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import describe, member
from crdhook.resource import Kind
from crdhook.schema.validation import shown
from crdhook.text import printable

paths_argument = click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(allow_dash=True))


@dataclass(frozen=True)
class Manifest:
    """One object, or one value that is not an object, and where it was written."""

    document: Document
    at: Path
    value: Any
    kind: Kind | None = None
    """None if it is not the app's."""
    faulty: bool = False
    """Whether its apiVersion or kind was reported as an error."""

    def say(self, path: Path, message: str, *, label: str = "") -> str:
        """`file:line: field: message (object)`."""
        line, _ = self.document.locate(self.at + path)
        parts = (f"{self.document.source.name}:{line}", label, show(path), message)
        name = f" ({describe(self.value)})" if self.kind else ""
        return printable(": ".join(filter(None, parts)) + name)


class Inputs:
    """Reads past bad files and objects, so that one run reports all. With `as_results`, errors go to stdout."""

    def __init__(self, app: App, *, as_results: bool = False) -> None:
        self._app = app
        self._as_results = as_results
        self.errors = self.unreadable = 0

    def error(self, line: str) -> None:
        self.errors += 1
        click.echo(line, err=not self._as_results)

    def documents(
        self, paths: Iterable[str], *, may_be_empty: bool = False
    ) -> Iterator[tuple[Document, list[Manifest]]]:
        """Each document with its manifests."""
        paths, errors, empty = list(paths), self.errors, not may_be_empty
        for name, named in find_files(paths):
            try:
                documents = read_documents(read_source(name))
            except FileError as error:
                self.error(str(error))
                self.unreadable += 1
                continue
            for document in documents:
                empty = False
                yield document, [self._manifest(Manifest(document, *found), named) for found in document.objects()]
        if empty and self.errors == errors:
            where = ", ".join("standard input" if path == "-" else path for path in paths)
            raise CrdhookError(printable(f"no objects in {where}; give YAML or JSON manifests, or folders of them"))

    def _manifest(self, manifest: Manifest, named: bool) -> Manifest:
        errors = self.errors
        kind = self._identify(manifest, named)
        self.unreadable += self.errors > errors
        return replace(manifest, kind=kind, faulty=self.errors > errors)

    def _identify(self, manifest: Manifest, named: bool) -> Kind | None:
        api_version, name = member(manifest.value, "apiVersion"), member(manifest.value, "kind")
        if not (type(api_version) is str and api_version and type(name) is str and name):
            ours = any(
                name == kind.definition.kind or str(api_version).startswith(f"{kind.definition.group}/")
                for kind in self._app.kinds
            )
            if named or ours:  # folders also hold files that are not manifests
                self._incomplete(manifest, "kind" if api_version and type(api_version) is str else "apiVersion")
            return None
        group, _, version = api_version.rpartition("/")
        kind = self._app.find(group, name)
        if kind is None:
            self._near_miss(manifest, group, version, name)
            return None
        if version not in kind.definition.versions:
            known = ", ".join(kind.definition.versions)
            self.error(manifest.say(("apiVersion",), f"{name} has no version {shown(version)}; it has {known}"))
            return None
        return kind

    def _incomplete(self, manifest: Manifest, field: str) -> None:
        if type(manifest.value) is not dict:
            self.error(manifest.say((), "this is not a Kubernetes object; separate objects with ---, or use a List"))
        elif close := get_close_matches(field, [key for key in manifest.value if key != field], 1, 0.7):
            self.error(manifest.say((close[0],), f"unknown field; did you mean {shown(field)}?"))
        else:
            self.error(manifest.say((field,), "is required, as a string"))

    def _near_miss(self, manifest: Manifest, group: str, version: str, name: str) -> None:
        """Other kinds pass, but a slip in one of ours must not pass for one."""
        best = None
        for definition in (kind.definition for kind in self._app.kinds):
            same_kind = _folded(name) in (definition.kind.lower(), definition.plural)
            same_group = definition.group == (group or version).strip().lower()
            right = f"{definition.group}/{version if version in definition.versions else definition.storage}"
            fix = (("kind",), definition.kind) if group == definition.group else (("apiVersion",), right)
            if same_kind and (same_group or (not group and version != "v1")):
                self.error(manifest.say(fix[0], f"must be {shown(fix[1])}, not {shown(manifest.value[fix[0][0]])}"))
                return
            if (same_kind and get_close_matches(group, [definition.group], 1, 0.85)) or (
                same_group and get_close_matches(name, [definition.kind], 1, 0.85)
            ):
                best = fix
        if best:
            message = f"is not in this app, so it is skipped; did you mean {shown(best[1])}?"
            click.echo(manifest.say(best[0], message, label="warning"), err=True)


def _folded(kind: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", kind))).lower()
