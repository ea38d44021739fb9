"""Everything that must happen to the objects before a version can leave the CRD."""

from collections import Counter
from functools import partial

from crdhook.errors import CrdhookError
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import MISSING, Object, encode, member
from crdhook.lifecycle.api import path_of
from crdhook.lifecycle.lost_owners import restore_owners
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.ownership import moved_entries
from crdhook.lifecycle.report import Report, name_of
from crdhook.lifecycle.stashed import real_data, stashed_versions
from crdhook.resource import Kind
from crdhook.schema import managed_fields
from crdhook.text import counted


class Retirement:
    def __init__(self, migration: Migration, kind: Kind, version: str, *, drop_data: bool) -> None:
        self._migration, self._api, self._live = migration, migration.api, migration.live
        self._converter = kind.converter
        self._version = version
        self._api_version = f"{kind.definition.group}/{version}"
        self._drop_data = drop_data
        self._reported: set[tuple[str, str]] = set()
        self._steps = [
            (direction.source.name, direction.target.name) for direction in kind.converter.directions if direction.up
        ]
        self._steps = [step for step in self._steps if version in step]
        if reason := self._refusal():
            raise CrdhookError(f"cannot retire {version} of {self._live.name}: {reason}")

    def _refusal(self) -> str | None:
        version, live, app = self._version, self._live, self._converter.definition
        if version not in app.versions:
            return f"this app only has {', '.join(app.versions)}; use an app that still has the version and its step"
        if version in (live.storage, app.storage):
            where = "cluster" if version == live.storage else "app"
            return f"it is the storage version in the {where}; release another storage version first"
        if live.storage not in app.versions:
            return f"the cluster stores {live.storage}, which this app lacks; use the app that is deployed"
        if live.storage not in live.served:
            return f"the storage version {live.storage} is not served; serve it first"
        if len(self._steps) > 1:
            inward = self._converter.route(version, live.storage)[0].target.name
            outer = [name for step in self._steps for name in step if name not in (version, inward)]
            return f"conversions of {', '.join(outer)} go through it; retire and delete {', '.join(outer)} first"
        return None

    def survey(self) -> Report:
        """What `carry_out` would do. Writes nothing. With an error in it, nothing may be done."""
        report, version, storage = Report(self._live.name), self._version, self._live.storage
        counts, managers = report.counts, Counter[str]()
        counts.update(objects=0, managedFields=0, stashes=0, stashesWithData=0)
        if version in self._live.served:
            fix = "release served=False first; or run this again just before the version is removed"
            report.add("warning", "served", version, "is still served, so a client can undo this with one write", fix)
        for obj in self._api.objects(self._live, storage):
            names, data = self._managers(obj), self._data(obj)
            managers.update(names)
            counts.update(objects=1, managedFields=int(bool(names)), stashesWithData=int(bool(data)))
            counts["stashes"] += version in stashed_versions(self._converter, obj)
            for text in data:
                self._reported.add((name_of(obj), text))
                fix = "" if self._drop_data else "move the value elsewhere and remove it, or pass --drop-data"
                report.add("warning" if self._drop_data else "error", "data", name_of(obj), text, fix)
        for manager, number in sorted(managers.items()):
            message = f"owns fields of {counted(number, 'object')} as {version}, and keeps them as {storage}"
            report.add("info", "manager", manager, message)
        holding = counted(counts["stashesWithData"], "object")
        report.summary = (
            f"To retire {version}: store {counted(counts['objects'], 'object')} as {storage}, rewrite the "
            f"managedFields of {counts['managedFields']:,}, and drop the stash entries of {counts['stashes']:,} "
            f"({counts['stashesWithData']:,} with real data)."
            if report.ok
            else f"Nothing was changed: {version} holds data of {holding} that {storage} cannot express."
        )
        return report

    def carry_out(self, report: Report) -> None:
        """Takes the survey's report, and makes it the final one."""
        version, migration, plan = self._version, self._migration, report.summary
        del report.counts["objects"]
        migration.run(report, lambda obj: self._api.call(partial(self._release, [obj], obj)))
        if report.ok and not migration.dry_run:
            for obj in self._api.objects(self._live, self._live.storage):
                if self._changes(obj):
                    names = ", ".join(sorted(self._managers(obj))) or "a client"
                    fix = f"move {names} to {self._live.storage} or stop serving {version}, and run again"
                    report.add("error", "rewritten", name_of(obj), f"was written as {version} again meanwhile", fix)
        if not report.ok:
            report.summary += f" It is NOT safe to remove {version}."
        elif migration.dry_run:
            report.summary = f"{plan} Dry run: the API server would accept all of it. Nothing was changed."
        else:
            [(older, newer)] = self._steps
            report.summary += (
                f' It is safe to remove {version}: delete step("{older}", "{newer}", ...), the checks and mutators '
                f"of {version}, and its entry in versions (or in the CRD file). Apply the CRD first, and then "
                "deploy the app."
            )

    def _release(self, fresh: list[Object], obj: Object) -> Object:
        """The first attempt takes the object from `fresh`; one after a conflict reads it again."""
        path, dry_run = path_of(self._live, self._live.storage, obj), self._migration.dry_run
        obj = fresh.pop() if fresh else self._api.client.get(path)
        if unseen := [text for text in self._data(obj) if (name_of(obj), text) not in self._reported]:
            raise CrdhookError(f"gained data since the report: {unseen[0]}")
        if not (changes := self._changes(obj)):
            return obj
        precondition = {"resourceVersion": obj["metadata"]["resourceVersion"]}
        written = self._api.patch(path, {"metadata": changes | precondition}, dry_run=dry_run)
        if dry_run:
            return written
        written = restore_owners(
            self._api, path, managed_fields.entries({"metadata": obj["metadata"] | changes}), written
        )
        key = self._converter.stash.forget_key
        if member(written, "metadata", "annotations", key) is not None:  # no guard took it
            return self._api.patch(path, {"metadata": {"annotations": {key: None}}})
        return written

    def _changes(self, obj: Object) -> Object:
        """The merge patch of the metadata."""
        converter, changes = self._converter, Object()
        if self._managers(obj):
            # The API server ignores an empty list, and takes one empty entry to mean none.
            changes["managedFields"] = moved_entries(converter, obj, self._version) or [{}]
        if self._version in stashed_versions(converter, obj):
            # The guard heeds only the request to forget; where it is not called, only the stash itself counts.
            rest = converter.stash.keeping(obj, lambda version, _: version != self._version)
            stash = member(rest, "metadata", "annotations", converter.stash.key)
            changes["annotations"] = {converter.stash.key: stash, converter.stash.forget_key: self._version}
        elif (
            member(obj, "metadata", "annotations", converter.stash.forget_key) is not None
        ):  # from a run that was killed
            changes["annotations"] = {converter.stash.forget_key: None}
        return changes

    def _managers(self, obj: Object) -> set[str]:
        return {e.get("manager", "") for e in managed_fields.entries(obj) if e.get("apiVersion") == self._api_version}

    def _data(self, obj: Object) -> list[str]:
        """Whole values, so that the report is a record of what was dropped."""
        if self._converter.stash.read(obj).later:
            raise CrdhookError(f"the stash of {name_of(obj)} is in a later format; use the crdhook that is deployed")
        found = real_data(self._converter, obj, self._version)
        return [f"{show(path)} {'is absent' if v is MISSING else f'= {encode(v).decode()}'}" for path, v in found]
