"""Reviews as bytes in and bytes out: all of the server but its sockets and processes."""

import logging

import msgspec
from msgspec import Struct

from crdhook import metrics
from crdhook.admission.checks import Modes
from crdhook.admission.lookups import LookupReader
from crdhook.admission.request import AdmissionResponse
from crdhook.app.loading import App
from crdhook.cluster.tokens import Callers
from crdhook.jsontree.values import describe
from crdhook.problems import Cause
from crdhook.server import convert
from crdhook.server.admit import AdmissionCall, ReadObject, Webhook, encode_reply, start_counters
from crdhook.server.convert import Conversions
from crdhook.server.envelopes import UNREADABLE, AdmissionEnvelope, Body, Named, Rejected
from crdhook.server.logs import report
from crdhook.workers.child import Stopped


class Reviews:
    """Each method raises `Rejected` for a body that is not a review."""

    def __init__(
        self,
        app: App,
        read_object: ReadObject | None = None,
        reader: LookupReader | None = None,
        modes: Modes | None = None,
        callers: Callers | None = None,
        *,
        has_peers: bool = False,
    ) -> None:
        """`read_object` serves /scale, and `reader` the look-ups. `callers` says who may have either of them used.

        `has_peers` says that other replicas share the Service, which may be of another release of the app.
        """
        self.app, self._read_object, self._callers, self._has_peers = app, read_object, callers, has_peers
        self._admissions = {kind: kind.admission.configured(reader, modes or {}) for kind in app.kinds}
        for kind, admission in self._admissions.items():
            start_counters(kind, admission)
        self.conversions = Conversions(app, has_peers)

    def convert(self, body: Body) -> bytes:
        return b"".join(self.conversions.answer(body))

    def admit(self, webhook: Webhook, body: Body, timeout: float | None = None, token: str = "") -> bytes:
        call = AdmissionCall(
            self.app,
            self._admissions,
            self._read_object,
            webhook,
            body,
            timeout,
            has_peers=self._has_peers,
            callers=self._callers,
            token=token,
        )
        return call.reply(call.answer())

    def validate(self, body: Body) -> bytes:
        return self.admit("validate", body)

    def mutate(self, body: Body) -> bytes:
        return self.admit("mutate", body)


# Answering for a worker that was stopped. The server decodes only as much of a review as names its object.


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
    metrics.DENIALS.count(resource, source)
    cause = Cause(
        (), f"{stopped}, so {name} could not be judged; the webhook's log has its stack", source=source, unjudged=True
    )
    request: AdmissionEnvelope[dict[str, object]] = AdmissionEnvelope(
        review.uid, "CREATE", resource=review.resource or Named()
    )
    return encode_reply(request, obj.kind, msgspec.to_builtins(obj), AdmissionResponse([cause]))
