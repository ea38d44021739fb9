"""`crdhook retire`: everything that must happen to the objects before a version can leave the CRD."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from crdhook.app import Kind
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.format import Entry, section
from crdhook.conversion.step.direction import Direction, say_the_same
from crdhook.errors import CrdhookError
from crdhook.install.names import path_of
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import MISSING, Object, encode, member, same
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.ownership import moved_entries
from crdhook.lifecycle.report import Report, name_of
from crdhook.problems import counted
from crdhook.schema import managed_fields

# What a version's stash entries hold: real data, or only the way that something was spelled.
#
# `priority: 7` in a field that no other version has is data. `timeout: 60s`, where conversion would give `1m`, is not.

_NUMBER = re.compile(r"[-+.0-9]+([eE][-+]?[0-9]+)?")
_VALUE_OPS = ("set", "insert")
"""Other entries hold only a form: which of a field's names was used, a list's order, or that a field was absent."""


def stashed_versions(converter: Converter, obj: Object) -> set[str]:
    """The versions that the object's stash has entries for."""
    return {record.version for record in converter.stash.read(obj).records}


def real_data(converter: Converter, obj: Object, version: str) -> list[tuple[Path, Any]]:
    """The values that `version` would no longer show if its entries were dropped. What is in doubt counts."""
    entries: list[Entry] = []
    for record in converter.stash.read(obj).records:
        if record.version == version:
            entries += [entry for entry in record.entries if entry.op in _VALUE_OPS]
    if not entries:
        return []
    known = converter.crd.versions.get(version)
    found: list[tuple[Path, Any]] = []
    for entry in entries:
        # Fields that this app does not know are never restored, so comparing would miss them.
        if (known is None or known.schema.at(entry.path) is None) and not _holds_nothing(entry.value):
            found.append((entry.path, entry.value))
    if known is None:
        return found
    dropped = converter.stash.keeping(obj, lambda name, entry: name != version or entry.op not in _VALUE_OPS)
    views = (converter.convert(each, version) | {"metadata": None} for each in (obj, dropped))
    full, bare = map(known.schema.defaulted, views)
    directions = [direction for direction in converter.directions if direction.source.name == version]
    return [*found, *_lost(directions, full, bare, ())]


def _lost(directions: list[Direction], full: Any, bare: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """The values of `full` that `bare` lacks or changes, other than in spelling."""
    if same(full, bare) or _respelled(full, bare):
        return
    if any(direction.is_respelling(path, full, bare) for direction in directions):
        return
    if type(full) is dict and type(bare) is dict:
        for key in sorted({*full, *bare}):
            yield from _lost(directions, full.get(key, MISSING), bare.get(key, MISSING), (*path, key))
    elif type(full) is list and type(bare) is list and len(full) == len(bare):
        for index, (item, other) in enumerate(zip(full, bare, strict=True)):
            yield from _lost(directions, item, other, (*path, index))
    elif full is not MISSING and not (_holds_nothing(full) and _holds_nothing(bare)):
        yield path, full


def _holds_nothing(value: Any) -> bool:
    """True of MISSING, null, `[]`, `{}` and `{a: {}}`."""
    if type(value) is dict:
        return all(map(_holds_nothing, value.values()))
    return value is MISSING or value is None or value == []


def _respelled(left: Any, right: Any) -> bool:
    """Equal durations, quantities or YAML texts. Not bare numbers: "1.10" and "1.1" may well be versions."""
    pair = (left, right)
    if any(type(each) not in (str, int) for each in pair):
        return False
    are_numbers = all(_NUMBER.fullmatch(str(each)) for each in pair)
    return not are_numbers and bool(say_the_same(left, right))


# Clearing a version.


def vacate(migration: Migration, versions: set[str], move: Callable[[Object, str], list[Object]]) -> Report:
    """Clear versions out of etcd and managedFields, and drop nothing. If the report is ok, they can leave the CRD.

    `move` is `moved_entries` with the kind's converter. The versions should no longer be served.
    """

    def leaving(obj: Object) -> list[str]:
        return sorted(versions.intersection(map(managed_fields.version_name, managed_fields.entries(obj))))

    def move_owners(obj: Object) -> Object:
        moved = obj
        for version in leaving(obj):
            moved = moved | {"metadata": moved["metadata"] | {"managedFields": move(moved, version)}}
        if moved is obj:
            return obj
        return migration.patch_metadata(obj, {"managedFields": moved["metadata"]["managedFields"]})

    report = Report(migration.live.name)
    migration.run(report, move_owners)
    for obj in migration.api.metadata(migration.live) if report.ok else ():
        for version in leaving(obj):
            report.add("error", "rewritten", name_of(obj), f"was written as {version} again meanwhile")
    return report


class Retirement:
    """Clears one version out of etcd, managedFields and stashes. Call `survey`, and `carry_out` if that is ok.

    Raises a CrdhookError at once for a version that cannot be retired.
    """

    def __init__(self, migration: Migration, kind: Kind, version: str, *, drop_data: bool) -> None:
        self._migration, self._api, self._live = migration, migration.api, migration.live
        self._converter = kind.require_converter()
        self._version = version
        self._api_version = f"{kind.crd.group}/{version}"
        self._drop_data = drop_data
        self._reported: set[tuple[str, str]] = set()
        """Each object and value that the survey listed. No other data may be dropped."""
        steps = [(each.source.name, each.target.name) for each in kind.require_converter().directions if each.up]
        self._steps = [step for step in steps if version in step]
        reason = self._refusal()
        if reason:
            raise CrdhookError(f"cannot retire {version} of {self._live.name}: {reason}")

    def _refusal(self) -> str | None:
        """Why the version cannot be retired. None if it can."""
        version, live, app = self._version, self._live, self._converter.crd
        if version in live.versions and version not in app.versions:
            return "the cluster has it, and this app does not; run `crdhook wait`, or use an app that still has it"
        if version in (live.storage, app.storage):
            where = "cluster" if version == live.storage else "app"
            return f"it is the storage version in the {where}; release another storage version first"
        if live.storage not in app.versions:
            return f"the cluster stores {live.storage}, which this app lacks; use the app that is deployed"
        if live.storage not in live.served:
            return f"the storage version {live.storage} is not served; serve it first"
        if len(self._steps) > 1:
            inward = self._converter.route(version, live.storage)[0].target.name
            outer = ", ".join(name for name in chain(*self._steps) if name not in (version, inward))
            return f"conversions of {outer} go through it; retire and delete {outer} first"
        return None

    def survey(self) -> Report:
        """What `carry_out` would do. Writes nothing. With an error in it, nothing may be done."""
        report, version, storage = Report(self._live.name), self._version, self._live.storage
        counts = report.counts
        counts.update(objects=0, managedFields=0, stashes=0, stashesWithData=0)
        if version in self._live.served:
            fix = "release served=False first; or run this again just before the version is removed"
            report.add("warning", "served", version, "is still served, so a client can undo this with one write", fix)
        objects_by_manager: Counter[str] = Counter()
        for obj in self._api.objects(self._live, storage):
            managers, data = self._managers(obj), self._data(obj)
            objects_by_manager.update(managers)
            counts["objects"] += 1
            counts["managedFields"] += bool(managers)
            counts["stashes"] += version in stashed_versions(self._converter, obj)
            counts["stashesWithData"] += bool(data)
            for text in data:
                self._report_data(report, name_of(obj), text)
        for manager, number in sorted(objects_by_manager.items()):
            message = f"owns fields of {counted(number, 'object')} as {version}, and keeps them as {storage}"
            report.add("info", "manager", manager, message)
        if report.ok:
            report.summary = (
                f"To retire {version}: store {counted(counts['objects'], 'object')} as {storage}, rewrite the "
                f"managedFields of {counts['managedFields']:,}, and drop the stash entries of {counts['stashes']:,} "
                f"({counts['stashesWithData']:,} with real data)."
            )
        else:
            holding = counted(counts["stashesWithData"], "object")
            report.summary = f"Nothing was changed: {version} holds data of {holding} that {storage} cannot express."
        return report

    def _report_data(self, report: Report, name: str, text: str) -> None:
        self._reported.add((name, text))
        if self._drop_data:
            report.add("warning", "data", name, text)
        else:
            report.add("error", "data", name, text, "move the value elsewhere and remove it, or pass --drop-data")

    def carry_out(self, report: Report) -> None:
        """Takes the survey's report, and makes it the final one."""
        version, migration, plan = self._version, self._migration, report.summary
        del report.counts["objects"]
        migration.run(report, self._clear)
        if report.ok and not migration.dry_run:
            self._report_new_writes(report)
        if not report.ok:
            report.summary += f" It is NOT safe to remove {version}."
        elif migration.dry_run:
            report.summary = f"{plan} Dry run: the API server would accept all of it. Nothing was changed."
        elif version not in self._live.versions:
            report.summary += f" Nothing is left of {version}."
        else:
            [(older, newer)] = self._steps
            report.summary += (
                f' It is safe to remove {version}: delete step("{older}", "{newer}", ...), the checks and mutators '
                f"of {version}, and its entry in versions (or in the CRD file). If you apply the CRD yourself, do "
                "that before you deploy the app."
            )

    def _report_new_writes(self, report: Report) -> None:
        """Read every object once more, since a client may have used the version behind the sweep."""
        version, storage = self._version, self._live.storage
        for obj in self._api.objects(self._live, storage):
            if self._metadata_patch(obj):
                names = ", ".join(sorted(self._managers(obj))) or "a client"
                fix = f"move {names} to {storage} or stop serving {version}, and run again"
                report.add("error", "rewritten", name_of(obj), f"was written as {version} again meanwhile", fix)

    def _clear(self, obj: Object) -> Object:
        """Take the version out of the object's managedFields and stash. Returns the object as written."""
        for text in self._data(obj):
            if (name_of(obj), text) not in self._reported:
                raise CrdhookError(f"gained data since the report: {text}")
        changes = self._metadata_patch(obj)
        if not changes:
            return obj
        written = self._migration.patch_metadata(self._without_hidden_status(obj), changes)
        if self._asks_to_forget(written) and not self._migration.dry_run:  # no guard took the annotation
            return self._migration.patch_metadata(written, {"annotations": {self._converter.stash.forget_key: None}})
        return written

    def _without_hidden_status(self, obj: Object) -> Object:
        """Drop the version's stash entries for status, which only a write to /status may. Returns the object then."""
        stash, live = self._converter.stash, self._live
        has_entries = any(record.version == self._version for record in section(stash.read(obj).records, status=True))
        if not has_entries or not live.versions[live.storage].has_status:
            return obj
        path = f"{path_of(live, live.storage, obj)}/status"
        metadata = {"annotations": {stash.forget_key: self._version}}
        precondition = {"resourceVersion": obj["metadata"]["resourceVersion"]}
        return self._api.patch(path, {"metadata": metadata | precondition}, dry_run=self._migration.dry_run)

    def _asks_to_forget(self, obj: Object) -> bool:
        return member(obj, "metadata", "annotations", self._converter.stash.forget_key) is not None

    def _metadata_patch(self, obj: Object) -> Object:
        """The merge patch of `metadata` that clears the version out of it. Empty if there is nothing to do."""
        converter, changes = self._converter, Object()
        if self._managers(obj):
            if self._version not in converter.crd.versions:
                raise CrdhookError(f"its managedFields name {self._version}; use an app that still has that version")
            changes["managedFields"] = moved_entries(converter, obj, self._version)
        if self._version in stashed_versions(converter, obj):
            # The guard heeds only the request to forget; where it is not called, only the stash itself counts.
            rest = converter.stash.keeping(obj, lambda version, _: version != self._version)
            stash = member(rest, "metadata", "annotations", converter.stash.key)
            changes["annotations"] = {converter.stash.key: stash, converter.stash.forget_key: self._version}
        elif self._asks_to_forget(obj):  # from a run that was killed
            changes["annotations"] = {converter.stash.forget_key: None}
        return changes

    def _managers(self, obj: Object) -> set[str]:
        """The field managers that have an entry in the version."""
        entries = managed_fields.entries(obj)
        return {entry.get("manager", "") for entry in entries if entry.get("apiVersion") == self._api_version}

    def _data(self, obj: Object) -> list[str]:
        """Each value that would be dropped, as `spec.legacy = 7`. Whole, so that the report is a record of them."""
        if self._converter.stash.read(obj).later:
            raise CrdhookError(f"the stash of {name_of(obj)} is in a later format; use the crdhook that is deployed")
        data = real_data(self._converter, obj, self._version)
        return [f"{show(path)} = {encode(value).decode()}" for path, value in data]
