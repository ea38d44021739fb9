"""Answering a ConversionReview: decode it, convert each object, count and log what happened, and encode the reply."""

import logging
from collections.abc import Callable
from time import perf_counter
from typing import Any, get_args

from crdhook import metrics
from crdhook.app import App
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event, EventKind
from crdhook.errors import ConversionError
from crdhook.jsontree import nesting
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object, clone, decode, describe, encode
from crdhook.server import envelopes, tuning
from crdhook.server.envelopes import Body
from crdhook.server.faults import report
from crdhook.server.partial_decode import FieldTree, decode_fields, field_tree
from crdhook.server.stuck.naming import CONVERT, Lane, Stuck, name_of

_MOST_FIELDS = 20
"""That one log line names."""
_HEAD = b'{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":{"uid":'
_SUCCESS = b',"result":{"status":"Success"},"convertedObjects":['
_TYPE_FIELDS: FieldTree = {"apiVersion": None, "kind": None}


class _ServedRoute:
    """All that is known in advance about converting one kind from one version to another."""

    def __init__(self, converter: Converter, source: str, target: str) -> None:
        self.converter = converter
        self.directions = converter.route(source, target)
        paths: set[Any] = {("metadata", "annotations")}
        for direction in self.directions:
            paths |= direction.footprint | direction.back.footprint
        self.fields_to_decode = field_tree(paths)
        name = converter.definition.name
        self.lane = Lane(name, CONVERT)
        self.count_success = metrics.CONVERSIONS.labels(name, source, target, "success").inc
        self.count_failure = metrics.CONVERSIONS.labels(name, source, target, "failure").inc
        self.count_event = {kind: metrics.STASH_EVENTS.labels(name, kind).inc for kind in get_args(EventKind)}


class Progress:
    """How far a review has come: for naming the object if it gets stuck, and for going on with it on a thread."""

    running = ""
    uid = ""
    desired = ""
    route: _ServedRoute | None = None

    def __init__(self, before_each: "Callable[[Progress], None]" = lambda _: None) -> None:
        """`before_each` may refuse the object at hand by raising Stuck."""
        self.before_each = before_each
        self.object: Object = {}
        self.converted: list[bytes] = []

    @property
    def lane(self) -> Lane:
        if self.route:
            return self.route.lane
        return Lane(metrics.UNKNOWN, CONVERT)

    def give_up(self, stuck: Stuck) -> list[bytes]:
        """A failure, never a result without the rule: that would depend on the clock, and could be stored."""
        if self.route:
            self.route.count_failure()
        fix = "Nothing is lost. Fix the rule; the webhook's log has its stack"
        return _failure(self.uid, f"cannot convert {name_of(self.object)} to {self.desired}: {stuck}. {fix}")


class Conversions:
    """The conversion webhook of all of an app's kinds."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._routes: dict[tuple[str, str, str], _ServedRoute] = {}
        """By kind, and by the apiVersion before and after."""
        for kind in app.converted:
            versions = kind.definition.versions.values()
            for source in versions:
                for target in versions:
                    route = _ServedRoute(kind.converter, source.name, target.name)
                    self._routes[kind.definition.kind, source.api_version, target.api_version] = route

    def answer(self, body: Body, progress: Progress) -> list[bytes]:
        """The reply, in parts, so that a large one need not be held twice."""
        began = perf_counter()
        try:
            try:
                parts = self._convert_all(body, progress)
            except RecursionError:
                parts = self._refuse_undecodable(body)
        except ConversionError as error:
            parts = _failure(progress.uid, str(error))
        except envelopes.UNREADABLE as error:
            raise envelopes.rejection(error, "ConversionReview") from None
        metrics.CONVERSION_LATENCY.observe(perf_counter() - began)
        return parts

    def _convert_all(self, body: Body, progress: Progress) -> list[bytes]:
        is_raw = len(body) > tuning.DECODE_WHOLE_BYTES
        request = envelopes.conversion_request(body, raw=is_raw)
        progress.uid, progress.desired = request.uid, request.desired
        for obj in (request.objects or [])[len(progress.converted) :]:
            converted = encode(self._convert(obj, progress, is_raw))
            if nesting.is_too_deep(converted):  # the API server would fail on the reply, and name no object
                return _refuse_deep(request.uid, decode(nesting.outline(converted)), progress.route)
            progress.converted.append(converted)
        # The reply takes the objects over, and frees each one as it is sent.
        objects, progress.converted = progress.converted, []
        return _success(request.uid, objects)

    def _refuse_undecodable(self, body: Body) -> list[bytes]:
        """Name the object that is too deep for this Python."""
        request = envelopes.conversion_request(envelopes.outline(body), raw=False)
        obj = nesting.deepest(request.objects or ())
        route = self._routes.get((str(obj.get("kind")), str(obj.get("apiVersion")), request.desired))
        return _refuse_deep(request.uid, obj, route)

    def _convert(self, obj: Object, progress: Progress, is_raw: bool) -> Object:
        """`is_raw` tells whether the object's fields are still undecoded."""
        if is_raw:
            envelopes.require_few_values(obj.values())
            decode_fields(obj, _TYPE_FIELDS)
        try:
            route = self._routes[obj["kind"], obj["apiVersion"], progress.desired]
        except (KeyError, TypeError):
            raise self._unknown(decode_fields(obj, {"metadata": None}), progress) from None
        if is_raw:
            decode_fields(obj, route.fields_to_decode)
        progress.object, progress.route = obj, route
        progress.before_each(progress)
        events: list[Event] = []
        try:
            converted = route.converter.follow(obj, route.directions, events)
        except ConversionError:
            route.count_failure()
            decoded = clone(obj)
            report(logging.ERROR, "an object has no room for its stash", progress.uid, describe(decoded))
            # This fails in the same way, with a message that names the object.
            return route.converter.follow(decoded, route.directions, events)
        route.count_success()
        if events:
            _record(events, route, obj, progress.uid)
        return converted

    def _unknown(self, obj: Object, progress: Progress) -> ConversionError:
        metrics.CONVERSIONS.labels(metrics.UNKNOWN, metrics.UNKNOWN, metrics.UNKNOWN, "failure").inc()
        report(logging.ERROR, "asked to convert an unknown kind or version", progress.uid, describe(obj))
        return ConversionError(
            f"cannot convert {describe(obj)} from {obj.get('apiVersion')} to {progress.desired}: "
            f"unknown kind or version; this webhook knows {self._app.summary()}"
        )


def _record(events: list[Event], route: _ServedRoute, obj: Object, uid: str) -> None:
    """Count every event, and log those that someone has to look into."""
    dropped = []
    for event in events:
        route.count_event[event.kind]()
        if event.kind == "raised":
            field = show(event.path)
            report(logging.WARNING, "a rule raised", uid, name_of(obj), event.error, rule=event.rule, field=field)
        elif event.kind == "dropped":
            dropped.append(f"{show(event.path)} (in {event.version})")
    if dropped:
        fields = ", ".join(dropped[:_MOST_FIELDS])
        report(logging.WARNING, "a conversion dropped hidden data", uid, name_of(obj), field=fields)


def _success(uid: str, objects: list[bytes]) -> list[bytes]:
    parts = [_HEAD + encode(uid) + _SUCCESS]
    for obj in objects:
        parts += (obj, b",")
    if objects:
        parts.pop()
    parts.append(b"]}}")
    return parts


def _failure(uid: str, message: str) -> list[bytes]:
    return [_HEAD, encode(uid), b',"result":', encode({"status": "Failure", "message": message}), b"}}"]


def _refuse_deep(uid: str, outlined: Object, route: _ServedRoute | None) -> list[bytes]:
    if route:
        route.count_failure()
    report(logging.ERROR, "an object is nested too deeply", uid, describe(outlined))
    return _failure(uid, nesting.explain(outlined))
