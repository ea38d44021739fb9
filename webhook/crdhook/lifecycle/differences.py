"""What clients read through the webhook that is live, beside what they would read through an app."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from crdhook.conversion.converter import Converter
from crdhook.errors import ConversionError
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import Object, same
from crdhook.lifecycle.api import stored_versions
from crdhook.schema.definition import Definition
from crdhook.schema.validation import prune


class Difference(NamedTuple):
    version: str
    path: Path
    live: Any
    """MISSING where the field is absent."""
    app: Any
    assumed: str
    """The version that the object was taken to be stored in, where the API server leaves that open."""


def stored_candidates(live: Definition, views: dict[str, Object]) -> list[str]:
    """The versions that etcd may hold the object in, the storage version first. The API server does not tell."""
    names = dict.fromkeys(name for name in (live.storage, *stored_versions(live)) if name in views)
    # Only a read in the stored version is defaulted, so one that lacks a default was converted.
    return [name for name in names if same(live.versions[name].schema.defaulted(views[name]), views[name])]


def differences(converter: Converter, live: Definition, views: dict[str, Object]) -> Iterator[Difference]:
    """Where clients would read one object differently. `views` has it by version, as the cluster gives it today.

    Fields that only the app's schema has are no difference: no client reads them today.
    """
    candidates = stored_candidates(live, views)
    reported = set()
    for source in candidates or list(views)[:1]:
        assumed = source if len(candidates) > 1 else ""
        for version, today, expected in _reads(converter, live, views, source, is_stored=bool(candidates)):
            for path in differing_paths(today, expected):
                if (version, path) not in reported:
                    reported.add((version, path))
                    yield Difference(version, path, get(today, path), get(expected, path), assumed)


def _reads(
    converter: Converter, live: Definition, views: dict[str, Object], source: str, *, is_stored: bool
) -> Iterator[tuple[str, Object, Object]]:
    """Each version, with what it reads today and what the app would convert from `source`, both without the stash."""
    app = converter.definition
    pruned = prune(app.versions[source].schema, views[source])[0]
    decoded = pruned
    if is_stored:  # the API server defaults what it reads from etcd
        decoded = app.versions[source].schema.defaulted(pruned)
    for version, today in views.items():
        try:
            expected = converter.follow(decoded, converter.route(source, version), [])
        except ConversionError:
            continue  # the audit reports this by itself
        for definition in (app, live):
            expected = prune(definition.versions[version].schema, expected)[0]
        if version == source:
            today = pruned  # the audit names the fields that the app prunes by itself
        # Go's structs give `status: {}` for no status. Allowing that difference would allow every other in status.
        expected = {key: {} for key in ("spec", "status") if key in today} | expected
        yield version, converter.stash.put(today, ""), converter.stash.put(expected, "")
