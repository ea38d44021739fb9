"""Answering a ConversionReview."""

import logging
from collections.abc import Callable
from time import perf_counter
from typing import Any, get_args

import msgspec
from msgspec import Raw

from crdhook import metrics
from crdhook.app import App
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event, EventKind
from crdhook.errors import ConversionError
from crdhook.jsontree import nesting
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import Object, decode, describe, encode
from crdhook.server import envelopes
from crdhook.server.envelopes import Body
from crdhook.server.faults import report
from crdhook.server.stuck.naming import CONVERT, Lane, Stuck, name_of

_WHOLE_UP_TO = 2048
"""Below this many bytes, decoding everything is quicker than picking out what the rules need."""
_SHALLOW_UP_TO = 65536
_MOST_FIELDS = 20
_HEAD = b'{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":{"uid":'
_SUCCESS = b',"result":{"status":"Success"},"convertedObjects":['

_shallow = msgspec.json.Decoder(dict[str, Raw]).decode
_Tree = dict[str, "_Tree | None"]


def _tree(paths: set[Path]) -> "_Tree | None":
    """The fields to decode. None stands for everything, as needed by a function or from a wildcard down."""
    if not all(path and isinstance(path[0], str) for path in paths):
        return None
    names = sorted({str(path[0]) for path in paths})
    return {name: _tree({path[1:] for path in paths if path[0] == name}) for name in names}


def _expand(fields: Object, tree: "_Tree | None") -> Object:
    """Decode what the rules touch. The rest stays `Raw`, which the engine carries over as one value."""
    for name, inner in dict.fromkeys(fields).items() if tree is None else tree.items():
        if type(raw := fields.get(name)) is Raw:
            try:
                fields[name] = decode(raw) if inner is None else _expand(_shallow(raw), inner)
            except msgspec.ValidationError:  # not an object
                fields[name] = decode(raw)
    return fields


class _Route:
    """All that is known in advance about converting one kind from one version to another."""

    def __init__(self, converter: Converter, source: str, target: str) -> None:
        self.converter, self.directions = converter, converter.route(source, target)
        paths = {path for direction in self.directions for path in direction.footprint | direction.back.footprint}
        self.tree = _tree(paths | {("metadata", "annotations")})
        name = converter.definition.name
        self.lane = Lane(name, CONVERT)
        self.succeeded = metrics.CONVERSIONS.labels(name, source, target, "success").inc
        self.failed = metrics.CONVERSIONS.labels(name, source, target, "failure").inc
        self.count = {kind: metrics.STASH_EVENTS.labels(name, kind).inc for kind in get_args(EventKind)}


class Progress:
    """How far a review has come, for the server to name the object if it gets stuck."""

    running = ""
    uid = ""
    desired = ""
    route: _Route | None = None

    def __init__(self, before_each: "Callable[[Progress], None]" = lambda _: None) -> None:
        """`before_each` may refuse the object at hand by raising Stuck."""
        self.before_each = before_each
        self.object: Object = {}

    @property
    def lane(self) -> Lane:
        return self.route.lane if self.route else Lane(metrics.UNKNOWN, CONVERT)

    def give_up(self, stuck: Stuck) -> list[bytes]:
        """A failure, never a result without the rule: that would depend on the clock, and could be stored."""
        if self.route:
            self.route.failed()
        fix = "Nothing is lost. Fix the rule; the webhook's log has its stack"
        return _failure(self.uid, f"cannot convert {name_of(self.object)} to {self.desired}: {stuck}. {fix}")


def _failure(uid: str, message: str) -> list[bytes]:
    return [_HEAD, encode(uid), b',"result":', encode({"status": "Failure", "message": message}), b"}}"]


def _refuse_deep(uid: str, outlined: Object, route: _Route | None) -> list[bytes]:
    if route:
        route.failed()
    report(logging.ERROR, "an object is nested too deeply", uid, describe(outlined))
    return _failure(uid, nesting.explain(outlined))


class Conversions:
    def __init__(self, app: App) -> None:
        self._app = app
        self._routes = {
            (kind.definition.kind, source.api_version, target.api_version): _Route(kind.converter, name, target.name)
            for kind in app.kinds
            for name, source in kind.definition.versions.items()
            for target in kind.definition.versions.values()
        }
        self._observe = metrics.CONVERSION_LATENCY.observe

    def answer(self, body: Body, progress: Progress) -> list[bytes]:
        """The reply, in parts, so that a large one need not be held twice."""
        began = perf_counter()
        try:
            try:
                parts = self._convert_all(body, progress)
            except RecursionError:
                parts = self._too_deep(body)
        except ConversionError as error:
            parts = _failure(progress.uid, str(error))
        except envelopes.UNREADABLE as error:
            raise envelopes.rejection(error, "ConversionReview") from None
        self._observe(perf_counter() - began)
        return parts

    def _convert_all(self, body: Body, progress: Progress) -> list[bytes]:
        size = len(body)
        request: Any
        if size <= _WHOLE_UP_TO:
            request = envelopes.whole_objects(body).request
        elif size <= _SHALLOW_UP_TO:
            request = envelopes.shallow_objects(body).request
        else:
            request = envelopes.many_objects(body).request
        progress.uid, progress.desired = request.uid, request.desired
        parts = [_HEAD + encode(request.uid) + _SUCCESS]
        for obj in request.objects or ():
            converted = encode(self._convert(obj, progress, size > _WHOLE_UP_TO))
            if nesting.is_too_deep(converted):  # the API server would fail on the reply, and name no object
                return _refuse_deep(request.uid, decode(nesting.outline(converted)), progress.route)
            parts += (converted, b",")
        parts[max(1, len(parts) - 1) :] = (b"]}}",)
        return parts

    def _too_deep(self, body: Body) -> list[bytes]:
        request = envelopes.whole_objects(envelopes.outline(body)).request
        obj = nesting.deepest(request.objects or ())
        route = self._routes.get((str(obj.get("kind")), str(obj.get("apiVersion")), request.desired))
        return _refuse_deep(request.uid, obj, route)

    def _convert(self, obj: Any, progress: Progress, lazily: bool) -> Object:
        desired, uid = progress.desired, progress.uid
        if lazily:
            envelopes.require_few_values(obj.values())
            _expand(obj, {"apiVersion": None, "kind": None})
        try:
            route = self._routes[obj["kind"], obj["apiVersion"], desired]
        except (KeyError, TypeError):
            raise self._unknown(_expand(obj, {"metadata": None}), desired, uid) from None
        if lazily:
            _expand(obj, route.tree)
        progress.object, progress.route = obj, route
        progress.before_each(progress)
        events: list[Event] = []
        try:
            converted = route.converter.follow(obj, route.directions, events)
        except ConversionError:
            route.failed()
            whole = decode(encode(obj))
            report(logging.ERROR, "an object has no room for its stash", uid, describe(whole))
            # Again with all of it decoded, for a message that names the object.
            return route.converter.follow(whole, route.directions, events)
        route.succeeded()
        for event in events:
            route.count[event.kind]()
            if event.kind == "raised":
                name = describe(decode(encode(obj)))
                report(
                    logging.WARNING, "a rule raised", uid, name, event.error, rule=event.rule, field=show(event.path)
                )
        if events and (lost := [f"{show(e.path)} (in {e.version})" for e in events if e.kind == "dropped"]):
            name = describe(decode(encode(obj)))
            report(logging.WARNING, "a conversion dropped hidden data", uid, name, field=", ".join(lost[:_MOST_FIELDS]))
        return converted

    def _unknown(self, obj: Object, desired: str, uid: str) -> ConversionError:
        metrics.CONVERSIONS.labels(*[metrics.UNKNOWN] * 3, "failure").inc()
        report(logging.ERROR, "asked to convert an unknown kind or version", uid, describe(obj))
        return ConversionError(
            f"cannot convert {describe(obj)} from {obj.get('apiVersion')} to {desired}: unknown kind or version; "
            f"this webhook knows {self._app.summary()}"
        )
