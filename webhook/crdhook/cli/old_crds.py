"""The CRDs that `crdhook diff` compares the app with: finding them, and pairing them with the app's."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from crdhook.files.crd import CrdNames, FileObject, crds_among, well_formed
from crdhook.install.names import CRDS
from crdhook.jsontree.values import Object
from crdhook.schema.crd import Crd
from crdhook.schema.unpruned import with_schemas


class OldCrd(NamedTuple):
    """Only its names are read until it proves to be one of the app's, so another's may be of any age or shape."""

    names: CrdNames
    read: Callable[[], Crd]


def old_crd(crd: Object) -> OldCrd:
    return OldCrd(CrdNames.of(crd), partial(Crd, crd))


def in_files(objects: Iterable[FileObject]) -> list[OldCrd]:
    """The CRDs among these. Reading a malformed one is an error with its file and line."""
    return [OldCrd(CrdNames.of(crd.value), partial(_from_file, crd)) for crd in crds_among(objects)]


def _from_file(crd: FileObject) -> Crd:
    return Crd(well_formed(crd._replace(value=with_schemas(crd.value))))


def in_cluster(kubeconfig: str | None, context: str | None, ours: list[Crd]) -> Iterator[OldCrd]:
    """The live CRDs with our names. If one is missing, all of its group too, since its plural may have changed."""
    from crdhook.cluster.client import METADATA_LIST, ApiClient  # slow to load, and files need none

    client, groups_to_search = ApiClient(kubeconfig, context), set()
    for new in ours:
        if crd := client.find(f"{CRDS}/{new.name}"):
            yield old_crd(crd)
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
            yield old_crd(crd)


def replaced_by(new: Crd, found: list[OldCrd], ours: list[Crd]) -> OldCrd | None:
    """The CRD that `new` would replace: the one with its name, or else one that seems to have been renamed.

    A renamed CRD differs in just one of its group, kind and plural. One in the same group is the likelier.
    """
    for old in found:
        if old.names.name == new.name:
            return old
    for old in sorted(not_named_in(ours, found), key=lambda old: old.names.group != new.group):
        group, kind, plural = old.names
        differences = [group != new.group, kind != new.kind, plural != new.plural]
        if differences.count(True) == 1:
            return old
    return None


def not_named_in(ours: list[Crd], found: list[OldCrd]) -> list[OldCrd]:
    """Those of the CRDs found whose names the app does not have."""
    names = {new.name for new in ours}
    return [old for old in found if old.names.name not in names]
