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
    """Fields that only the app's schema has are no difference: no client reads them today."""
    app = converter.definition
    candidates = stored_candidates(live, views)
    reported = set()
    for source in candidates or list(views)[:1]:
        stored = prune(app.versions[source].schema, views[source])[0]
        decoded = app.versions[source].schema.defaulted(stored) if candidates else stored
        for name, today in views.items():
            try:
                converted = converter.follow(decoded, converter.route(source, name), [])
            except ConversionError:
                continue  # the audit reports this by itself
            expected = prune(live.versions[name].schema, prune(app.versions[name].schema, converted)[0])[0]
            if name == source:
                today = stored  # as for the fields that the app prunes, the audit names those by itself
            today, expected = (converter.stash.put(each, "") for each in (today, expected))
            for path in differing_paths(today, expected):
                if (name, path) not in reported:
                    reported.add((name, path))
                    assumed = source if len(candidates) > 1 else ""
                    yield Difference(name, path, get(today, path), get(expected, path), assumed)
