"""Answering for a worker that was stopped. The server decodes only as much of a review as names its object."""

import logging

import msgspec
from msgspec import Struct

from crdhook import metrics
from crdhook.admission.request import AdmissionResponse
from crdhook.app.loading import App
from crdhook.jsontree.values import describe
from crdhook.problems import Cause
from crdhook.server import convert
from crdhook.server.admission_reply import encode_reply
from crdhook.server.envelopes import UNREADABLE, AdmissionEnvelope, Body, Named, Rejected
from crdhook.server.faults import report
from crdhook.server.reviews import Reviews
from crdhook.workers.child import Stopped


class _Metadata(Struct, rename="camel", gc=False):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None


class _Object(Struct, rename="camel", gc=False):
    api_version: str = ""
    kind: str = ""
    metadata: _Metadata | None = None


class _Objects(Struct, array_like=True, gc=False):
    """The start of a list of any length."""

    first: _Object | None = None
    second: _Object | None = None


class Summary(Struct, rename="camel", gc=False):
    """The request of either kind of review."""

    uid: str
    desired: str = msgspec.field(name="desiredAPIVersion", default="")
    objects: _Objects | None = None
    resource: Named | None = None
    object: _Object | None = None
    old_object: _Object | None = None

    @property
    def subject(self) -> _Object:
        return (self.objects and self.objects.first) or self.object or self.old_object or _Object()

    def resource_in(self, app: App) -> str:
        """The name of its CRD, for metrics."""
        kind = app.find(self.subject.api_version.rpartition("/")[0], self.subject.kind)
        if self.resource:  # such as that of a Scale
            kind = app.by_name.get(f"{self.resource.resource}.{self.resource.group}".rstrip("."), kind)
        return kind.crd.name if kind else metrics.UNKNOWN


class _Review(Struct, gc=False):
    request: Summary


_decode = msgspec.json.Decoder(_Review).decode


def summarize(body: Body) -> Summary | None:
    """None if it is no review. It takes no memory to speak of, whatever the body holds."""
    try:
        return _decode(body).request
    except UNREADABLE:
        return None


def refuse(reviews: Reviews, body: Body, stopped: Stopped, *, is_conversion: bool) -> bytes:
    """A failure or a denial. A result without the rule would depend on the clock, and could be stored."""
    review = summarize(body)
    if review is None:
        raise Rejected(500, str(stopped))
    obj, resource = review.subject, review.resource_in(reviews.app)
    if kind := reviews.app.by_name.get(resource):
        obj.kind = kind.crd.kind  # in place of Scale, say
    name = stopped.subject or describe(msgspec.to_builtins(obj))
    metrics.STUCK.labels(resource).inc()
    details = {"running": stopped.label or "crdhook", "reason": str(stopped), "stack": stopped.stack}
    report(logging.ERROR, "a call is stuck", review.uid, name, None, **details)
    if is_conversion:
        reviews.conversions.count_failure(obj.kind, obj.api_version, review.desired)
        fix = "Nothing is lost. Fix the rule; the webhook's log has its stack"
        return convert.failure(review.uid, f"cannot convert {name} to {review.desired}: {stopped}. {fix}")
    role, _, hook = stopped.label.partition(" ")
    source = hook if role in ("check", "mutator") else "timeout"
    metrics.DENIALS.labels(resource, source).inc()
    cause = Cause(
        (), f"{stopped}, so {name} could not be judged; the webhook's log has its stack", source=source, unjudged=True
    )
    request: AdmissionEnvelope[dict[str, object]] = AdmissionEnvelope(
        review.uid, "CREATE", resource=review.resource or Named()
    )
    return encode_reply(request, obj.kind, msgspec.to_builtins(obj), AdmissionResponse([cause]))
