"""Answering an AdmissionReview."""

import base64
import logging
import re
from collections.abc import Callable, Mapping
from functools import cache
from time import monotonic
from typing import Literal

from crdhook import metrics
from crdhook.admission.checks import DEPRECATED, UNKNOWN_KIND
from crdhook.admission.guard.refusals import STASH_DROPPED
from crdhook.admission.lookups import LookupFailed
from crdhook.admission.pipeline import Admission
from crdhook.admission.request import PARTIAL_SUBRESOURCES, AdmissionRequest, AdmissionResponse, make_whole, replicas
from crdhook.app import Kind
from crdhook.app.loading import App
from crdhook.cluster.client import ApiError
from crdhook.cluster.tokens import Callers, UnknownCaller
from crdhook.conversion.step.run import is_failure
from crdhook.errors import CrdhookError
from crdhook.jsontree.edit import json_patch, put
from crdhook.jsontree.values import MOST_LEVELS, Object, deepest, describe, encode, explain, is_too_deep, member
from crdhook.problems import Cause, printable
from crdhook.schema.crd import Crd
from crdhook.server import envelopes
from crdhook.server.envelopes import AdmissionEnvelope, Body, Rejected
from crdhook.server.logs import report, report_always

# A verdict as the bytes of an AdmissionReview.

MOST_CAUSES = 100
NOT_FOUND = "not-found"
"""The source of a denial for an object that has gone. `kubectl drain` takes its 404 to mean that it is done."""
_HEAD = b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":'
_LONGEST_MESSAGE = 2048


def encode_reply(request: AdmissionEnvelope[Object], kind: str, judged: Object, verdict: AdmissionResponse) -> bytes:
    """`judged` is the object that the verdict is about, and that any patch applies to."""
    response: Object = {"uid": request.uid, "allowed": verdict.allowed}
    if not verdict.allowed:
        name = request.name or str(member(judged, "metadata", "name") or "")
        response["status"] = _status(verdict.denials, request.resource.group, kind, name)
    elif verdict.object is not None:
        patch = encode(list(json_patch(judged, verdict.object)))
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
    if verdict.causes and verdict.warnings:
        # The API server drops a warning that holds a line break or another control character.
        response["warnings"] = [_one_line(str(cause)) for cause in verdict.warnings[:MOST_CAUSES]]
    return b"%b%b}" % (_HEAD, encode(response))


def _status(denials: list[Cause], group: str, kind: str, name: str) -> Object:
    """kubectl prints the causes and hides the message; other clients do the reverse."""
    shown = denials[:MOST_CAUSES]
    if len(denials) > len(shown):
        shown.append(Cause((), f"and {len(denials) - len(shown)} more problems"))
    causes = [
        {"reason": "FieldValueInvalid", "field": _one_line(cause.field) or kind, "message": _one_line(cause.message)}
        for cause in shown
    ]
    code, reason = _code_and_reason(denials)
    return {
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": "; ".join(_one_line(str(cause)) for cause in shown),
        "details": {"group": group, "kind": kind, "name": name, "causes": causes},
    }


def _code_and_reason(denials: list[Cause]) -> tuple[int, str]:
    if any(cause.unjudged for cause in denials):
        # On a 422, `kubectl apply --force` deletes the object, and a broken check would then refuse to create it again.
        return 500, "InternalError"
    if denials[0].source == NOT_FOUND:
        return 404, "NotFound"
    return 422, "Invalid"


def _one_line(text: str) -> str:
    """One line that cannot drive the terminal that kubectl prints it to."""
    if len(text) > _LONGEST_MESSAGE:
        text = f"{text[: _LONGEST_MESSAGE - 3]}..."
    return printable(re.sub(r"\s", " ", text))


# The metrics and the log entries of admission.

_SETTLED_BY_GUARD = ("moved", "replaced", "dropped", "corrupt")
"""Events that admission counts, because the conversion that follows it will not meet them."""


def record_verdict(verdict: AdmissionResponse, write: AdmissionRequest, uid: str, resource: str) -> None:
    """Count and log what was denied, warned of, skipped or lost."""
    for event in verdict.events:
        if event.kind in _SETTLED_BY_GUARD:
            metrics.STASH_EVENTS.count(resource, event.kind)
    for check in verdict.ratcheted:
        metrics.EXCUSED.count(resource, check)
    if not verdict.causes:
        return
    name = describe(write.object)
    checks = sorted({cause.source for cause in verdict.denials})
    for check in checks:
        metrics.DENIALS.count(resource, check)
    if checks:
        report(logging.INFO, "denied", uid, name, operation=write.operation, checks=",".join(checks))
    warned = sorted({cause.source for cause in verdict.warnings})
    for check in warned:
        metrics.WARNINGS.count(resource, check)
    if warned:
        report(logging.INFO, "warned", uid, name, operation=write.operation, checks=",".join(warned))
    lost = [cause.field for cause in verdict.warnings if cause.source == STASH_DROPPED]
    if lost and not (checks or write.dry_run):
        report_always(logging.WARNING, "a write dropped hidden data", uid, name, field=", ".join(lost[:MOST_CAUSES]))
    for cause in (*verdict.denials, *verdict.warnings):
        if isinstance(cause.error, LookupFailed):
            report(logging.ERROR, "a look-up failed", uid, name, cause.error, check=cause.source, kind=cause.error.kind)
        elif cause.error:
            report(logging.ERROR, "a check or mutator raised", uid, name, cause.error, check=cause.source)


def start_counters(kind: Kind, admission: Admission) -> None:
    """Export zeros for the counters that people watch for silence. Without one, `increase()` misses the first count."""
    resource = kind.crd.name
    if kind.admission.validates() or kind.admission.mutates():
        for version in kind.crd.served:
            metrics.WRITES.counter(resource, version)
    for check in admission.checks:
        if check.warn:
            metrics.WARNINGS.counter(resource, check.name)
    if admission.deprecations:
        metrics.WARNINGS.counter(resource, DEPRECATED)


@cache
def instruments(operation: str, resource: str, version: str, webhook: str) -> tuple[Callable[[], None], ...]:
    """What counts the operation, what counts the write by its version, and what takes its latency."""
    labels = operation.lower(), resource
    return (
        metrics.OPERATIONS.counter(*labels),
        metrics.WRITES.counter(resource, version),
        metrics.OPERATION_LATENCY.counter(*labels, webhook),
    )


# One review, from its body to its answer.

ReadObject = Callable[[Crd, str, str, str], Object]
"""Reads an object by version, namespace and name, or raises CrdhookError with the reason."""
Webhook = Literal["validate", "mutate"]


class AdmissionCall:
    """One review."""

    def __init__(
        self,
        app: App,
        admissions: Mapping[Kind, Admission],
        read_object: ReadObject | None,
        webhook: Webhook,
        body: Body,
        timeout: float | None,
        *,
        has_peers: bool = False,
        callers: Callers | None = None,
        token: str = "",
    ) -> None:
        """`admissions` has each kind's admission as this server has configured it.

        `has_peers` says that other replicas share the Service, which may be of another release of the app.
        """
        self._has_peers = has_peers
        self._callers, self._token = callers, token
        self._app, self._read_object, self._webhook = app, read_object, webhook
        self._admissions = admissions
        self._body, self._outlined = body, False
        try:
            self._request = request = self._decode(body)
        except envelopes.UNREADABLE as error:
            raise envelopes.rejection(error, "AdmissionReview") from None
        obj = request.old_object if request.operation == "DELETE" else request.object
        if obj is None or (request.operation == "UPDATE" and request.old_object is None):
            raise Rejected(400, f"the body is not a v1 AdmissionReview: its {request.operation} lacks an object")
        resource = f"{request.resource.resource}.{request.resource.group}".rstrip(".")
        subresource = request.sub_resource
        if resource == "bindings":  # an older way to the same thing
            resource, subresource = "pods", "binding"
        self._kind = app.by_name.get(resource) or app.find(request.kind.group, request.kind.kind)
        options = request.options or {}
        self._write = AdmissionRequest(
            obj,
            None if request.operation == "CREATE" else request.old_object,
            request.operation,
            subresource,
            request.user_info.username,
            request.user_info.groups or (),
            bool(request.dry_run),
            str(options.get("fieldManager") or ""),
            request.request_resource.version if request.request_resource else "",
            None if timeout is None else monotonic() + timeout,
            options=options,
        )

    def _decode(self, body: Body) -> envelopes.AdmissionEnvelope[Object]:
        try:
            return envelopes.admission_request(body)
        except RecursionError:
            # It gets a denial, since under failurePolicy Ignore an HTTP error would let the write through.
            self._outlined = True
            return envelopes.admission_request(envelopes.outlined(body))

    @property
    def uid(self) -> str:
        return self._request.uid

    @property
    def _resource(self) -> str:
        """The CRD's name, for metrics."""
        return self._kind.crd.name if self._kind else metrics.UNKNOWN

    @property
    def _version(self) -> str:
        """The version that the client used, for metrics."""
        version = self._write.caller or self._request.resource.version or self._request.kind.version
        if self._kind and version in self._kind.crd.versions:
            return version
        return metrics.UNKNOWN

    @property
    def _version_sent(self) -> str:
        """The version that the API server has put the object in."""
        request = self._request
        return request.resource.version or request.kind.version or self._write.version

    def answer(self) -> AdmissionResponse:
        """Whatever goes wrong is a denial, or `Rejected` if another replica may do better. Nothing fails open."""
        write, kind = self._write, self._kind
        try:
            if self._outlined or self._deepens():
                return self._refuse_deep()
            if kind is None:
                known = f"this webhook knows {self._app.summary()}"
                what = f"{describe(write.object)} of {write.object.get('apiVersion')}"
                return self._answer_unknown(f"{what} is of an unknown kind; {known}")
            if kind.converter and self._version_sent not in kind.crd.versions:
                what = f"{describe(write.object)} is in {self._version_sent}, an unknown version"
                return self._answer_unknown(f"{what}; this webhook knows {self._app.summary()}", "unknown-version")
            if not kind.converter and (verdict := self._prepare_unconverted(kind)):
                return verdict
            if self._callers:
                self._callers.require(kind, self._webhook, write.subresource, self._token)
            if write.subresource in PARTIAL_SUBRESOURCES:
                return self._answer_partial(kind)
            if self._webhook == "mutate":
                return self._admissions[kind].mutate(write)
            return self._admissions[kind].validate(write)
        except Rejected:
            raise
        except UnknownCaller as error:
            return _refusal("caller", str(error))
        except CrdhookError as error:
            return _refusal("scale" if write.subresource in PARTIAL_SUBRESOURCES else "unknown-version", str(error))
        except RecursionError:
            return self._refuse_deep()
        except BaseException as error:  # a model's own code may exit too
            if not is_failure(error):
                raise
            return _refusal("internal", f"crdhook failed with {type(error).__name__}; its log has the traceback", error)

    def _answer_unknown(self, reason: str, source: str = UNKNOWN_KIND) -> AdmissionResponse:
        """During a rollout, the configurations of one release can call a replica of another."""
        if self._has_peers:
            raise Rejected(503, reason)  # the API server connects again, and may reach another replica
        return _refusal(source, reason)

    def _prepare_unconverted(self, kind: Kind) -> AdmissionResponse | None:
        """Fill in the object's namespace. Returns a verdict if the app has nothing for the version that was sent."""
        write, request = self._write, self._request
        version = self._version_sent
        if not kind.converter and not kind.is_sent(self._webhook, version):
            return self._answer_unknown(
                f"this app has nothing to {self._webhook} {kind.crd.name} with in {version}, and cannot convert "
                "it; apply the webhook configurations of this release"
            )
        if kind.crd.namespaced and request.namespace and not member(write.object, "metadata", "namespace"):
            write.object = put(write.object, ("metadata", "namespace"), request.namespace)
        return None

    def _answer_partial(self, kind: Kind) -> AdmissionResponse:
        """Read the object behind a Scale, a Binding or an Eviction, and judge what would become of it."""
        write, admission = self._write, self._admissions[kind]
        if self._webhook == "mutate":
            return AdmissionResponse()
        if write.subresource == "scale" and replicas(write.old) == replicas(write.object):
            return AdmissionResponse()
        version = kind.crd.version(self._version_sent)
        name = self._request.name or str(member(write.object, "metadata", "name"))
        try:
            if self._read_object is None:
                raise CrdhookError("it has no access to a cluster")
            make_whole(write, self._read_object(kind.crd, version.name, self._request.namespace, name), version)
        except CrdhookError as error:
            what = f"{kind.crd.kind} {name}"
            if isinstance(error, ApiError) and error.status == 404:
                return AdmissionResponse([Cause((), f"{what} was not found", source=NOT_FOUND)])
            raise CrdhookError(
                f"a review of /{write.subresource} does not hold the object, so the webhook must read {what} "
                f"to check it, and could not: {error}. Fix that, or change the object itself"
            ) from error
        return admission.validate(write)

    def _deepens(self) -> bool:
        """Whether the write makes an object that the API server can store, but cannot have converted."""
        if len(self._body) <= 2 * MOST_LEVELS:
            return False
        return is_too_deep(encode(self._write.object)) and not is_too_deep(encode(self._write.old))

    def _refuse_deep(self) -> AdmissionResponse:
        request = envelopes.admission_request(envelopes.outlined(self._body))
        obj = deepest(filter(None, (request.object, request.old_object)))
        report(logging.ERROR, "an object is nested too deeply", self.uid, describe(obj))
        return AdmissionResponse([Cause((), explain(obj), source="nesting")])

    def reply(self, verdict: AdmissionResponse) -> bytes:
        try:
            return self._reply(verdict)
        except RecursionError:  # from making the patch
            return self._reply(self._refuse_deep())

    def _reply(self, verdict: AdmissionResponse) -> bytes:
        write, kind, resource = self._write, self._kind, self._resource
        kind_name = kind.crd.kind if kind else self._request.kind.kind
        reply = encode_reply(self._request, kind_name, write.object, verdict)
        count, count_version, time_call = instruments(write.operation, resource, self._version, self._webhook)
        time_call()
        # A write that passes both webhooks counts once.
        if self._webhook == "validate" or verdict.denials or not (kind and kind.admission.sees(write)):
            count()
            count_version()
        record_verdict(verdict, write, self._request.uid, resource)
        return reply


def _refusal(source: str, message: str, error: BaseException | None = None) -> AdmissionResponse:
    """For a write that could not be judged."""
    return AdmissionResponse([Cause((), message, source=source, error=error, unjudged=True)])
