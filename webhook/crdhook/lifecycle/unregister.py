"""Detach a CRD from the webhook, so that the server can be uninstalled."""

from collections.abc import Iterator
from functools import partial

from crdhook.cluster.wiring import Link
from crdhook.install.names import CRDS, DETACHED, FIELD_MANAGER, MUTATING, VALIDATING
from crdhook.install.webhooks import webhook_name
from crdhook.jsontree.values import Object
from crdhook.lifecycle.api import Api, has_webhook, readable_version, stored_versions
from crdhook.lifecycle.audit import Writers
from crdhook.lifecycle.report import Report
from crdhook.lifecycle.stashed import real_data, stashed_versions
from crdhook.resource import Kind
from crdhook.schema import managed_fields
from crdhook.schema.changes import Finding
from crdhook.schema.crd_changes import disagreements
from crdhook.schema.definition import Definition
from crdhook.text import counted


def needs_webhook(kind: Kind, live: Definition, version: str) -> str | None:
    """Why changing only the apiVersion does not convert between a version and the storage version, if it does not."""
    for source, target in ((version, live.storage), (live.storage, version)):
        for change in disagreements(live, source, target):
            return f"{change.subject} is not the same in {target}"
    if {version, live.storage} <= kind.definition.versions.keys():
        for direction in kind.converter.route(version, live.storage):
            for rule, rule_kind in direction.rules.items():
                if rule_kind != "note":  # the schemas have answered for those
                    return f"{version} needs {rule}"
    return None


def obstacles(api: Api, kind: Kind) -> Report:
    """An error for each way in which detaching would lose data."""
    report = Report(kind.definition.name)
    crd = api.client.find(f"{CRDS}/{report.resource}")
    if crd and has_webhook(live := Definition(crd)):
        report.findings += _obstacles(api, kind, live)
    if not report.ok:
        report.summary = "Nothing was changed: without the webhook, data would be lost."
    return report


def _obstacles(api: Api, kind: Kind, live: Definition) -> Iterator[Finding]:
    reasons = {name: needs_webhook(kind, live, name) for name in live.versions if name != live.storage}
    reasons = {name: reason for name, reason in reasons.items() if reason}
    if not reasons:
        return
    objects, holding, writers = 0, dict.fromkeys(reasons, 0), Writers()
    for obj in api.objects(live, version := readable_version(live)):
        objects += 1
        writers.note(obj)
        for name in stashed_versions(kind.converter, obj) & holding.keys():
            holding[name] += version not in kind.definition.versions or bool(real_data(kind.converter, obj, name))
    for name, reason in reasons.items():
        retire = f"run `crdhook retire {live.name} {name}`"
        if name in live.served:
            message = f"is served, and a write through it would lose fields: {reason}"
            fix = f"release served=False and {retire}; or delete the CRD, and its objects with it"
            yield Finding("error" if objects else "warning", "served", name, message, fix)
        if objects and name in stored_versions(live):
            yield Finding("error", "stored", name, f"may have objects stored in it, and {reason}", retire)
        if holding[name]:
            yield Finding(
                "error", "stash", name, f"has data in the stash of {counted(holding[name], 'object')}", retire
            )
        for manager, text in ((manager, text) for version, manager, text in writers if version == name):
            yield Finding("error", "manager", manager, f"{text}, and would lose track of its fields", retire)


def detach(api: Api, kind: Kind, report: Report, *, dry_run: bool) -> None:
    """Admission goes before conversion, which it may depend on. Every step can be repeated."""
    path, label = f"{CRDS}/{report.resource}", f"customresourcedefinition/{report.resource}"

    def did(step: str, subject: str, message: str) -> None:
        report.add("ok", step, subject, f"{message}{' (dry run)' if dry_run else ''}")

    if crd := api.client.find(path):
        api.call(partial(api.patch, path, {"metadata": {"annotations": {DETACHED: "true"}}}, dry_run=dry_run))
        did("mark", label, "marked as detached, so replicas leave it alone")
    for collection in (VALIDATING, MUTATING):
        if outcome := api.call(partial(_remove_webhook, api, kind, collection, dry_run)):
            did("admission", Link(kind, collection, None).label, outcome)
    if crd:
        if has_webhook(Definition(crd)):
            did("conversion", label, "conversion strategy set to None")
        # Also where it was None: a replica may have set it before it saw the mark.
        none = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
        api.call(partial(api.patch, path, none, dry_run=dry_run))
        api.call(partial(_release, api, path, dry_run))
        did("ownership", label, f"the field manager {FIELD_MANAGER} owns nothing in it")
    again = f" Before installing it again, run `kubectl annotate crd {report.resource} {DETACHED}-`." if crd else ""
    report.summary = "Dry run: nothing was changed." if dry_run else f"Detached. The server can be uninstalled.{again}"


def _remove_webhook(api: Api, kind: Kind, collection: str, dry_run: bool) -> str | None:
    path = f"{collection}/{kind.definition.name}"
    live = api.client.find(path) or {}
    others = [hook for hook in live.get("webhooks", ()) if hook["name"] != webhook_name(kind, collection)]
    if len(others) == len(live.get("webhooks", ())):
        return None
    precondition = {"resourceVersion": live["metadata"]["resourceVersion"]}
    if others:
        api.patch(path, {"metadata": precondition, "webhooks": others}, dry_run=dry_run)
        return f"{webhook_name(kind, collection)} removed; its other webhooks stay"
    api.client.request("DELETE", path, {"preconditions": precondition, "dryRun": ["All"] if dry_run else []})
    return "deleted"


def _release(api: Api, path: str, dry_run: bool) -> None:
    """So that whoever applies the CRD next meets no conflict."""
    crd = api.client.get(path)
    kept: list[Object] = [entry for entry in managed_fields.entries(crd) if entry.get("manager") != FIELD_MANAGER]
    metadata = {"resourceVersion": crd["metadata"]["resourceVersion"], "managedFields": kept or [{}]}
    api.patch(path, {"metadata": metadata}, dry_run=dry_run)
