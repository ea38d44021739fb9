"""A Go webhook's annotation on live objects: `audit` reports it, and `migrate` has it moved into the stash."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from crdhook.cluster.client import ApiClient, ApiError, retry_on_conflict
from crdhook.conversion.converter import Converter
from crdhook.conversion.legacy import LegacyAnnotation, LegacyFinder, could_be_snapshot
from crdhook.conversion.stash.annotation import annotated
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.ownership import restore_owners
from crdhook.lifecycle.report import Report
from crdhook.problems import Finding, counted
from crdhook.schema import managed_fields
from crdhook.schema.crd import Crd


class LegacyCensus:
    """Counts the objects that have such an annotation in any version, whether the app declares it or not."""

    def __init__(self, converter: Converter, live: Crd) -> None:
        self._declared = {legacy.key: legacy for legacy in converter.legacy}
        self._finder = LegacyFinder(live)
        self._stash = converter.stash
        self._objects: Counter[str] = Counter()
        self._lacking: Counter[str] = Counter()
        """The objects that have hidden fields, and lack an annotation that the app writes."""

    def note(self, views: dict[str, Object]) -> dict[str, Object]:
        """Count one object. Returns its views without the undeclared annotations, which differ on every object."""
        found: set[str] = set()
        for view in views.values():
            found.update(self._finder.note(view))
            found.update(self._declared.keys() & _annotations(view))
        self._objects.update(found)
        for key, legacy in self._declared.items():
            if legacy.write and any(self._lacks(legacy, view) for view in views.values()):
                self._lacking[key] += 1
        for key in found - self._declared.keys():
            views = {version: annotated(view, key, "") for version, view in views.items()}
        return views

    def _lacks(self, legacy: LegacyAnnotation, view: Object) -> bool:
        return legacy.belongs_on(view) and legacy.text_on(view) is None and bool(self._stash.read(view).records)

    def findings(self) -> Iterator[Finding]:
        for key, number in self._lacking.items():
            message = f"is missing from {counted(number, 'object')} with hidden fields, which a Go webhook would lose"
            fix = "before a rollback, write to each; one with no room for it gets a warning"
            yield Finding("warning", "legacy", key, message, fix)
        for sighting in self._finder.sightings():
            if sighting.key not in self._declared:
                objects = counted(self._objects[sighting.key], "object")
                message = (
                    f"looks like a Go webhook's copy of {objects} in {sighting.version}; this app does not read it"
                )
                yield Finding("warning", "legacy", sighting.key, message, f"add {sighting.line()}")
        for key, legacy in self._declared.items():
            if not self._objects[key]:
                continue
            objects = counted(self._objects[key], "object")
            if legacy.write:
                yield Finding("info", "legacy", key, f"is on {objects}, and this app keeps it current")
                continue
            message = f"is on {objects}. This app drops it on a write, after which a Go webhook finds nothing"
            fix = "pass write=True to keep a way back; or release this app, and run `crdhook migrate`"
            yield Finding("warning", "legacy", key, message, fix)


class LegacyMove:
    """Writes to each object whose annotation the live guard would take. A write to /status, as migration's, cannot.

    It asks the cluster with a dry run, so it needs no app. `expected` are the keys that an app says must go.
    """

    def __init__(self, api: ApiClient, live: Crd, expected: Sequence[str] = ()) -> None:
        self._api, self._expected = api, expected
        self._stash_key = f"{live.name}/stash"
        self._finder = LegacyFinder(live)
        self._lock = threading.Lock()
        self._moved: Counter[str] = Counter()
        self._left: Counter[str] = Counter()

    def move(self, path: str, obj: Object, *, dry_run: bool) -> Object:
        """Returns the object as it is stored afterwards."""
        suspects = {key for key, text in _annotations(obj).items() if self._is_suspect(key, text)}
        if not suspects:
            return obj
        taken = suspects - _annotations(self._tried(path, obj)).keys()
        with self._lock:
            self._left.update(suspects.intersection([*self._expected, *self._finder.note(obj)]) - taken)
        if taken and not dry_run:
            written = retry_on_conflict(partial(self._api.patch, path, {}))
            obj = restore_owners(self._api, path, managed_fields.entries(obj), written)
        with self._lock:
            self._moved.update(taken)
        return obj

    def _is_suspect(self, key: str, text: str) -> bool:
        return key in self._expected or (key != self._stash_key and could_be_snapshot(key, text))

    def _tried(self, path: str, obj: Object) -> Object:
        """The object as a write that changes nothing would leave it. As it is, if such a write is refused."""
        try:
            return retry_on_conflict(partial(self._api.patch, path, {}, dry_run=True))
        except ApiError as error:
            if error.status == 404 or error.status >= 500:
                raise
            return obj

    def add_findings(self, report: Report, *, dry_run: bool) -> None:
        for key, number in sorted(self._moved.items()):
            verb = "would be" if dry_run else "was"
            report.add("info", "legacy", key, f"{verb} moved into the stash of {counted(number, 'object')}")
        for key, number in sorted(self._left.items()):
            message = f"stays on {counted(number, 'object')}"
            fix = "to move it, release the app with write=False in its legacy_annotation(); see `crdhook doctor`"
            report.add("error" if key in self._expected else "info", "legacy", key, message, fix)


def _annotations(obj: Object) -> dict[str, str]:
    return member(obj, "metadata", "annotations") or {}
