"""A stand-in for the API server, in process. Reviews go as bytes to the code that `crdhook serve` runs."""

import base64
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from warnings import warn

from crdhook import metrics
from crdhook.admission.checks import path_named
from crdhook.admission.pipeline import Admission
from crdhook.admission.request import AdmissionRequest, AdmissionResponse
from crdhook.admission.simulate import SimulatedWrite, apply_cel_rules, submit
from crdhook.app import Kind
from crdhook.app.builtin import Builtin
from crdhook.app.loading import App, load_app
from crdhook.app.resource import Declaration, Resource
from crdhook.check.cases import stored
from crdhook.cluster.offline import OfflineReader, can_be_looked_up
from crdhook.errors import ConversionError, CrdhookError
from crdhook.jsontree.edit import patched, put
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, clone, decode, describe, encode, member
from crdhook.problems import Cause, Problem
from crdhook.schema.validation import validate
from crdhook.server.reviews import Reviews


@dataclass(frozen=True)
class Reply:
    """The answer to one write."""

    object: Object
    """As it would be stored, in the version that it was written in."""
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    @property
    def allowed(self) -> bool:
        """Whether the API server would accept the write. Warnings do not count against it."""
        return not self.problems


class Client:
    """Answers a write as the API server and the app's webhooks would, with no cluster.

        reply = Client(resource).create(obj)
        assert_denied(reply, "spec.size", "at most 100")

    It prunes, defaults, mutates, applies the schema and its CEL rules, and runs the checks, in that order. It stores
    nothing, so each call is given the object as it is now. Checks and mutators see `user` and `groups` as the caller.

    Their look-ups find `objects`, and the object being updated or deleted.
    """

    def __init__(
        self,
        app: Resource | Builtin | str | os.PathLike[str] = "conversions",
        *,
        user: str = "test",
        groups: Sequence[str] = (),
        objects: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        self._app = App([app]) if isinstance(app, Declaration) else load_app(os.fspath(app))
        self._user = {"username": user, "groups": list(groups)}
        self._objects = [_given_object(obj) for obj in objects]

    def convert(self, obj: Mapping[str, Any], version: str) -> Object:
        """Send a ConversionReview. A Failure raises `ConversionError`."""
        kind = self._kind(obj)
        if not kind.converter:  # which leaves only the object's own version
            return dict(clone(kind.convert(dict(obj), version)))
        desired = f"{kind.crd.group}/{version.rpartition('/')[2]}"
        request = {"uid": "test", "desiredAPIVersion": desired, "objects": [dict(obj)]}
        review = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request}
        response = _answer(Reviews(self._app).convert, review)
        if response["result"]["status"] != "Success":
            raise ConversionError(response["result"]["message"])
        return dict(response["convertedObjects"][0])

    def create(self, obj: Mapping[str, Any]) -> Reply:
        """Create `obj`, in the version that it is written in."""
        return self._submit(obj, None)

    def update(self, obj: Mapping[str, Any], *, old: Mapping[str, Any]) -> Reply:
        """Replace `old`, which may be in any version."""
        return self._submit(obj, self._existing(old, old["apiVersion"]))

    def update_status(self, obj: Mapping[str, Any], *, old: Mapping[str, Any]) -> Reply:
        """Write to the status subresource: `status` comes from `obj`, and all the rest from `old`."""
        kind = self._kind(obj)
        before = self._existing(old, obj["apiVersion"])
        version = kind.crd.version_of(before)
        if not version.has_status:
            raise CrdhookError(f"{describe(before)} has no status subresource in {version.name}; use update()")
        after = {key: value for key, value in before.items() if key != "status"}
        if "status" in obj:
            after["status"] = clone(obj["status"])
        request = AdmissionRequest(stored(version.schema, after), before, "UPDATE", "status")
        webhooks = self._webhooks(kind, before)
        mutated = webhooks.mutate(request)
        request.object = mutated.object or request.object
        return self._finish(kind, request, mutated, webhooks)

    def scale(self, obj: Mapping[str, Any], replicas: int) -> Reply:
        """Set the replicas of `obj` through the scale subresource, as `kubectl scale` does."""
        kind = self._kind(obj)
        before = self._existing(obj, obj["apiVersion"])
        version = kind.crd.version_of(before)
        if version.replicas is None:
            raise CrdhookError(f"{describe(before)} has no scale subresource in {version.name}")
        request = AdmissionRequest(put(before, version.replicas, replicas), before, "UPDATE", "scale")
        return self._finish(kind, request, AdmissionResponse(), self._webhooks(kind, before))

    def delete(self, obj: Mapping[str, Any], *, options: Mapping[str, Any] | None = None) -> Reply:
        """Delete `obj`. Checks get `options`, such as `{"propagationPolicy": "Orphan"}`, as `request.options`."""
        kind = self._kind(obj)
        before = self._existing(obj, obj["apiVersion"])
        request = AdmissionRequest(before, before, "DELETE", options=options or {})
        return self._finish(kind, request, AdmissionResponse(), self._webhooks(kind, before))

    def _kind(self, obj: Mapping[str, Any]) -> Kind:
        api_version = str(obj.get("apiVersion"))
        group, _, _ = api_version.rpartition("/")
        if kind := self._app.find(group, str(obj.get("kind"))):
            return kind
        raise ConversionError(f"{describe(dict(obj))} of {api_version} is not one of: {self._app.summary()}")

    def _existing(self, obj: Mapping[str, Any], version: str) -> Object:
        """The object as the API server would read it in this version: converted, defaulted, and with a uid."""
        found = self.convert(obj, version)
        found = put(found, ("metadata", "uid"), member(found, "metadata", "uid") or "test")
        return stored(self._kind(found).crd.version_of(found).schema, found)

    def _webhooks(self, kind: Kind, existing: Object | None) -> "_Webhooks":
        """`existing` is the object as the cluster has it, where look-ups and a write to /scale would find it."""
        objects = self._objects.copy()
        if existing and can_be_looked_up(existing):
            objects.append(existing)
        reviews = Reviews(self._app, lambda *_: existing or {}, OfflineReader(self._app, objects))
        return _Webhooks(kind, reviews, self._user)

    def _submit(self, obj: Mapping[str, Any], old: Object | None) -> Reply:
        """A create or an update of the object itself."""
        kind = self._kind(obj)
        outcome = submit(self._webhooks(kind, old), clone(dict(obj)), old)
        return _reply(outcome)

    def _finish(
        self, kind: Kind, request: AdmissionRequest, mutated: AdmissionResponse, webhooks: "_Webhooks"
    ) -> Reply:
        """What follows mutation in a write to a subresource, or in a delete: the schema, then the checks."""
        version = kind.crd.version_of(request.object)
        faults = validate(version.schema, request.object, request.old)
        outcome = SimulatedWrite(request.object, faults.copy())
        if request.operation != "DELETE":
            apply_cel_rules(version, outcome, request.old, faults)
        reply = _reply(outcome)
        if not reply.allowed:
            return reply
        response = mutated if mutated.denials else webhooks.validate(request)
        problems = [Problem(cause.field, cause.message) for cause in response.denials]
        warnings = [Problem(cause.field, cause.message, warning=True) for cause in response.warnings]
        return Reply(reply.object, problems, reply.warnings + warnings)


def _reply(outcome: SimulatedWrite) -> Reply:
    """A CEL rule that was skipped is a warning in the reply, and in pytest's summary, since it has not passed."""
    skipped = [Cause(rule.path, str(rule)) for rule in outcome.skipped_rules]
    for violation in skipped:
        warn(f"{outcome.object.get('kind')}: {violation.message}", stacklevel=4)
    return Reply(clone(outcome.object), _problems(outcome.errors), _problems(outcome.warnings + skipped, warning=True))


def _given_object(obj: Mapping[str, Any]) -> Object:
    """A copy of one of the client's `objects`."""
    copy: Object = clone(dict(obj)) if isinstance(obj, Mapping) else {}
    if not can_be_looked_up(copy):
        raise CrdhookError(f"objects= takes a list of dicts with apiVersion, kind and metadata.name, not {obj!r:.80}")
    return copy


def _problems(violations: list[Cause], *, warning: bool = False) -> list[Problem]:
    return [Problem(violation.field, violation.message, warning=warning) for violation in violations]


def _answer(webhook: Callable[[bytes], bytes], review: Object) -> Any:
    reply = webhook(encode(review))
    metrics.take_journal()  # no server will come for it
    return decode(reply)["response"]


class _Webhooks(Admission):
    """Admission by way of AdmissionReviews, for the writes that the webhook configurations would send."""

    def __init__(self, kind: Kind, reviews: Reviews, user: Object) -> None:
        super().__init__(kind.crd, kind.converter)
        self._kind, self._reviews, self._user = kind, reviews, user

    def mutate(self, request: AdmissionRequest) -> AdmissionResponse:
        return self._review(request, self._declared_for(request).mutates(), self._reviews.mutate)

    def validate(self, request: AdmissionRequest) -> AdmissionResponse:
        return self._review(request, self._declared_for(request).validates(), self._reviews.validate)

    def labels_outside(self, version: str) -> list[str]:
        return self._kind.admission.labels_outside(version)

    def _declared_for(self, request: AdmissionRequest) -> Admission:
        return self._kind.admission.in_version(self.crd.version_of(request.object).name)

    def _review(
        self, request: AdmissionRequest, rules: dict[str, list[str]], answer: Callable[[bytes], bytes]
    ) -> AdmissionResponse:
        """Send the write to `answer`, if `rules`, the operations for each subresource, select it."""
        if request.operation not in rules.get(request.subresource, ()):
            return AdmissionResponse()
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": self._request(request)}
        response = _answer(answer, review)
        verdict = AdmissionResponse(self._denials(response) + [_warning(text) for text in response.get("warnings", ())])
        if "patch" in response:
            verdict.object = patched(request.object, decode(base64.b64decode(response["patch"])))
        return verdict

    def _denials(self, response: Object) -> list[Cause]:
        denials = []
        for cause in member(response, "status", "details", "causes") or ():
            path = cause["field"]
            if path == self._kind.crd.kind:  # how the wire names the whole object
                path = ""
            denials.append(_cause(path, cause["message"]))
        return denials

    def _request(self, request: AdmissionRequest) -> Object:
        """The AdmissionReview's `request`, as the API server would fill it in."""
        crd = self._kind.crd
        version = self._kind.crd.version_of(request.object)
        group_version = {"group": crd.group, "version": version.name}
        kind = group_version | {"kind": crd.kind}
        if request.subresource == "scale":
            kind = {"group": "autoscaling", "version": "v1", "kind": "Scale"}
            path = version.replicas or ()
            scale = _scale(request.object, path) | {"metadata": request.object["metadata"]}
            request = replace(request, object=scale, old=_scale(request.old, path))
        return {
            "uid": "test",
            "operation": request.operation,
            "kind": kind,
            "resource": group_version | {"resource": crd.plural},
            "subResource": request.subresource,
            "name": member(request.object, "metadata", "name") or "",
            "namespace": member(request.object, "metadata", "namespace") or "",
            "userInfo": self._user,
            "object": None if request.operation == "DELETE" else request.object,
            "oldObject": request.old,
            "options": dict(request.options) if request.operation == "DELETE" else {"fieldManager": "test"},
        }


def _scale(obj: Object | None, replicas_path: Path) -> Object:
    """What the scale subresource shows of an object."""
    replicas = get(obj, replicas_path)
    if replicas is MISSING:
        return {"spec": {}}
    return {"spec": {"replicas": replicas}}


def _cause(field: str, message: str) -> Cause:
    path, _, version = field.partition(" (in ")
    return Cause(path_named(path), message, version=version.removesuffix(")"))


def _warning(text: str) -> Cause:
    """A warning is one string on the wire, with its field in front if it has one."""
    path, colon, message = text.partition(": ")
    if colon and " " not in path:
        return replace(_cause(path, message), warning=True)
    return Cause((), text, warning=True)
