"""Rewrite every object in the storage version, and only then say so in storedVersions."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from crdhook.cluster.client import ApiError, Unreachable
from crdhook.conversion.stash import format as stash_format
from crdhook.errors import CrdhookError
from crdhook.install.names import CRDS
from crdhook.jsontree.values import Object, member, same
from crdhook.lifecycle.api import Api, has_webhook, is_forbidden, path_of, readable_version, stored_versions
from crdhook.lifecycle.lost_owners import ConversionDown, require_conversion, restore_owners
from crdhook.lifecycle.report import Report, name_of
from crdhook.lifecycle.storage_switch import REQUEST_SECONDS, await_discovery, seconds_since_switch
from crdhook.schema import managed_fields
from crdhook.schema.crd_changes import disagreements
from crdhook.schema.definition import Definition
from crdhook.text import counted

OnProgress = Callable[[int, int | None], None]
"""Takes the number of objects done, and of all objects if that is known."""
Edit = Callable[[Object], Object]
"""Writes to one object, and returns it as written."""

_WORKERS = 4
_LISTED_FAILURES = 1000
_OUTAGE = 12  # this many server errors in a row mean that the webhook is down, not that the objects are bad


class Migration:
    def __init__(
        self,
        api: Api,
        live: Definition,
        progress: OnProgress,
        *,
        dry_run: bool,
        settle: float,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        """Other API servers get `settle` seconds to see a change of the CRD. With 0 it waits for nothing."""
        self._say = say
        self.api = api
        self.live = live
        self.dry_run = dry_run
        self._progress = progress
        self._settle = settle
        self._version = readable_version(live)
        self._stale = [name for name in stored_versions(live) if name != live.storage]

    def run(self, report: Report, then: Edit | None = None) -> None:
        """`then` gets each object once it is migrated; a CrdhookError from it counts as that object's failure."""
        self._prepare()
        if self._stale or then:
            self._wait_out_earlier_writes()
        report.counts.update(objects=0, rewritten=0, deleted=0, failed=0)
        pool = ThreadPoolExecutor(_WORKERS)
        try:
            self._sweep(report, pool, then)
        finally:
            pool.shutdown(cancel_futures=True)
        if not report.counts["failed"] and not self.dry_run:
            self.api.call(self._trim)
        report.summary = self._summary(report)

    def _prepare(self) -> None:
        live = self.live
        for name in () if has_webhook(live) else self._stale:
            for change in disagreements(live, name, live.storage):
                raise CrdhookError(
                    f"migrating would lose data: {live.name} has the conversion strategy None, and {change.subject} "
                    f"is not the same in {live.storage}. Point the CRD at the webhook first; see `crdhook doctor`"
                )
        if self._stale:
            # A missing permission for the last step should show before the first.
            self.api.call(partial(self.api.patch, f"{CRDS}/{live.name}/status", {}, dry_run=True))
        if self._stale and not self.dry_run:
            await_discovery(self.api, live)

    def _wait_out_earlier_writes(self) -> None:
        """Discovery speaks for one API server, and for none of the requests that it has begun already."""
        if self.dry_run or not self._settle:
            return
        seconds = self._settle + REQUEST_SECONDS - seconds_since_switch(self.api, self.live)
        if seconds > 0:
            self._say(f"Waiting {math.ceil(seconds)} s for writes that began before the CRD's versions last changed")
            time.sleep(seconds)

    def _sweep(self, report: Report, pool: ThreadPoolExecutor, then: Edit | None) -> None:
        counts, outage = report.counts, 0
        for page in self.api.pages(self.live, self._version):
            self.api.call(self._confirm)
            intact = [obj for obj in page.items if not self._orphaned(obj)]
            require_conversion(self.api, intact, partial(self._rewrite, dry_run=True))
            total = None if page.remaining is None else counts["objects"] + len(page.items) + page.remaining
            for obj, outcome in zip(page.items, pool.map(partial(self._visit, then), page.items), strict=True):
                counts["objects"] += 1
                outage = outage + 1 if isinstance(outcome, ApiError) and outcome.status >= 500 else 0
                if outage == _OUTAGE:
                    raise CrdhookError(f"stopped after {outage} failures in a row; see `crdhook doctor`: {outcome}")
                if isinstance(outcome, CrdhookError):
                    counts["failed"] += 1
                    if counts["failed"] <= _LISTED_FAILURES:
                        report.add("error", "failed", name_of(obj), str(outcome), "mend or delete it, and run again")
                elif outcome:
                    counts[outcome] += 1
                self._progress(counts["objects"], total)

    def _visit(self, then: Edit | None, obj: Object) -> str | CrdhookError:
        try:
            written = then(obj) if then and self._orphaned(obj) else obj
            if version := self._orphaned(written):
                raise CrdhookError(
                    f"its managedFields name {version}, which has left the CRD, so a write would erase them all. "
                    f"Run `crdhook retire {self.live.name} {version}` with an app that still has {version}"
                )
            if written is obj or not self.dry_run:
                owners, written = (
                    managed_fields.entries(written),
                    self.api.call(partial(self._rewrite, written, self.dry_run)),
                )
                if not self.dry_run:
                    written = restore_owners(self.api, path_of(self.live, self._version, obj), owners, written)
                    written = self._with_current_stash(written)
            if then:
                then(written)
        except CrdhookError as error:
            if isinstance(error, Unreachable | ConversionDown) or is_forbidden(error):
                raise
            return "deleted" if self._is_gone(obj, error) else error
        return "rewritten" if written["metadata"]["resourceVersion"] != obj["metadata"]["resourceVersion"] else ""

    def _with_current_stash(self, obj: Object) -> Object:
        """Have the guard save a stash of release 0.1.0 again, so that it outlives a change of the rules."""
        text = member(obj, "metadata", "annotations", f"{self.live.name}/stash")
        if text is None or all(record.to for record in stash_format.read(text, "", []).records):
            return obj
        path = path_of(self.live, self._version, obj)
        with suppress(ApiError):  # the object is migrated all the same, and `audit` reports a stash that is at risk
            return restore_owners(
                self.api, path, managed_fields.entries(obj), self.api.call(partial(self.api.patch, path, {}))
            )
        return obj

    def _orphaned(self, obj: Object) -> str | None:
        versions = map(managed_fields.version_name, managed_fields.entries(obj))
        return next((version for version in versions if version not in self.live.versions), None)

    def _is_gone(self, obj: Object, error: CrdhookError) -> bool:
        """Asks again, since a webhook may deny with 404 too."""
        if not isinstance(error, ApiError) or error.status != 404:
            return False
        found = self.api.call(partial(self.api.client.find, path_of(self.live, self._version, obj)))
        return found is None or found["metadata"]["uid"] != obj["metadata"]["uid"]

    def _rewrite(self, obj: Object, dry_run: bool) -> Object:
        """An empty patch makes the API server store the object afresh, unless its bytes would be the same."""
        name, body = self._detour(obj) or (self._version, {})
        # /status leaves the generation alone, and skips webhooks that only watch the main resource.
        path = path_of(self.live, name, obj) + ("/status" if self.live.versions[name].has_status else "")
        written = self.api.patch(path, body, dry_run=dry_run)
        if name == self._version or (managed_fields.entries(obj) and not managed_fields.entries(written)):
            return written
        return self.api.client.get(path_of(self.live, self._version, obj))

    def _detour(self, obj: Object) -> tuple[str, Object] | None:
        """An old version to patch through, and the patch, where the new version's defaults would do harm.

        They count as an edit, except on /status. Under the strategy None they also make the API server erase
        managedFields, since it cannot find them in the old version's schema.
        """
        live, own = self.live, self.live.versions[self._version]
        if not own.schema.has_defaults or (has_webhook(live) and (own.has_status or own.schema.defaulted(obj) is obj)):
            return None
        for name in (name for name in live.served if name != own.name):
            view = self.api.client.get(path_of(live, name, obj))
            relabelled = view | {"apiVersion": own.api_version}
            lossless = has_webhook(live) or same(own.schema.defaulted(relabelled), own.schema.defaulted(obj))
            if lossless and live.versions[name].schema.defaulted(view) is view:
                return name, {"metadata": {"resourceVersion": view["metadata"]["resourceVersion"]}}
        return None

    def _confirm(self) -> None:
        """One change that leaves the versions alone, such as a new caBundle, cannot hide a switch there and back."""
        now = self.api.crd(self.live.name)
        before, after = self.live.crd, now.crd
        if (
            after["metadata"]["uid"] != before["metadata"]["uid"]
            or after["metadata"]["generation"] > before["metadata"]["generation"] + 1
            or after["spec"]["versions"] != before["spec"]["versions"]
        ):
            raise CrdhookError(
                f"the CRD {now.name} changed during the migration, so storedVersions stays as it is. "
                f"Its storage version is now {now.storage}; run again once it has stopped changing"
            )
        self.live = now

    def _trim(self) -> None:
        self._confirm()
        live = self.live
        if stored_versions(live) != [live.storage]:
            precondition = {"resourceVersion": live.crd["metadata"]["resourceVersion"]}
            body = {"metadata": precondition, "status": {"storedVersions": [live.storage]}}
            self.api.patch(f"{CRDS}/{live.name}/status", body)

    def _summary(self, report: Report) -> str:
        counts, storage = report.counts, self.live.storage
        if failed := counts["failed"]:
            stored = ", ".join(stored_versions(self.live))
            verb = "would fail" if self.dry_run else "failed"
            return f"{failed:,} of {counted(counts['objects'], 'object')} {verb}, so storedVersions stays [{stored}]."
        objects = counted(counts["objects"] - counts["deleted"], "object")
        if self.dry_run:
            return f"Dry run: {objects} would be stored as {storage}, and storedVersions would be [{storage}]."
        return f"{objects} stored as {storage}, {counts['rewritten']:,} rewritten now. storedVersions is [{storage}]."
