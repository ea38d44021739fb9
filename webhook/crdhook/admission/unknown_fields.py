"""The error for a field that the schema lacks, with a guess at what was meant."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import chain

from crdhook.conversion.converter import Converter
from crdhook.jsontree.paths import Path, show
from crdhook.schema.crd import VersionInfo
from crdhook.schema.objectmeta import METADATA
from crdhook.schema.validation import Violation, shown


def unknown_field(converter: Converter, version: VersionInfo, path: Path) -> Violation:
    """Such as "unknown field; did you mean spec.workerReplicas? workerCount is its name in v1alpha1"."""
    siblings = _sibling_names(version, path)
    guesses = chain(
        _in_other_versions(converter, version, path),
        _misspelled(path, siblings),
        _misindented(version, path, siblings),
    )
    best = next(guesses, None)
    return Violation(path, f"unknown field; {best}" if best else "unknown field", "UnknownField")


def _sibling_names(version: VersionInfo, path: Path) -> list[str]:
    """The fields that the path's parent may have. A CRD's schema does not list those of `metadata`."""
    parent = version.schema.at(path[:-1])
    metadata_ends = [index + 1 for index, segment in enumerate(path[:-1]) if segment == "metadata"]
    if metadata_ends and parent and not parent.properties:
        parent = METADATA.at(path[metadata_ends[-1] : -1])
    return list(parent.properties) if parent else []


def _in_other_versions(converter: Converter, version: VersionInfo, path: Path) -> Iterator[str]:
    name = str(path[-1])
    for other in converter.crd.versions.values():
        parent = other.schema.at(path[:-1])
        if other is version or not parent or name not in parent.properties:
            continue
        here = converter.translate(path, other.name, version.name)
        if here and here != path and version.schema.at(here):
            yield f"did you mean {shown(show(here))}? {name} is its name in {other.name}"
        else:
            yield f"{other.name} has it, but {version.name} does not"


def _misspelled(path: Path, siblings: list[str]) -> Iterator[str]:
    by_lower_case = {sibling.lower(): sibling for sibling in siblings}
    for close in get_close_matches(str(path[-1]).lower(), by_lower_case, 1):
        yield f"did you mean {shown(by_lower_case[close])}?"


def _misindented(version: VersionInfo, path: Path, siblings: list[str]) -> Iterator[str]:
    """The field belongs one level further in, or any number of levels further out."""
    name = str(path[-1])
    further_in = [(*path[:-1], sibling) for sibling in siblings]
    further_out = [path[:end] for end in reversed(range(len(path) - 1))]
    for place in further_in + further_out:
        parent = METADATA if place == ("metadata",) else version.schema.at(place)
        if parent and name in parent.properties:
            yield f"did you mean {shown(show((*place, name)))}? Check its indentation"
