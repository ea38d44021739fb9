"""Where the webhook that is live and an app differ, and which of those differences are accepted."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from crdhook.cluster.paths import stored_versions
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.annotation import annotated
from crdhook.errors import ConversionError, Unconvertible
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import VALUES, Path, get, show, under
from crdhook.jsontree.values import MISSING, Object, encode, same
from crdhook.schema.crd import Crd
from crdhook.schema.structural import ANY, Schema
from crdhook.schema.validation import prune
from crdhook.transforms import nanoseconds, quantity

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_LONGEST_VALUE = 400
_GO_ZEROS: tuple[Any, ...] = (None, False, 0, "", [], {}, "0", "0s")
"""What Go writes for a field that nobody set. The last two are a Quantity's and a Duration's."""


class Difference(NamedTuple):
    version: str
    path: Path
    live: Any
    """MISSING where the field is absent."""
    app: Any
    assumed: str
    """The version that the object was taken to be stored in, where the API server leaves that open."""
    schema: Schema
    """Of the whole object."""

    @property
    def pattern(self) -> Path:
        """With wildcards for items and map keys, but not for the keys of labels and annotations."""
        return self.path if self.path[:1] == ("metadata",) else self.schema.pattern(self.path)

    @property
    def is_equal(self) -> bool:
        """Whether the two are one value in two spellings. An absent field with a default is that, and not a zero."""
        schema = self.schema.at(self.path) or ANY
        live, app = schema.defaulted(self.live), schema.defaulted(self.app)
        if live is not MISSING and app is not MISSING:
            return same(live, app) or _is_respelt(schema, live, app)
        is_map_entry = self.schema.pattern(self.path)[-1] is VALUES  # which counts, whatever it holds
        return not is_map_entry and any(same(app if live is MISSING else live, zero) for zero in _GO_ZEROS)

    @property
    def fix(self) -> str:
        if self.is_equal:
            return "the two are equal in value; to accept all such differences, pass --allow-equal"
        return f"mend the rule; or, if that is intended, pass --allow {shlex.quote(show(self.pattern))}"


def _is_respelt(schema: Schema, left: Any, right: Any) -> bool:
    """`1Gi` and `1024Mi`, `4` and `"4"`, `10m` and `10m0s`, or one time in two zones."""
    are_plain_numbers = all(type(each) is str and re.fullmatch(r"[0-9.]+", each) for each in (left, right))
    if are_plain_numbers and schema.type != "int-or-string":
        return False  # such as the versions 1.1 and 1.10
    for parse in (quantity, nanoseconds, datetime.fromisoformat):
        with suppress(Unconvertible, TypeError, ValueError):
            if parse(left) == parse(right):
                return True
    return False


class Allowance(NamedTuple):
    """The differences that the user has accepted."""

    paths: Sequence[Path] = ()
    """Any at or below one of these."""
    equal: bool = False
    """Any between equal values."""

    def covers_path(self, path: Path) -> bool:
        return any(under(path, each) for each in self.paths)

    def covers(self, difference: Difference) -> bool:
        return self.covers_path(difference.path) or (self.equal and difference.is_equal)


def shown_value(value: Any) -> str:
    if value is MISSING:
        return "absent"
    text = encode(value).decode()
    if len(text) > _LONGEST_VALUE:
        return f"{text[:_LONGEST_VALUE]}..."
    return text


def comparable(converter: Converter, obj: Object) -> Object:
    """Without the annotations that each webhook writes in its own way."""
    return annotated(converter.stash.put(obj, ""), LAST_APPLIED, "")


def stored_candidates(live: Crd, views: dict[str, Object]) -> list[str]:
    """The versions that etcd may hold the object in, the storage version first. The API server does not tell."""
    names = dict.fromkeys(name for name in (live.storage, *stored_versions(live)) if name in views)
    # Only a read in the stored version is defaulted, so one that lacks a default was converted.
    return [name for name in names if same(live.versions[name].schema.defaulted(views[name]), views[name])]


def differences(converter: Converter, live: Crd, views: dict[str, Object]) -> Iterator[Difference]:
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
                    schema = live.versions[version].schema
                    yield Difference(version, path, get(today, path), get(expected, path), assumed, schema)


def _reads(
    converter: Converter, live: Crd, views: dict[str, Object], source: str, *, is_stored: bool
) -> Iterator[tuple[str, Object, Object]]:
    """Each version, with what it reads today and what the app would convert from `source`, both without the stash."""
    app = converter.crd
    pruned = prune(app.versions[source].schema, views[source])[0]
    decoded = pruned
    if is_stored:  # the API server defaults what it reads from etcd
        decoded = app.versions[source].schema.defaulted(pruned)
    for version, today in views.items():
        try:
            expected = converter.follow(decoded, converter.route(source, version), [])
        except ConversionError:
            continue  # the audit reports this by itself
        for crd in (app, live):
            expected = prune(crd.versions[version].schema, expected)[0]
        if version == source:
            today = pruned  # the audit names the fields that the app prunes by itself
        # Go's structs give `status: {}` for no status. Allowing that difference would allow every other in status.
        expected = {key: {} for key in ("spec", "status") if key in today} | expected
        yield version, comparable(converter, today), comparable(converter, expected)
