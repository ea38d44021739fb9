"""Answering a ConversionReview: decode it, convert each object, count and log what happened, and encode the reply."""

import logging
from typing import Any, get_args

import msgspec
from msgspec import Raw

from crdhook import metrics, running
from crdhook.app.loading import App
from crdhook.conversion import Event, EventKind
from crdhook.conversion.converter import Converter
from crdhook.errors import ConversionError
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import Object, clone, decode, deepest, describe, encode, explain, is_too_deep, outline
from crdhook.server import envelopes
from crdhook.server.envelopes import Body, ConversionRequest, Rejected
from crdhook.server.logs import report

FieldTree = dict[str, "FieldTree | None"]
"""The fields to decode, such as {"spec": {"size": None}}. None stands for the whole of a value."""

DECODE_WHOLE_BYTES = 2048
"""Of a larger review, only what the rules name is decoded. The rest stays `Raw`, and is copied as bytes."""
_MOST_FIELDS = 20
"""That one log line names."""
_HEAD = b'{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":{"uid":'
_SUCCESS = b',"result":{"status":"Success"},"convertedObjects":['
_TYPE_FIELDS: FieldTree = {"apiVersion": None, "kind": None}
_NAME_FIELDS: FieldTree = {"kind": None, "metadata": {"name": None, "generateName": None, "namespace": None}}
_decode_one_level = msgspec.json.Decoder(dict[str, Raw]).decode


class _ServedRoute:
    """All that is known in advance about converting one kind from one version to another."""

    def __init__(self, converter: Converter, source: str, target: str) -> None:
        self.converter = converter
        self.directions = converter.route(source, target)
        paths: set[Any] = {("metadata", "annotations")}
        for direction in self.directions:
            paths |= direction.touched_both_ways
        self.fields_to_decode = field_tree(paths)
        name = converter.crd.name
        self.count_success = metrics.CONVERSIONS.counter(name, source, target, "success")
        self.count_failure = metrics.CONVERSIONS.counter(name, source, target, "failure")
        self.count_event = {kind: metrics.STASH_EVENTS.counter(name, kind) for kind in get_args(EventKind)}


class Conversions:
    """The conversion webhook of all of an app's kinds."""

    def __init__(self, app: App, has_peers: bool) -> None:
        self._app, self._has_peers = app, has_peers
        self._time_call = metrics.CONVERSION_LATENCY.counter()
        self._routes: dict[tuple[str, str, str], _ServedRoute] = {}
        """By kind, and by the apiVersion before and after."""
        for kind in app.converted:
            versions = kind.crd.versions.values()
            for source in versions:
                for target in versions:
                    route = _ServedRoute(kind.require_converter(), source.name, target.name)
                    self._routes[kind.crd.kind, source.api_version, target.api_version] = route

    def answer(self, body: Body) -> list[bytes]:
        """The reply, in parts, so that a large one need not be held twice."""
        self._time_call()
        try:
            try:
                return self._convert_all(body)
            except RecursionError:
                return self._refuse_undecodable(body)
        except envelopes.UNREADABLE as error:
            raise envelopes.rejection(error, "ConversionReview") from None

    def count_failure(self, kind: str, source: str, target: str) -> None:
        if route := self._routes.get((kind, source, target)):
            route.count_failure()

    def _convert_all(self, body: Body) -> list[bytes]:
        is_raw = len(body) > DECODE_WHOLE_BYTES
        request = envelopes.conversion_request(body, raw=is_raw)
        parts = [_HEAD + encode(request.uid) + _SUCCESS]
        for index, obj in enumerate(request.objects or ()):
            if index:
                running.set_subject(_name_of(obj))  # should this be stopped, the server can only name the first
                parts.append(b",")
            try:
                converted = encode(self._convert(obj, request, is_raw))
            except ConversionError as error:
                return [failure(request.uid, str(error))]
            if is_too_deep(converted):  # the API server would fail on the reply, and name no object
                return self._refuse_deep(request, decode(outline(converted)) | {"apiVersion": obj["apiVersion"]})
            parts.append(converted)
        parts.append(b"]}}")
        return parts

    def _refuse_undecodable(self, body: Body) -> list[bytes]:
        """Name the object that is too deep for this Python."""
        request = envelopes.conversion_request(envelopes.outlined(body), raw=False)
        return self._refuse_deep(request, deepest(request.objects or ()))

    def _refuse_deep(self, request: ConversionRequest[Any], outlined: Object) -> list[bytes]:
        self.count_failure(str(outlined.get("kind")), str(outlined.get("apiVersion")), request.desired)
        report(logging.ERROR, "an object is nested too deeply", request.uid, describe(outlined))
        return [failure(request.uid, explain(outlined))]

    def _convert(self, obj: Object, request: ConversionRequest[Any], is_raw: bool) -> Object:
        """`is_raw` tells whether the object's fields are still undecoded."""
        if is_raw:
            decode_fields(obj, _TYPE_FIELDS)
        try:
            route = self._routes[obj["kind"], obj["apiVersion"], request.desired]
        except (KeyError, TypeError):
            raise self._unknown(decode_fields(obj, {"metadata": None}), request) from None
        if is_raw:
            decode_fields(obj, route.fields_to_decode)
        events: list[Event] = []
        try:
            converted = route.converter.follow(obj, route.directions, events)
        except ConversionError:
            route.count_failure()
            decoded = clone(obj)
            report(logging.ERROR, "an object has no room for its stash", request.uid, describe(decoded))
            # This fails in the same way, with a message that names the object.
            return route.converter.follow(decoded, route.directions, events)
        route.count_success()
        if events:
            _record(events, route, obj, request.uid)
        return converted

    def _unknown(self, obj: Object, request: ConversionRequest[Any]) -> ConversionError | Rejected:
        metrics.CONVERSIONS.count(metrics.UNKNOWN, metrics.UNKNOWN, metrics.UNKNOWN, "failure")
        report(logging.ERROR, "asked to convert an unknown kind or version", request.uid, describe(obj))
        message = (
            f"cannot convert {describe(obj)} from {obj.get('apiVersion')} to {request.desired}: "
            f"unknown kind or version; this webhook knows {self._app.summary()}"
        )
        # During a rollout, another replica may be of a release that knows it.
        return Rejected(503, message) if self._has_peers else ConversionError(message)


def _record(events: list[Event], route: _ServedRoute, obj: Object, uid: str) -> None:
    """Count every event, and log those that someone has to look into."""
    dropped = []
    for event in events:
        route.count_event[event.kind]()
        if event.kind == "raised":
            field = show(event.path)
            report(logging.WARNING, "a rule raised", uid, _name_of(obj), event.error, rule=event.rule, field=field)
        elif event.kind == "dropped":
            dropped.append(f"{show(event.path)} (in {event.version})")
    if dropped:
        fields = ", ".join(dropped[:_MOST_FIELDS])
        report(logging.WARNING, "a conversion dropped hidden data", uid, _name_of(obj), field=fields)


def failure(uid: str, message: str) -> bytes:
    return b'%b%b,"result":%b}}' % (_HEAD, encode(uid), encode({"status": "Failure", "message": message}))


def _name_of(obj: Object) -> str:
    """`describe` for an object that is partly undecoded."""
    envelope = {key: Raw(encode(obj.get(key))) for key in _NAME_FIELDS}
    return describe(decode_fields(envelope, _NAME_FIELDS))


def field_tree(paths: set[Path]) -> FieldTree | None:
    """All is decoded from a path's first wildcard down."""
    if not all(path and isinstance(path[0], str) for path in paths):
        return None
    names = sorted({str(path[0]) for path in paths})
    return {name: field_tree({path[1:] for path in paths if path[0] == name}) for name in names}


def decode_fields(fields: Object, tree: FieldTree | None) -> Object:
    """Replace the raw values that the tree names, in place."""
    if tree is None:
        tree = dict.fromkeys(fields)
    for name, below in tree.items():
        raw = fields.get(name)
        if type(raw) is not Raw:
            continue
        if below is None:
            fields[name] = decode(raw)
            continue
        try:
            fields[name] = decode_fields(_decode_one_level(raw), below)
        except msgspec.ValidationError:  # it is not an object
            fields[name] = decode(raw)
    return fields
