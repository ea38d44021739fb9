"""`crdhook migrate`: rewrite every object in the storage version, and only then say so in storedVersions."""

import base64
import hashlib
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Literal

from crdhook.cluster.client import ApiClient, ApiError, Unreachable, retry_on_conflict
from crdhook.conversion.stash import format as stash_format
from crdhook.errors import CrdhookError, PermissionDenied
from crdhook.install.names import CRDS, path_of
from crdhook.jsontree.values import Object, member, same
from crdhook.lifecycle.legacy import LegacyMove
from crdhook.lifecycle.ownership import ConversionDown, require_conversion, restore_owners
from crdhook.lifecycle.report import Report, name_of
from crdhook.problems import counted
from crdhook.schema import managed_fields
from crdhook.schema.changes import disagreements
from crdhook.schema.crd import Crd

# Waiting until no write can land in the old storage version any more.

REQUEST_SECONDS = 60
"""The API server's limit on a request. One that began before the switch is stored in the old version until then."""
_DISCOVERY_SECONDS = 30
_CLOCK = "crdhook-clock"


def await_discovery(api: ApiClient, live: Crd) -> None:
    """Wait until discovery shows the new storage version. Until then a write would store the old one again."""
    deadline = time.monotonic() + _DISCOVERY_SECONDS
    digest = hashlib.sha256(f"{live.group}/{live.storage}/{live.kind}".encode()).digest()
    wanted = base64.b64encode(digest[:8]).decode()
    while True:
        listed = api.find(f"/apis/{live.group}/{live.readable_version}") or {}
        found = (each for each in listed.get("resources", ()) if each["name"] == live.plural)
        if any(each.get("storageVersionHash", wanted) == wanted for each in found):
            return
        if time.monotonic() > deadline:
            raise CrdhookError(f"the API server does not store {live.name} as {live.storage} yet; try again")
        time.sleep(0.2)


def seconds_since_switch(api: ApiClient, live: Crd) -> float:
    """A lower bound on how long the CRD's versions have been as they are: 0 if its managedFields do not tell."""
    owners = [entry for entry in managed_fields.entries(live.manifest) if _owns_versions(entry)]
    if not owners or not all(entry.get("time") for entry in owners):
        return 0
    now = _api_server_time(api, live)
    if now is None:
        return 0
    switched = max(map(_time, owners))
    return max(0, now - switched - 1)  # both times are cut to whole seconds


def _owns_versions(entry: Object) -> bool:
    return managed_fields.below(entry["fieldsV1"], "spec", "versions") is not None


def _api_server_time(api: ApiClient, live: Crd) -> float | None:
    """This machine's clock may be off, so a dry run has the API server stamp a managedFields entry with its own."""
    body = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": live.name},
        "status": {"conditions": [{"type": "Clock", "status": "True"}]},  # an apply that changes nothing has no time
    }
    query = {"dryRun": "All", "fieldManager": _CLOCK, "force": "true"}
    tried = retry_on_conflict(partial(api.patch, f"{CRDS}/{live.name}/status", body, "apply", query))
    for entry in managed_fields.entries(tried):
        if entry.get("manager") == _CLOCK and entry.get("time"):
            return _time(entry)
    return None


def _time(entry: Object) -> float:
    return datetime.fromisoformat(entry["time"]).timestamp()


# The migration.

OnProgress = Callable[[int, int | None], None]
"""Takes the number of objects done, and of all objects if that is known."""
Edit = Callable[[Object], Object]
"""Writes to one object, and returns it as written."""
_Outcome = Literal["rewritten", "unchanged", "deleted"] | CrdhookError

_WORKERS = 4
_LISTED_FAILURES = 1000
_OUTAGE = 12  # this many server errors in a row mean that the webhook is down, not that the objects are bad


class Migration:
    """One pass over all objects of a CRD. It keeps no state, so a run that was cut short is simply run again."""

    def __init__(
        self,
        api: ApiClient,
        live: Crd,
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
        self._version = live.readable_version
        self._stale = live.stale_versions
        self._legacy = LegacyMove(api, live)

    def require_moved(self, keys: Sequence[str]) -> None:
        """Make it an error if one of these legacy annotations stays on an object."""
        self._legacy = LegacyMove(self.api, self.live, keys)

    def run(self, report: Report, then: Edit | None = None) -> None:
        """Migrate every object, and fill in the report. If none failed, storedVersions is left with one version.

        `then` gets each object once it is migrated, and again after a conflict. A CrdhookError from it counts as that
        object's failure.
        """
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
            retry_on_conflict(self._trim_stored_versions)
        self._legacy.add_findings(report, dry_run=self.dry_run)
        report.summary = self._summary(report)

    def _prepare(self) -> None:
        """Raises a CrdhookError, before anything is written, if the migration would lose data or could not finish."""
        if not self._stale:
            return
        live = self.live
        if not live.has_webhook:
            for name in self._stale:
                for change in disagreements(live, name, live.storage):
                    raise CrdhookError(
                        f"migrating would lose data: {live.name} has the conversion strategy None, and "
                        f"{change.subject} is not the same in {live.storage}. Point the CRD at the webhook first; "
                        "see `crdhook doctor`"
                    )
        # A missing permission for the last step should show before the first.
        retry_on_conflict(partial(self.api.patch, f"{CRDS}/{live.name}/status", {}, dry_run=True))
        if not self.dry_run:
            await_discovery(self.api, live)

    def _wait_out_earlier_writes(self) -> None:
        """Sleep until no write can land in the old storage version behind the sweep.

        Discovery speaks for one API server only, and not for the requests that it had begun already.
        """
        if self.dry_run or not self._settle:
            return
        seconds = self._settle + REQUEST_SECONDS - seconds_since_switch(self.api, self.live)
        if seconds > 0:
            self._say(f"Waiting {math.ceil(seconds)} s for writes that began before the CRD's versions last changed")
            time.sleep(seconds)

    def _sweep(self, report: Report, pool: ThreadPoolExecutor, then: Edit | None) -> None:
        """Migrate page after page, the objects of each in parallel."""
        counts = report.counts
        server_errors_in_a_row = 0
        for page in self.api.pages(self.live, self._version):
            retry_on_conflict(self.require_unchanged_crd)
            intact = [obj for obj in page.items if not self._removed_version_in(obj)]
            require_conversion(self.api, intact, partial(self._rewrite, dry_run=True))
            total = None
            if page.remaining is not None:
                total = counts["objects"] + len(page.items) + page.remaining
            outcomes = pool.map(partial(self._visit, then), page.items)
            for obj, outcome in zip(page.items, outcomes, strict=True):
                if isinstance(outcome, ApiError) and outcome.status >= 500:
                    server_errors_in_a_row += 1
                else:
                    server_errors_in_a_row = 0
                if server_errors_in_a_row == _OUTAGE:
                    raise CrdhookError(f"stopped after {_OUTAGE} failures in a row; see `crdhook doctor`: {outcome}")
                _record(report, obj, outcome)
                self._progress(counts["objects"], total)

    def _visit(self, then: Edit | None, obj: Object) -> _Outcome:
        """Migrate one object. An error that is this object's own is returned. One that ends the run is raised."""
        try:
            written = self._migrate(obj, then)
        except CrdhookError as error:
            if isinstance(error, Unreachable | ConversionDown | PermissionDenied):
                raise
            if self._is_gone(obj, error):
                return "deleted"
            return error
        if written["metadata"]["resourceVersion"] == obj["metadata"]["resourceVersion"]:
            return "unchanged"
        return "rewritten"

    def _migrate(self, obj: Object, then: Edit | None) -> Object:
        """Returns the object as it was written."""
        written = obj
        if then and self._removed_version_in(obj):
            written = self._edit(then, obj)  # `retire` can mend managedFields, and must do so before any other write
        version = self._removed_version_in(written)
        if version:
            raise CrdhookError(
                f"its managedFields name {version}, which has left the CRD, so a write would erase them all. "
                f"Run `crdhook retire {self.live.name} {version}` with an app that still has {version}"
            )
        if not self.dry_run:
            owners = managed_fields.entries(written)
            written = retry_on_conflict(partial(self._rewrite, written, dry_run=False))
            written = restore_owners(self.api, path_of(self.live, self._version, obj), owners, written)
            written = self._with_current_stash(written)
        elif written is obj:  # otherwise the mending was a dry run too, and the stored object still needs it
            written = retry_on_conflict(partial(self._rewrite, obj, dry_run=True))
        written = self._legacy.move(path_of(self.live, self._version, obj), written, dry_run=self.dry_run)
        if then:
            self._edit(then, written)
        return written

    def _edit(self, edit: Edit, obj: Object) -> Object:
        """The first attempt takes the object as it is given. One after a conflict reads it again."""
        given = [obj]
        path = path_of(self.live, self._version, obj)
        return retry_on_conflict(lambda: edit(given.pop() if given else self.api.get(path)))

    def patch_metadata(self, obj: Object, changes: Object) -> Object:
        """A merge patch of `metadata`, which fails with 409 if the object has changed. Returns it as written."""
        path = path_of(self.live, self._version, obj)
        owners = managed_fields.entries({"metadata": obj["metadata"] | changes})
        if changes.get("managedFields") == []:
            changes = changes | {"managedFields": [{}]}  # the API server ignores an empty list
        precondition = {"resourceVersion": obj["metadata"]["resourceVersion"]}
        written = self.api.patch(path, {"metadata": changes | precondition}, dry_run=self.dry_run)
        return written if self.dry_run else restore_owners(self.api, path, owners, written)

    def _with_current_stash(self, obj: Object) -> Object:
        """Have the guard save a stash of release 0.1.0 again, so that it outlives a change of the rules."""
        text = member(obj, "metadata", "annotations", f"{self.live.name}/stash")
        if text is None or all(record.to for record in stash_format.read(text, "", []).records):
            return obj
        path = path_of(self.live, self._version, obj)
        with suppress(ApiError):  # the object is migrated all the same, and `audit` reports a stash that is at risk
            written = retry_on_conflict(partial(self.api.patch, path, {}))
            return restore_owners(self.api, path, managed_fields.entries(obj), written)
        return obj

    def _removed_version_in(self, obj: Object) -> str | None:
        """A version that the object's managedFields name and the CRD no longer has, if there is one."""
        for entry in managed_fields.entries(obj):
            version = managed_fields.version_name(entry)
            if version not in self.live.versions:
                return version
        return None

    def _is_gone(self, obj: Object, error: CrdhookError) -> bool:
        """Whether the error means that the object was deleted. Asks again, since a webhook may deny with 404 too."""
        if not isinstance(error, ApiError) or error.status != 404:
            return False
        found = self.api.find(path_of(self.live, self._version, obj))
        return found is None or found["metadata"]["uid"] != obj["metadata"]["uid"]

    def _rewrite(self, obj: Object, *, dry_run: bool) -> Object:
        """Send an empty patch, on which the API server stores the object afresh unless its bytes would be the same."""
        version, body = self._detour(obj) or (self._version, {})
        path = path_of(self.live, version, obj)
        if self.live.versions[version].has_status:
            path += "/status"  # leaves the generation alone, and skips webhooks that only watch the main resource
        written = self.api.patch(path, body, dry_run=dry_run)
        lost_its_owners = managed_fields.entries(obj) and not managed_fields.entries(written)
        if version == self._version or lost_its_owners:
            return written
        return self.api.get(path_of(self.live, self._version, obj))

    def _detour(self, obj: Object) -> tuple[str, Object] | None:
        """Another version to patch through, and the patch, where the new version's defaults would do harm."""
        if not self._defaults_would_harm(obj):
            return None
        live, own = self.live, self.live.versions[self._version]
        for version in live.served:
            if version == own.name:
                continue
            view = self.api.get(path_of(live, version, obj))
            relabelled = view | {"apiVersion": own.api_version}
            is_lossless = live.has_webhook or same(own.schema.defaulted(relabelled), own.schema.defaulted(obj))
            gains_no_defaults = live.versions[version].schema.defaulted(view) is view
            if is_lossless and gains_no_defaults:
                return version, {"metadata": {"resourceVersion": view["metadata"]["resourceVersion"]}}
        return None

    def _defaults_would_harm(self, obj: Object) -> bool:
        own = self.live.versions[self._version]
        if not own.schema.has_defaults:
            return False
        if not self.live.has_webhook:
            return True  # the API server cannot find them in the old version's schema, and erases managedFields
        if own.has_status:
            return False  # on /status they do not count as an edit
        return own.schema.defaulted(obj) is not obj  # as an edit, they would raise the generation

    def require_unchanged_crd(self) -> None:
        """Raises a CrdhookError if the storage version may have changed since the last call.

        One change that leaves the versions alone, such as a new caBundle, is fine. Two could be a switch and back.
        """
        now = self.api.crd(self.live.name)
        before, after = self.live.manifest, now.manifest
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

    def _trim_stored_versions(self) -> None:
        self.require_unchanged_crd()
        live = self.live
        if live.stored_versions != [live.storage]:
            precondition = {"resourceVersion": live.manifest["metadata"]["resourceVersion"]}
            body = {"metadata": precondition, "status": {"storedVersions": [live.storage]}}
            self.api.patch(f"{CRDS}/{live.name}/status", body)

    def _summary(self, report: Report) -> str:
        counts, storage = report.counts, self.live.storage
        failed = counts["failed"]
        if failed:
            stored = ", ".join(self.live.stored_versions)
            verb = "would fail" if self.dry_run else "failed"
            return f"{failed:,} of {counted(counts['objects'], 'object')} {verb}, so storedVersions stays [{stored}]."
        objects = counted(counts["objects"] - counts["deleted"], "object")
        if self.dry_run:
            return f"Dry run: {objects} would be stored as {storage}, and storedVersions would be [{storage}]."
        return f"{objects} stored as {storage}, {counts['rewritten']:,} rewritten now. storedVersions is [{storage}]."


def _record(report: Report, obj: Object, outcome: _Outcome) -> None:
    report.counts["objects"] += 1
    if isinstance(outcome, CrdhookError):
        report.counts["failed"] += 1
        if report.counts["failed"] <= _LISTED_FAILURES:
            report.add("error", "failed", name_of(obj), str(outcome), "mend or delete it, and run again")
    elif outcome != "unchanged":
        report.counts[outcome] += 1
