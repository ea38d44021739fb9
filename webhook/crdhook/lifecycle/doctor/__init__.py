"""`crdhook doctor`: why the API server cannot use the webhook. Start at `diagnose`.

`reach` follows a clientConfig to a server and its certificate, and `admission` finds the faults that no call shows.
"""

from collections.abc import Iterator
from itertools import product

from crdhook.app import Kind
from crdhook.app.loading import App
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.rollout import read_cards
from crdhook.cluster.wiring import WebhookReference, read_link, unknown_versions
from crdhook.errors import PermissionDenied
from crdhook.install.names import CRDS, DETACHED, MUTATING, OWN_NAMESPACE, Service, is_detached, object_path, path_of
from crdhook.install.webhooks import ROUTES, Address, Policy, configuration, needs_conversion
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.doctor.admission import (
    check_entry,
    check_lookups,
    check_selector,
    check_served,
    find_sample,
    service_of,
)
from crdhook.lifecycle.doctor.reach import PUBLISH, REWIRE, Reach
from crdhook.lifecycle.release import is_managed, release_status
from crdhook.lifecycle.report import Report, Writers, superseded
from crdhook.lifecycle.unregister import needs_webhook
from crdhook.problems import Finding, Level, counted
from crdhook.schema.crd import Crd, is_unpruned, unpruned_finding

# Follow the path of a request from the CRD to the webhook and back. Changes nothing: its one write is a dry run.

_NO_ANSWER = "the API server gets no answer: check the server's pods, its port, and firewalls on the way to it"
_FIXES = {
    "unknown authority": PUBLISH,
    "x509:": "issue a certificate that is in date, for the name in the message",
    "failed: Post": _NO_ANSWER,
    "failed to call": _NO_ANSWER,
    "invalid group/version": "objects are stored in a version that has left the CRD; put it back, and retire it",
}
"""The fix for an error of the API server, by the first of these texts that it contains."""


def diagnose(api: ApiClient, kind: Kind) -> Report:
    """A finding for each link in the chain, with the fix for each that is broken."""
    report = Report(kind.crd.name)
    if not kind.converter:
        report.findings += _check_unconverted(api, kind)
        report.findings += check_lookups(api, kind)
    elif crd := api.find(f"{CRDS}/{report.resource}"):
        live = Crd(crd)
        report.findings += _check_crd(kind, live)
        report.findings += _check_wiring(api, kind, live)
        report.findings += check_lookups(api, kind)
        report.findings += _check_objects(api, kind, live)
    else:
        report.add("error", "crd", "CRD", "does not exist in this cluster", f"check --context; then {REWIRE}")
    errors = report.count("error")
    faults = counted(errors, "fault") if errors else "No faults"
    report.summary = f"{faults}, {counted(report.count('warning'), 'warning')}."
    return report


def check_release(client: ApiClient, app: App, service: Service | None) -> Report | None:
    """What `crdhook wait` would say. None where no replica runs in a pod, or the user may not see them."""
    called = (service_of(client, kind) for kind in app.kinds)
    service = service or next(filter(None, called), Service(OWN_NAMESPACE, "crdhook"))
    try:
        return release_status(client, service) if read_cards(client, service) else None
    except ApiError as error:
        if not isinstance(error, PermissionDenied):
            raise
        return None


def _check_crd(kind: Kind, live: Crd) -> Iterator[Finding]:
    for condition in member(live.manifest, "status", "conditions") or ():
        if condition["type"] == "Established" and condition["status"] != "True":
            fix = PUBLISH if condition.get("reason") == "InvalidCABundle" else "see `kubectl describe crd`"
            yield Finding("error", "crd", "CRD", f"is not Established: {condition.get('message')}", fix)
    if reason := unknown_versions(kind, live.manifest):
        yield Finding("error", "crd", "CRD", reason, "pass the deployed app as --app")
    if is_unpruned(live.manifest):
        yield unpruned_finding("error" if needs_conversion(kind) else "warning", live.name)
    if is_detached(live.manifest):
        fix = f"to attach it again: kubectl annotate crd {live.name} {DETACHED}-"
        yield Finding("warning", "crd", "CRD", "is marked as detached, so no replica repairs it", fix)
    if stale := live.stale_versions:
        message = f"still lists {', '.join(stale)}, though the storage version is {live.storage}"
        fix = f"run `crdhook wait`; or if you apply the CRD yourself, `crdhook migrate {live.name}`"
        yield Finding("error", "stored-versions", "storedVersions", message, fix)
    else:
        yield Finding("ok", "stored-versions", "storedVersions", f"is [{live.storage}]")


def _check_wiring(api: ApiClient, kind: Kind, live: Crd) -> Iterator[Finding]:
    """Whether the CRD and both webhook configurations send the server all that the app needs to see."""
    reach = Reach(api)
    if live.has_webhook:
        yield from reach.check(CRDS, live.manifest["spec"]["conversion"]["webhook"], "conversion")
    else:
        yield from _check_strategy_none(kind, live)
    for collection in ROUTES:
        yield from _check_configuration(api, reach, read_link(api, kind, collection), live)


def _check_configuration(api: ApiClient, reach: Reach, link: WebhookReference, live: Crd) -> Iterator[Finding]:
    kind = link.kind
    subject = "mutating webhook" if link.collection == MUTATING else "validating webhook"
    needed = configuration(kind, link.collection, Address("https://unused.invalid"), Policy())
    wanted = {webhook["name"]: webhook for webhook in member(needed, "webhooks") or ()}
    if link.is_detached:
        fix = f"to attach it again: kubectl delete {link.label}, and then {REWIRE}"
        yield Finding("warning", "rules", subject, "is marked as detached, so nothing is sent to it", fix)
        return
    if not link.webhooks:
        if wanted and not is_detached(live.manifest):
            yield Finding("error", "rules", subject, f"is missing: the app needs {link.label}", REWIRE)
        return
    for webhook in link.webhooks:
        yield from reach.check(link.collection, webhook, subject)
        yield from check_selector(api, kind, live, webhook, subject)
        entry = wanted.pop(webhook["name"], None)
        if entry and (missed := _missed_requests(entry, webhook, live)):
            yield Finding("error", "rules", subject, f"has no rule for {'; '.join(missed)}", REWIRE)
        if kind.converter:
            continue
        if entry:
            yield from check_entry(api, kind, entry, webhook, subject)
        else:
            message = f"has the entry {webhook['name']}, for which this app has no checks or mutators"
            fix = f"{REWIRE}; or kubectl delete {link.label}, if the app has no use for the rest"
            yield Finding("error", "stale", subject, message, fix)
    for name in wanted:
        yield Finding("error", "rules", subject, f"lacks the entry {name}", REWIRE)


def _check_unconverted(api: ApiClient, kind: Kind) -> Iterator[Finding]:
    """Only admission. Storage and conversion are the business of whatever owns the kind."""
    served = list(check_served(api, kind))
    yield from served
    reach = Reach(api)
    links = [read_link(api, kind, collection) for collection in ROUTES]
    for link in links:
        yield from dict.fromkeys(_check_configuration(api, reach, link, kind.crd))  # entries share a server
    if all(finding.level == "ok" for finding in served):
        yield from _check_selected_write(api, kind, links)


def _check_selected_write(api: ApiClient, kind: Kind, links: list[WebhookReference]) -> Iterator[Finding]:
    """A dry run that one of the webhooks is sent: an update of an object that it selects."""
    webhooks = [webhook for link in links for webhook in link.webhooks]
    for webhook in webhooks:
        for version in kind.admitted_versions():
            rules = webhook.get("rules") or ()
            if not any(_matches(rule, kind.crd, version, kind.crd.plural, "UPDATE") for rule in rules):
                continue
            try:
                sample = find_sample(api, kind, version, webhook)
            except ApiError as error:
                level: Level = "warning" if isinstance(error, PermissionDenied) else "error"
                yield Finding(level, "write", version, f"was not tried: {error}")
                return
            if sample:
                yield _check_write(api, kind.crd, version, sample)
                return
    if webhooks:
        yield Finding("info", "write", "dry run", "was not tried: there is no object whose update a webhook is sent")


def _check_strategy_none(kind: Kind, live: Crd) -> Iterator[Finding]:
    in_use = {*live.served, *live.stored_versions}
    for version in live.versions:
        if version == live.storage or version not in in_use:
            continue
        reason = needs_webhook(kind, live, version)
        if reason:
            message = f"has the strategy None, so writes lose fields: {reason}"
            when = "once spec.preserveUnknownFields is cleared" if is_unpruned(live.manifest) else "at once"
            yield Finding("error", "strategy", "conversion", message, f"{when}, {REWIRE}")


def _missed_requests(wanted: Object, webhook: Object, live: Crd) -> list[str]:
    """What the `wanted` entry is sent and the live one is not, as "UPDATE of jobs/status in v1"."""
    live_rules = webhook.get("rules") or ()
    missed: dict[str, list[str]] = {}
    for rule in wanted["rules"]:
        versions = [name for name in live.served if {name, "*"} & set(rule["apiVersions"])]
        for version, resource, operation in product(versions, rule["resources"], rule["operations"]):
            if resource.endswith("/scale") and live.is_custom and not live.versions[version].replicas:
                continue
            if not any(_matches(each, live, version, resource, operation) for each in live_rules):
                missed.setdefault(f"{resource} in {version}", []).append(operation)
    return [f"{', '.join(operations)} of {what}" for what, operations in missed.items()]


def _matches(rule: Object, live: Crd, version: str, resource: str, operation: str) -> bool:
    """Whether a webhook's rule covers this request, by name or by wildcard."""
    if rule.get("scope", "*") not in ("*", live.manifest["spec"]["scope"]):
        return False
    subresource = resource.partition("/")[2]
    any_resource = f"*/{subresource}" if subresource else "*"
    accepted = {
        "apiGroups": {live.group, "*"},
        "apiVersions": {version, "*"},
        "operations": {operation, "*"},
        "resources": {resource, any_resource, f"{live.plural}/*", "*/*"},
    }
    return all(names & set(rule[key]) for key, names in accepted.items())


def _check_objects(api: ApiClient, kind: Kind, live: Crd) -> Iterator[Finding]:
    """Reads every object in every version, since a single one that does not convert fails the whole list."""
    writers = Writers()
    sample: Object | None = None
    for version in live.served:
        count, writers_in_list = 0, Writers()
        try:
            for page in api.pages(live, version, metadata_only=True):
                count += len(page.items)
                for obj in page.items:
                    sample = sample or obj
                    writers_in_list.note(obj)
        except ApiError as error:
            if isinstance(error, PermissionDenied):
                raise
            yield _failure("read", version, error)
        else:
            writers = writers_in_list  # any list that is complete will do
            yield Finding("ok", "read", version, f"listed {counted(count, 'object')}")
    if live.served:
        yield _check_write(api, live, live.readable_version, sample)
    yield from _check_managers(kind, live, writers)


def _check_managers(kind: Kind, live: Crd, writers: Writers) -> Iterator[Finding]:
    """The field managers whose entries are in a version which is gone or going."""
    for version, manager, text in writers:
        fix = f"run `crdhook retire {live.name} {version}`"
        if version not in live.versions:
            message = f"{text}, which has left the CRD: apply fails on them, and other writes erase their ownership"
            yield Finding("error", "managed-fields", manager, message, f"{fix} with an app that still has {version}")
        elif is_managed(live.manifest):  # the replicas move the entries before the version goes
            continue
        elif version not in live.served:
            yield Finding("error", "managed-fields", manager, f"{text}, which is no longer served", fix)
        elif version != live.storage and version in superseded(kind):
            yield Finding("warning", "managed-fields", manager, text, f"before {version} is removed, {fix}")


def _check_write(api: ApiClient, live: Crd, version: str, sample: Object | None) -> Finding:
    """Shows whether the API server reaches the admission webhooks, which no read does."""
    try:
        if sample:
            api.patch(path_of(live, version, sample), {}, dry_run=True)
        else:
            empty = {"apiVersion": f"{live.group}/{version}", "kind": live.kind, "metadata": {"name": "crdhook-doctor"}}
            api.create(object_path(live, version, "default"), empty, {"dryRun": "All"})
    except ApiError as error:
        if isinstance(error, PermissionDenied):
            return Finding("warning", "write", version, f"was not tried: {error}")
        if error.status >= 500:
            return _failure("write", version, error)
        # Any other refusal is a verdict on the object, and so an answer.
    return Finding("ok", "write", version, "a dry run was answered")


def _failure(check: str, version: str, error: ApiError) -> Finding:
    message = str(error)
    for sign, fix in _FIXES.items():
        if sign in message:
            return Finding("error", check, version, message, fix)
    return Finding("error", check, version, message, "mend what the message names; the server's log has more")
