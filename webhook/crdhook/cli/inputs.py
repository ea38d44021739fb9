"""Find the app's objects in the files that a command is given, and report faults with their file and line."""

import pathlib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import click

from crdhook.app import Kind
from crdhook.app.loading import App
from crdhook.errors import CrdhookError
from crdhook.files.documents import Document, read_documents
from crdhook.files.sources import STDIN, FileError, find_files, read_source
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import Object, describe, member
from crdhook.problems import Finding, Level, printable
from crdhook.schema.crd import Crd
from crdhook.schema.validation import shown

paths_argument = click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(allow_dash=True))


@dataclass(frozen=True)
class Manifest:
    """One object, or one value that is not an object, and where it was written."""

    document: Document
    at: Path
    """Its place in the document: empty, or such as `items[2]` in a List."""
    value: Any
    kind: Kind | None = None
    """None if it is not the app's."""
    faulty: bool = False
    """Whether its apiVersion or kind was reported as an error."""

    def line_of(self, path: Path) -> int:
        """The line of a field or, if it is absent, of its nearest parent."""
        line, _ = self.document.locate(self.at + path)
        return line

    def finding(self, level: Level, check: str, path: Path, message: str, fix: str = "") -> Finding:
        """About a field. The subject is `file:line`, and the message `field: message (object)`."""
        text = ": ".join(filter(None, (show(path), message)))
        if self.kind:
            text += f" ({describe(self.value)})"
        return Finding(level, check, f"{self.document.source.name}:{self.line_of(path)}", text, fix)

    def warn(self, path: Path, message: str) -> None:
        """Print a warning about a field, on stderr."""
        print_finding(self.finding("warning", "input", path, message))


def print_finding(finding: Finding, *, err: bool = True) -> None:
    """On one line, as a compiler would: `file:line: warning: message; fix`."""
    label = "" if finding.level == "error" else f"{finding.level}: "
    fix = f"; {finding.fix}" if finding.fix else ""
    click.echo(printable(f"{finding.subject}: {label}{finding.message}{fix}"), err=err)


class Inputs:
    """Reads past bad files and objects, so that one run reports all. Each fault goes to `tell`."""

    def __init__(self, app: App, tell: Callable[[Finding], None] = print_finding) -> None:
        self._app = app
        self._tell = tell
        self.errors = 0
        """How many errors have been told, the command's own included."""

    def error(self, manifest: Manifest, path: Path, message: str) -> None:
        """Tell of an error in a manifest, and count it."""
        self.errors += 1
        self._tell(manifest.finding("error", "input", path, message))

    def manifests(self, paths: Iterable[str], *, may_be_empty: bool = False) -> Iterator[Manifest]:
        """Each manifest in these files and folders, of any kind."""
        for _, manifests in self.documents(paths, may_be_empty=may_be_empty):
            yield from manifests

    def documents(
        self, paths: Iterable[str], *, may_be_empty: bool = False
    ) -> Iterator[tuple[Document, list[Manifest]]]:
        """Each document with its manifests. Unless `may_be_empty`, finding no document at all is an error."""
        paths = list(paths)
        errors_before = self.errors
        found_any = False
        for name, named in find_files(paths):
            try:
                documents = read_documents(read_source(name))
            except FileError as error:
                self.errors += 1
                self._tell(Finding("error", "input", error.place, error.message))
                continue
            for document in documents:
                found_any = True
                manifests = [Manifest(document, at, value) for at, value in document.objects()]
                yield document, [self._with_kind(manifest, named) for manifest in manifests]
        if not found_any and not may_be_empty and self.errors == errors_before:
            where = ", ".join("standard input" if path == STDIN else path for path in paths)
            raise CrdhookError(printable(f"no objects in {where}; give YAML or JSON manifests, or folders of them"))

    def _with_kind(self, manifest: Manifest, named: bool) -> Manifest:
        errors_before = self.errors
        kind = self._identify(manifest, named)
        return replace(manifest, kind=kind, faulty=self.errors > errors_before)

    def _identify(self, manifest: Manifest, named: bool) -> Kind | None:
        """The manifest's kind, if it is the app's. `named` says that the user gave the file, and not its folder."""
        api_version, name = member(manifest.value, "apiVersion"), member(manifest.value, "kind")
        if not _is_text(api_version) or not _is_text(name):
            if named or self._looks_like_ours(api_version, name):  # folders also hold files that are not manifests
                self._report_missing(manifest, "kind" if _is_text(api_version) else "apiVersion")
            return None
        group, _, version = api_version.rpartition("/")
        kind = self._app.find(group, name)
        if kind is None:
            self._report_misspelling(manifest, group, version, name)
            return None
        if version not in kind.crd.versions:
            known = ", ".join(kind.crd.versions)
            self.error(manifest, ("apiVersion",), f"{name} has no version {shown(version)}; it has {known}")
            return None
        return kind

    def _looks_like_ours(self, api_version: Any, name: Any) -> bool:
        return any(
            name == kind.crd.kind or str(api_version).startswith(f"{kind.crd.group}/") for kind in self._app.kinds
        )

    def _report_missing(self, manifest: Manifest, field: str) -> None:
        if type(manifest.value) is not dict:
            self.error(manifest, (), "this is not a Kubernetes object; separate objects with ---, or use a List")
        elif close := get_close_matches(field, [key for key in manifest.value if key != field], 1, 0.7):
            self.error(manifest, (close[0],), f"unknown field; did you mean {shown(field)}?")
        else:
            self.error(manifest, (field,), "is required, as a string")

    def _report_misspelling(self, manifest: Manifest, group: str, version: str, name: str) -> None:
        """Other kinds are skipped in silence, so a misspelling of one of ours must not be taken for one.

        `kind: trainjobs` in our group can mean nothing else, and is an error. `kind: TrainJub` gets a warning.
        """
        likely = None
        for kind in self._app.kinds:
            crd = kind.crd
            same_kind = _folded(name) in (crd.kind.lower(), crd.plural)
            same_group = crd.group == (group or version).strip().lower()
            group_left_out = not group and version != "v1"  # "v1" alone is the core API
            fix = _correction(crd, group, version)
            if same_kind and (same_group or group_left_out):
                written = manifest.value[fix.field]
                self.error(manifest, (fix.field,), f"must be {shown(fix.value)}, not {shown(written)}")
                return
            if (same_kind and _is_close(group, crd.group)) or (same_group and _is_close(name, crd.kind)):
                likely = fix
        if likely:
            message = f"is not in this app, so it is skipped; did you mean {shown(likely.value)}?"
            self._tell(manifest.finding("warning", "input", (likely.field,), message))


class _Correction(NamedTuple):
    field: str
    value: str


def _correction(crd: Crd, group: str, version: str) -> _Correction:
    """The change to `kind` or `apiVersion` that would make a manifest one of this CRD's."""
    if group == crd.group:
        return _Correction("kind", crd.kind)
    if version not in crd.versions:
        version = crd.storage
    return _Correction("apiVersion", f"{crd.group}/{version}")


def _is_text(value: Any) -> bool:
    return type(value) is str and value != ""


def _is_close(written: str, right: str) -> bool:
    return bool(get_close_matches(written, [right], 1, 0.85))


def _folded(kind: str) -> str:
    """Only its letters and digits, in lower case: `Train-Job` gives `trainjob`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", kind))).lower()


# The manifests that an app keeps in its `samples` folder.


def samples_folder(location: pathlib.Path) -> pathlib.Path:
    """It is inside the app's folder, or beside its file."""
    app_folder = location.parent if location.is_file() else location
    return app_folder / "samples"


def read_samples(app: App, location: pathlib.Path) -> dict[Kind, list[Object]]:
    """The objects of each kind. Faulty files are printed, and then raise `CrdhookError`."""
    folder = samples_folder(location)
    found: dict[Kind, list[Object]] = defaultdict(list)
    if not folder.is_dir():
        return found
    inputs = Inputs(app)
    for manifest in inputs.manifests([str(folder)], may_be_empty=True):
        if manifest.kind:
            found[manifest.kind].append(manifest.value)
    if inputs.errors:
        raise CrdhookError(f"mend the samples in {folder}, and run the command again")
    return found
