"""A CRD that exists as a file."""

import os
from typing import Any

from crdhook.errors import DefinitionError
from crdhook.files.documents import Document, read_documents
from crdhook.files.sources import FileError, read_source
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import Object, member
from crdhook.schema.openapi import crd_faults

_API_VERSION = "apiextensions.k8s.io/v1"


def read_crd(path: str | os.PathLike[str]) -> Object:
    """The one CustomResourceDefinition in a YAML or JSON file. Raises `DefinitionError` with the file and line."""
    try:
        return _read(os.fspath(path))
    except FileError as error:
        raise DefinitionError(str(error)) from None


def _read(name: str) -> Object:
    found: list[tuple[Document, Path, Any]] = [
        (document, at, obj)
        for document in read_documents(read_source(name))
        for at, obj in document.objects()
        if member(obj, "kind") == "CustomResourceDefinition"
    ]
    if not found:
        raise FileError(name, None, "holds no object of kind CustomResourceDefinition")
    if len(found) > 1:
        names = ", ".join(str(member(obj, "metadata", "name")) for _, _, obj in found)
        raise FileError(name, None, f"holds {len(found)} CRDs ({names}); give each a file of its own")
    document, at, obj = found[0]
    if obj.get("apiVersion") != _API_VERSION:
        message = f"apiVersion: must be {_API_VERSION}; export the CRD again with `kubectl get crd NAME -o yaml`"
        raise FileError(name, document.locate((*at, "apiVersion"))[0], message)
    for fault in crd_faults(obj):
        raise FileError(name, document.locate(at + fault.path)[0], f"{show(fault.path)}: {fault.message}")
    crd: Object = obj
    return crd
