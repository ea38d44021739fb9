"""Stand-ins for an object and its request, which record what a check reads.

A stand-in passes `isinstance`, but is no real dict, list or model: it has no contents that C code could read behind its
back. So a read is recorded exactly, or recorded as a read of all that is below, or fails.
"""

import inspect
from collections.abc import Iterator, KeysView, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any

from crdhook.admission.ratchet.reads import Reads
from crdhook.admission.request import Request
from crdhook.jsontree.paths import Path, Segment
from crdhook.jsontree.values import MISSING


@dataclass(slots=True)
class _Place:
    """The value behind a stand-in."""

    value: Any
    path: Path
    reads: Reads
    levels: int
    """How many levels of stand-ins there may be, from this one down."""

    def child(self, key: Segment, value: Any) -> Any:
        """What the check gets for a field or item of this value."""
        return watched(value, self.reads, self.levels - 1, (*self.path, key))

    def whole(self) -> Any:
        """The real value, which from now on counts as read in full."""
        self.reads.note_value(self.path, self.value)
        return self.value

    def fact(self, name: str, answer: Any) -> Any:
        """Record that the check has learned this, such as `len` and 3, and return the answer."""
        self.reads.note_fact(self.path, f"{name} {answer}")
        return answer


def watched(value: Any, reads: Reads, levels: int, path: Path = ()) -> Any:
    """A stand-in for the value. Scalars, and all that lies deeper than `levels`, are handed over and count as read."""
    stand_in = _CONTAINERS.get(type(value))
    if hasattr(type(value), "model_fields"):
        stand_in = _Model
    if stand_in is None or levels == 0:
        reads.note_value(path, value)
        return value
    if path:
        reads.note_opened(path, type(value).__name__)
    return stand_in(_Place(value, path, reads, levels))


class _StandIn:
    """Whatever a subclass does not define reads the whole value."""

    __slots__ = ("_crdhook_place",)  # a name that no model's own attribute has

    def __init__(self, place: _Place) -> None:
        self._crdhook_place = place

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._crdhook_place.value)

    def __getattr__(self, name: str) -> Any:
        getattr(self._crdhook_place.value, name)  # that a dict or list lacks an attribute says nothing of its contents
        return getattr(self._crdhook_place.whole(), name)

    def __bool__(self) -> bool:
        return bool(self._crdhook_place.fact("bool", bool(self._crdhook_place.value)))

    def __eq__(self, other: object) -> bool:
        return bool(self._crdhook_place.whole() == other)

    def __hash__(self) -> int:
        return hash(self._crdhook_place.whole())

    def __repr__(self) -> str:
        return repr(self._crdhook_place.whole())

    def __str__(self) -> str:
        return str(self._crdhook_place.whole())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._crdhook_place.whole().__reduce_ex__(protocol)


class _Dict(_StandIn, Mapping[str, Any]):
    __slots__ = ()

    def __len__(self) -> int:
        return int(self._crdhook_place.fact("len", len(self._crdhook_place.value)))

    def __contains__(self, key: Any) -> bool:
        place = self._crdhook_place
        place.reads.note_fact((*place.path, key), f"present {key in place.value}")
        return key in place.value

    def __getitem__(self, key: str) -> Any:
        place = self._crdhook_place
        child = place.child(key, place.value.get(key, MISSING))
        if child is MISSING:
            raise KeyError(key)
        return child

    def __iter__(self) -> Iterator[str]:
        place = self._crdhook_place
        place.reads.note_loop(place.path)
        yield from (key for key in place.value if key in self)
        place.fact("end", len(place.value))

    def keys(self) -> KeysView[str]:
        # `dict(x)` and `**x` begin here. In their copy the check can compare entries unseen, as a second loop could.
        self._crdhook_place.reads.note_loop(self._crdhook_place.path)
        return KeysView(self)


class _List(_StandIn, Sequence[Any]):
    __slots__ = ()

    def __len__(self) -> int:
        return int(self._crdhook_place.fact("len", len(self._crdhook_place.value)))

    def __getitem__(self, index: Any) -> Any:
        place = self._crdhook_place
        if isinstance(index, slice):
            return type(place.value)(self)[index]
        position = range(len(self))[index]
        place.reads.note_index(place.path, position)
        return place.child(position, place.value[position])

    def __iter__(self) -> Iterator[Any]:
        place = self._crdhook_place
        place.reads.note_loop(place.path)
        for index, item in enumerate(place.value):
            yield place.child(index, item)
        place.fact("end", len(place.value))

    def __add__(self, other: Any) -> Any:
        return type(self._crdhook_place.value)([*self, *other])

    def __radd__(self, other: Any) -> Any:
        return type(self._crdhook_place.value)([*other, *self])


class _Model(_StandIn):
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        from pydantic import BaseModel

        from crdhook.models.instances import layout_of
        from crdhook.models.kubernetes import KubernetesModel

        place = self._crdhook_place
        model = type(place.value)
        if wire := layout_of(model).wire.get(name):
            return place.child(wire, getattr(place.value, name))
        if name == "model_dump" and not place.path:
            return partial(_dumped, place)
        # The model's own helpers read through the stand-in too. Pydantic's and crdhook's read everything.
        base = KubernetesModel if issubclass(model, KubernetesModel) else BaseModel
        own = None if hasattr(base, name) else inspect.getattr_static(model, name, None)
        if isinstance(own, property) and own.fget:
            return own.fget(self)
        if inspect.isfunction(own):
            return MethodType(own, self)
        return getattr(place.whole(), name)

    def __iter__(self) -> Any:
        return iter(self._crdhook_place.whole())


def _dumped(root: _Place, **options: Any) -> Any:
    """The dump of the whole object, in which metadata counts only if the check looks at it."""
    return watched(root.value.model_dump(**options), root.reads, 1)


_CONTAINERS: dict[type, type[_StandIn]] = {dict: _Dict, list: _List, tuple: _List}


class WatchedRequest:
    """A stand-in for `request`. Any use but of `operation`, `subresource` or `dry_run` asks who is writing."""

    __slots__ = ("_reads", "_request", "dry_run", "operation", "subresource")

    def __init__(self, request: Request, reads: Reads) -> None:
        self._request, self._reads = request, reads
        self.operation, self.subresource, self.dry_run = request.operation, request.subresource, request.dry_run

    def _whole(self) -> Request:
        self._reads.note_outside()
        return self._request

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole(), name)

    def __eq__(self, other: object) -> bool:
        return self._whole() == other

    def __hash__(self) -> int:
        return hash(self._whole())

    def __repr__(self) -> str:
        return repr(self._whole())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._whole().__reduce_ex__(protocol)
