"""The CRDs that `crdhook diff` compares the app with: finding them, and pairing them with the app's."""

from collections.abc import Iterable, Iterator

from crdhook.cluster.client import ApiClient
from crdhook.files.documents import read_documents
from crdhook.files.sources import FileError, find_files, read_source
from crdhook.install.names import CRDS
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import member
from crdhook.lifecycle.api import METADATA_LIST
from crdhook.schema.definition import Definition
from crdhook.schema.openapi import crd_faults


def in_files(paths: Iterable[str]) -> Iterator[Definition]:
    """Every CRD in these files and folders. Other objects are skipped, and a malformed CRD is an error."""
    for name, _ in find_files(paths):
        source = read_source(name)
        for document in read_documents(source):
            for at, obj in document.objects():
                if member(obj, "kind") != "CustomResourceDefinition":
                    continue
                for fault in crd_faults(obj):
                    line = document.locate(at + fault.path)[0]
                    raise FileError(source.name, line, f"{show(fault.path)}: {fault.message}")
                yield Definition(obj)


def in_cluster(client: ApiClient, ours: list[Definition]) -> Iterator[Definition]:
    """The live CRDs with our names. If one is missing, all of its group too, since its plural may have changed."""
    groups_to_search = set()
    for new in ours:
        if crd := client.find(f"{CRDS}/{new.name}"):
            yield Definition(crd)
        else:
            groups_to_search.add(new.group)
    if not groups_to_search:
        return
    for listed in client.request("GET", CRDS, headers={"Accept": METADATA_LIST})["items"] or ():
        name = listed["metadata"]["name"]
        _, _, group = name.partition(".")
        if group not in groups_to_search:
            continue
        if crd := client.find(f"{CRDS}/{name}"):
            yield Definition(crd)


def replaced_by(new: Definition, found: list[Definition], ours: list[Definition]) -> Definition | None:
    """The CRD that `new` would replace: the one with its name, or else one that seems to have been renamed.

    A renamed CRD differs in just one of its group, kind and plural. One in the same group is the likelier.
    """
    for old in found:
        if old.name == new.name:
            return old
    for old in sorted(not_named_in(ours, found), key=lambda old: old.group != new.group):
        differences = [old.group != new.group, old.kind != new.kind, old.plural != new.plural]
        if differences.count(True) == 1:
            return old
    return None


def not_named_in(ours: list[Definition], found: list[Definition]) -> list[Definition]:
    """Those of the CRDs found whose names the app does not have."""
    names = {new.name for new in ours}
    return [old for old in found if old.name not in names]
