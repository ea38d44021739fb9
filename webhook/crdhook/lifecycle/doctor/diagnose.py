"""Follow the path of a request from the CRD to the webhook and back. Changes nothing: its one write is a dry run."""

from collections.abc import Iterator
from itertools import product

from crdhook.cluster.client import ApiError, object_path
from crdhook.cluster.register import unknown_versions
from crdhook.cluster.wiring import Link
from crdhook.install.names import CRDS, DETACHED, MUTATING, is_detached
from crdhook.install.webhooks import ROUTES, Address, Policy, configuration
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.api import Api, has_webhook, is_forbidden, path_of, stored_versions
from crdhook.lifecycle.audit import Writers, superseded
from crdhook.lifecycle.doctor.reach import REWIRE, Reach
from crdhook.lifecycle.doctor.trust import PUBLISH
from crdhook.lifecycle.report import Report
from crdhook.lifecycle.unregister import needs_webhook
from crdhook.resource import Kind
from crdhook.schema.changes import Finding
from crdhook.schema.definition import Definition
from crdhook.text import counted

_NO_ANSWER = "the API server gets no answer: check the server's pods, its port, and firewalls on the way to it"
_CAUSES = {
    "unknown authority": PUBLISH,
    "x509:": "issue a certificate that is in date, for the name in the message",
    "failed: Post": _NO_ANSWER,
    "failed to call": _NO_ANSWER,
    "invalid group/version": "objects are stored in a version that has left the CRD; put it back, and retire it",
    "": "mend what the message names; the server's log has more",
}


def diagnose(api: Api, kind: Kind) -> Report:
    report = Report(kind.definition.name)
    if crd := api.client.find(f"{CRDS}/{report.resource}"):
        live = Definition(crd)
        report.findings += (*_crd(kind, live), *_wiring(api, kind, live), *_objects(api, kind, live))
    else:
        report.add("error", "crd", "CRD", "does not exist in this cluster", f"check --context; then {REWIRE}")
    errors, warnings = report.count("error"), report.count("warning")
    report.summary = f"{counted(errors, 'fault') if errors else 'No faults'}, {counted(warnings, 'warning')}."
    return report


def _crd(kind: Kind, live: Definition) -> Iterator[Finding]:
    for condition in member(live.crd, "status", "conditions") or ():
        if condition["type"] == "Established" and condition["status"] != "True":
            fix = PUBLISH if condition.get("reason") == "InvalidCABundle" else "see `kubectl describe crd`"
            yield Finding("error", "crd", "CRD", f"is not Established: {condition.get('message')}", fix)
    if reason := unknown_versions(kind, live.crd):
        yield Finding("error", "crd", "CRD", reason, "pass the deployed app as --app")
    if is_detached(live.crd):
        fix = f"to attach it again: kubectl annotate crd {live.name} {DETACHED}-"
        yield Finding("warning", "crd", "CRD", "is marked as detached, so no replica repairs it", fix)
    if stale := [name for name in stored_versions(live) if name != live.storage]:
        message = f"still lists {', '.join(stale)}, though the storage version is {live.storage}"
        yield Finding("error", "stored-versions", "storedVersions", message, f"run `crdhook migrate {live.name}`")
    else:
        yield Finding("ok", "stored-versions", "storedVersions", f"is [{live.storage}]")


def _wiring(api: Api, kind: Kind, live: Definition) -> Iterator[Finding]:
    reach = Reach(api.client)
    if has_webhook(live):
        yield from reach.check(Link(kind, CRDS, live.crd), "conversion")
    else:
        in_use = [name for name in live.versions if name in (*live.served, *stored_versions(live))]
        for reason in filter(None, (needs_webhook(kind, live, name) for name in in_use if name != live.storage)):
            message = f"has the strategy None, so writes lose fields: {reason}"
            yield Finding("error", "strategy", "conversion", message, f"at once, {REWIRE}")
    for collection in ROUTES:
        subject = "mutating webhook" if collection == MUTATING else "validating webhook"
        link = Link(kind, collection, api.client.find(f"{collection}/{live.name}"))
        wanted = configuration(kind, collection, Address("https://unused.invalid"), Policy())
        if link.webhook:
            yield from reach.check(link, subject)
            if missed := _missed(member(wanted, "webhooks"), link.webhook, live):
                yield Finding("error", "rules", subject, f"has no rule for {'; '.join(missed)}", REWIRE)
        elif wanted and not is_detached(live.crd):
            yield Finding("error", "rules", subject, f"is missing: the app needs {link.label}", REWIRE)


def _missed(wanted: list[Object] | None, webhook: Object, live: Definition) -> list[str]:
    def matches(rule: Object, version: str, resource: str, operation: str) -> bool:
        subresource = resource.partition("/")[2]
        resources = {resource, "*/*", f"{live.plural}/*", f"*/{subresource}" if subresource else "*"}
        named = {"apiGroups": {live.group, "*"}, "apiVersions": {version, "*"}, "operations": {operation, "*"}}
        in_scope = rule.get("scope", "*") in ("*", live.crd["spec"]["scope"])
        return in_scope and all(names & set(rule[key]) for key, names in (named | {"resources": resources}).items())

    missed: dict[str, list[str]] = {}
    for rule in wanted[0]["rules"] if wanted else ():
        for version, resource, operation in product(rule["apiVersions"], rule["resources"], rule["operations"]):
            if version in live.served and not any(
                matches(each, version, resource, operation) for each in webhook.get("rules") or ()
            ):
                missed.setdefault(f"{resource} in {version}", []).append(operation)
    return [f"{', '.join(operations)} of {what}" for what, operations in missed.items()]


def _objects(api: Api, kind: Kind, live: Definition) -> Iterator[Finding]:
    """Reads every object, since a single one that does not convert fails every list."""
    writers: Writers | None = None
    sample: Object | None = None
    for version in live.served:
        count, seen = 0, Writers()
        try:
            for page in api.pages(live, version, metadata_only=True):
                count += len(page.items)
                for obj in page.items:
                    sample = sample or obj
                    seen.note(obj)
        except ApiError as error:
            if is_forbidden(error):
                raise
            yield _failure("read", version, error)
        else:
            writers = seen
            yield Finding("ok", "read", version, f"listed {counted(count, 'object')}")
    if live.served:
        yield _write(api, live, live.storage if live.storage in live.served else live.served[0], sample)
    for version, manager, text in writers or ():
        fix = f"run `crdhook retire {live.name} {version}`"
        if version not in live.versions:
            message = f"{text}, which has left the CRD: apply fails on them, and other writes erase their ownership"
            yield Finding("error", "managed-fields", manager, message, f"{fix} with an app that still has {version}")
        elif version not in live.served:
            yield Finding("error", "managed-fields", manager, f"{text}, which is no longer served", fix)
        elif version != live.storage and version in superseded(kind):
            yield Finding("warning", "managed-fields", manager, text, f"before {version} is removed, {fix}")


def _write(api: Api, live: Definition, version: str, sample: Object | None) -> Finding:
    """Shows whether the API server reaches the admission webhooks, which no read does."""
    try:
        if sample:
            api.patch(path_of(live, version, sample), {}, dry_run=True)
        else:
            empty = {"apiVersion": f"{live.group}/{version}", "kind": live.kind, "metadata": {"name": "crdhook-doctor"}}
            api.client.create(object_path(live, version, "default"), empty, {"dryRun": "All"})
    except ApiError as error:
        if is_forbidden(error):
            return Finding("warning", "write", version, f"was not tried: {error}")
        if error.status >= 500:
            return _failure("write", version, error)
        # Any other refusal is a verdict on the object, and so an answer.
    return Finding("ok", "write", version, "a dry run was answered")


def _failure(check: str, version: str, error: ApiError) -> Finding:
    return Finding(
        "error", check, version, str(error), next(fix for sign, fix in _CAUSES.items() if sign in str(error))
    )
