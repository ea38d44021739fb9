"""`crdhook unregister`: detach a CRD from the webhook, so that the server can be uninstalled."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from crdhook.app import Kind
from crdhook.cluster.client import ApiClient, retry_on_conflict
from crdhook.cluster.wiring import WebhookReference, read_link
from crdhook.install.names import CRDS, DETACHED, FIELD_MANAGER, MUTATING, VALIDATING, Service
from crdhook.jsontree.values import Object
from crdhook.lifecycle.report import Report, Writers
from crdhook.lifecycle.retire import real_data, stashed_versions
from crdhook.problems import Finding, counted
from crdhook.schema import managed_fields
from crdhook.schema.changes import disagreements
from crdhook.schema.crd import Crd


def needs_webhook(kind: Kind, live: Crd, version: str) -> str | None:
    """Why `version` needs the webhook to convert to and from the storage version. None if it does not."""
    for source, target in ((version, live.storage), (live.storage, version)):
        for change in disagreements(live, source, target):
            return f"{change.subject} is not the same in {target}"
    if {version, live.storage} <= kind.crd.versions.keys():
        for direction in kind.require_converter().route(version, live.storage):
            for rule, rule_kind in direction.rules.items():
                if rule_kind != "note":  # the schemas have answered for those
                    return f"{version} needs {rule}"
    return None


def dependence(api: ApiClient, kind: Kind, service: Service) -> Report:
    """An error if the kind's CRD would be left calling a Service that is about to go. It reads only the CRD."""
    name = kind.crd.name
    report = Report(name)
    report.summary = f"It does not need the Service {service}."
    if kind.converter and read_link(api, kind, CRDS).points_at(service):
        message = f"calls the Service {service}, so reads and writes across versions would fail without it"
        fix = f"first run `crdhook unregister` from the app's folder; or `kubectl delete crd {name}`, objects and all"
        report.add("error", "conversion", "CRD", message, fix)
        report.summary = "Do not uninstall the server yet."
    return report


def obstacles(api: ApiClient, kind: Kind) -> Report:
    """An error for each way in which detaching would lose data."""
    report = Report(kind.crd.name)
    if not kind.converter:
        return report
    crd = api.find(f"{CRDS}/{report.resource}")
    live = Crd(crd) if crd else None
    if live and live.has_webhook:
        report.findings += _obstacles(api, kind, live)
    if not report.ok:
        report.summary = "Nothing was changed: without the webhook, data would be lost."
    return report


def _obstacles(api: ApiClient, kind: Kind, live: Crd) -> Iterator[Finding]:
    reasons: dict[str, str] = {}
    for version in live.versions:
        if version != live.storage and (reason := needs_webhook(kind, live, version)):
            reasons[version] = reason
    if not reasons:
        return
    objects, holding_data, writers = _take_stock(api, kind, live, set(reasons))
    for version, reason in reasons.items():
        retire = f"run `crdhook retire {live.name} {version}`"
        if version in live.served:
            message = f"is served, and a write through it would lose fields: {reason}"
            fix = f"release served=False and {retire}; or delete the CRD, and its objects with it"
            yield Finding("error" if objects else "warning", "served", version, message, fix)
        if objects and version in live.stored_versions:
            yield Finding("error", "stored", version, f"may have objects stored in it, and {reason}", retire)
        if holding_data[version]:
            message = f"has data in the stash of {counted(holding_data[version], 'object')}"
            yield Finding("error", "stash", version, message, retire)
        for written_as, manager, text in writers:
            if written_as == version:
                yield Finding("error", "manager", manager, f"{text}, and would lose track of its fields", retire)


def _take_stock(api: ApiClient, kind: Kind, live: Crd, versions: set[str]) -> tuple[int, Counter[str], Writers]:
    """How many objects there are, how many stash real data of each of these versions, and who writes them."""
    objects, writers = 0, Writers()
    holding_data: Counter[str] = Counter()
    read_as = live.readable_version
    can_convert = read_as in kind.crd.versions  # if not, any entry may be data
    for obj in api.objects(live, read_as):
        objects += 1
        writers.note(obj)
        for version in stashed_versions(kind.require_converter(), obj) & versions:
            if not can_convert or real_data(kind.require_converter(), obj, version):
                holding_data[version] += 1
    return objects, holding_data, writers


def detach(api: ApiClient, kind: Kind, report: Report, *, dry_run: bool) -> None:
    """Remove the admission webhooks, and set the conversion strategy to None. Every step can be repeated.

    Admission goes first, since it may depend on conversion. A CRD that the app does not convert is left as it is.
    """
    path, label = f"{CRDS}/{report.resource}", f"customresourcedefinition/{report.resource}"

    def did(step: str, subject: str, message: str) -> None:
        report.add("ok", step, subject, f"{message} (dry run)" if dry_run else message)

    crd = api.find(path) if kind.converter else None
    if crd:
        retry_on_conflict(partial(api.patch, path, {"metadata": {"annotations": {DETACHED: "true"}}}, dry_run=dry_run))
        did("mark", label, "marked as detached, so replicas leave it alone")
    for collection in (VALIDATING, MUTATING):
        outcome = retry_on_conflict(partial(_remove_webhooks, api, kind, collection, dry_run))
        if outcome:
            did("admission", WebhookReference(kind, collection, None).label, outcome)
    if crd:
        if Crd(crd).has_webhook:
            did("conversion", label, "conversion strategy set to None")
        # Also where it was None: a replica may have set it before it saw the mark.
        none = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
        retry_on_conflict(partial(api.patch, path, none, dry_run=dry_run))
        retry_on_conflict(partial(_give_up_ownership, api, path, dry_run))
        did("ownership", label, f"the field manager {FIELD_MANAGER} owns nothing in it")
    if dry_run:
        report.summary = "Dry run: nothing was changed."
        return
    report.summary = "Detached. The server can be uninstalled."
    if crd:
        report.summary += f" Before installing it again, run `kubectl annotate crd {report.resource} {DETACHED}-`."
    else:
        report.summary += " To attach it again, delete the configurations that stay."


def _remove_webhooks(api: ApiClient, kind: Kind, collection: str, dry_run: bool) -> str | None:
    """Take crdhook's webhooks out of their configuration, and say what was done. None if they were not there."""
    link = read_link(api, kind, collection)
    if not link.live or not link.webhooks:
        return None
    others = [hook for hook in link.live["webhooks"] if hook not in link.webhooks]
    removed = f"{', '.join(hook['name'] for hook in link.webhooks)} removed"
    precondition = {"resourceVersion": link.live["metadata"]["resourceVersion"]}
    if not kind.converter and any("service" in hook["clientConfig"] for hook in link.webhooks):
        # Replicas would create it again if it were deleted, and there is no CRD of ours to carry the mark.
        marked = precondition | {"annotations": {DETACHED: "true"}}
        api.patch(link.path, {"metadata": marked, "webhooks": others}, dry_run=dry_run)
        return f"{removed}; it stays, marked as detached, so that replicas leave it alone"
    if others:
        api.patch(link.path, {"metadata": precondition, "webhooks": others}, dry_run=dry_run)
        return f"{removed}; its other webhooks stay"
    api.request("DELETE", link.path, {"preconditions": precondition, "dryRun": ["All"] if dry_run else []})
    return "deleted"


def _give_up_ownership(api: ApiClient, path: str, dry_run: bool) -> None:
    """Drop crdhook's managedFields entries from the CRD, so that whoever applies it next meets no conflict."""
    crd = api.get(path)
    kept: list[Object] = [entry for entry in managed_fields.entries(crd) if entry.get("manager") != FIELD_MANAGER]
    metadata = {"resourceVersion": crd["metadata"]["resourceVersion"], "managedFields": kept or [{}]}
    api.patch(path, {"metadata": metadata}, dry_run=dry_run)
