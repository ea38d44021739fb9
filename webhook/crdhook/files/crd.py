"""CRDs that exist in files, alone or among other objects."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from crdhook.errors import DefinitionError
from crdhook.files.documents import Document, read_documents
from crdhook.files.scalars import dump
from crdhook.files.sources import STDIN, FileError, find_files, read_source
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import Object, member
from crdhook.schema.lint import crd_faults

_API_VERSION = "apiextensions.k8s.io/v1"
_SET_BY_THE_CLUSTER = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")


class FileObject(NamedTuple):
    """An object, or any other value, and where it was written."""

    document: Document
    at: Path
    """Its place in the document: empty, or such as `items[2]` in a List."""
    value: Any

    def error(self, path: Path, message: str) -> FileError:
        """A fault in one of its fields, with the file and line."""
        line, _ = self.document.locate(self.at + path)
        return FileError(self.document.source.name, line, f"{show(path)}: {message}")

    def text(self) -> str:
        """The object as a file of its own. Unless it is an item of a List, that is as written, with its comments."""
        return dump(self.value) if self.at else self.document.text


class CrdNames(NamedTuple):
    """What tells one CRD from another. They can be read from a CRD that is malformed, or of an older API."""

    group: str
    kind: str
    plural: str

    @classmethod
    def of(cls, crd: Object) -> "CrdNames":
        names = member(crd, "spec", "names")
        return cls(str(member(crd, "spec", "group")), str(member(names, "kind")), str(member(names, "plural")))

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.group}"

    def answers_to(self, wanted: str) -> bool:
        """Whether a user means this CRD by a kind, a plural, or either with the group, in any case."""
        spellings = (self.kind, self.plural, self.name, f"{self.kind}.{self.group}")
        return wanted.lower() in map(str.lower, spellings)


def objects_in(paths: Iterable[str]) -> Iterator[FileObject]:
    """All that is in these files and folders. Each is read once, so it may be a pipe. Raises `FileError`."""
    for name, _ in find_files(paths):
        for document in read_documents(read_source(name)):
            for at, value in document.objects():
                yield FileObject(document, at, value)


def named_files(paths: Iterable[str]) -> str:
    """The paths, for a message."""
    return ", ".join("<stdin>" if path == STDIN else path for path in paths)


def crds_among(objects: Iterable[FileObject]) -> list[FileObject]:
    """The CRDs, not yet looked at. One that is repeated word for word, as two charts may bring it, comes once."""
    crds: list[FileObject] = []
    for found in objects:
        is_crd = member(found.value, "kind") == "CustomResourceDefinition"
        if is_crd and all(found.value != earlier.value for earlier in crds):
            crds.append(found)
    return crds


def choose_crds(objects: Iterable[FileObject], kinds: Sequence[str], where: str) -> list[FileObject]:
    """The CRD of each of these kinds, or with none, every CRD. `where` names the files. Raises `FileError`."""
    crds = crds_among(objects)
    if not crds:
        raise FileError(where, None, "holds no object of kind CustomResourceDefinition")
    chosen = [_crd_of(kind, crds, where) for kind in kinds or _names(crds)]
    return crds_among(chosen)


def _crd_of(kind: str, crds: list[FileObject], where: str) -> FileObject:
    matches = [crd for crd in crds if CrdNames.of(crd.value).answers_to(kind)]
    if not matches:
        raise FileError(where, None, f"holds no CRD of the kind {kind!r}; name one of: {', '.join(_names(crds))}")
    names = _names(matches)
    if len(names) > 1:
        raise FileError(where, None, f"holds several CRDs of the kind {kind!r}; name one of: {', '.join(names)}")
    if len(matches) > 1:
        first = matches[0].document
        message = f"{names[0]} is also at {first.source.name}:{first.line}, and the two differ; keep one"
        raise matches[1].error(("metadata", "name"), message)
    return matches[0]


def _names(crds: list[FileObject]) -> list[str]:
    return list(dict.fromkeys(CrdNames.of(crd.value).name for crd in crds))


def well_formed(crd: FileObject) -> Object:
    """The CRD itself, if a `Crd` can be made of it. Raises `FileError` for its first fault."""
    value: Object = crd.value
    if value.get("apiVersion") != _API_VERSION:
        export = f"kubectl get crd {CrdNames.of(value).name} -o yaml"
        raise crd.error(("apiVersion",), f"must be {_API_VERSION}; export the CRD again with `{export}`")
    for fault in crd_faults(value):
        raise crd.error(fault.path, fault.message)
    return value


def read_crd(path: str | os.PathLike[str], kind: str | None = None) -> Object:
    """The CRD of this kind in a YAML or JSON file, or its only one. Raises `DefinitionError` with the file and line."""
    name = os.fspath(path)
    try:
        crds = choose_crds(objects_in([name]), [] if kind is None else [kind], name)
        if len(crds) > 1:
            raise FileError(name, None, f"holds {len(crds)} CRDs ({', '.join(_names(crds))}); choose one with kind=")
        return _creatable(well_formed(crds[0]))
    except FileError as error:
        raise DefinitionError(str(error)) from None


def _creatable(crd: Object) -> Object:
    """An export without what ties it to the cluster that it came from, for which any other would refuse it."""
    if member(crd, "metadata", "resourceVersion") is None:
        return crd
    return crd | {"metadata": {key: value for key, value in crd["metadata"].items() if key not in _SET_BY_THE_CLUSTER}}
