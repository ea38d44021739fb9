"""Recording which fields a check reads, through stand-ins for the object."""

import inspect
from collections.abc import Iterator
from itertools import count
from types import MethodType
from typing import Any

from crdhook.jsondata import MISSING, encode_sorted
from crdhook.schema.paths import ITEMS, Path, Segment, get

_NEVER = float("inf")


class Read:
    """A value that a check has looked at, and what it has looked at inside."""

    def __init__(self, value: Any, clock: "count[int] | None" = None) -> None:
        self.value = value
        self.clock = clock or count()
        self.since = next(self.clock)
        self.whole_since = _NEVER
        self.looped = type(value) is list
        self.children: dict[Segment, Read] = {}

    def child(self, key: Segment) -> "Read":
        if key not in self.children:
            self.children[key] = Read(get(self.value, (key,)), self.clock)
        return self.children[key]

    def whole(self) -> None:
        self.whole_since = min(self.whole_since, next(self.clock))

    def inputs(self, about: Path, until: int) -> tuple[Path, frozenset[tuple[Path, bytes]]]:
        """A problem's path and all that was read before it was reported, whichever index its list item has.

        The other items of a list that the path goes through are not inputs, so that they stay free to change.
        """
        path = tuple(ITEMS if type(segment) is int else segment for segment in about)
        return path, frozenset(self._inputs((), about, until))

    def _inputs(self, path: Path, about: Path, until: int) -> Iterator[tuple[Path, bytes]]:
        if self.value is MISSING or self.value is None:
            return
        if type(self.value) is not dict and type(self.value) is not list:
            yield path, encode_sorted(self.value)
            return
        if self.whole_since < until:
            # Every write changes metadata, so it counts only when it is read for itself.
            yield path, encode_sorted(self.value if path else dict(self.value, metadata=None))
        own = about[0] if about else None
        keys = [own] if self.looped and own in self.children else self.children
        seen = [(key, self.children[key]) for key in keys if key is not None and self.children[key].since < until]
        if not seen:
            yield path, b"present"
        for key, child in seen:
            step = ITEMS if key == own and type(key) is int else key
            yield from child._inputs((*path, step), about[1:] if key == own else (), until)

    def absent(self, path: Path = ()) -> Iterator[Path]:
        if self.value is MISSING:
            yield path
        for key, child in self.children.items():
            yield from child.absent((*path, key))


def watched(value: Any, read: Read) -> Any:
    if type(value) is list or type(value) is tuple:
        return type(value)(watched(item, read.child(index)) for index, item in enumerate(value))
    if type(value) is dict:
        return _Dict(value, read)
    if hasattr(type(value), "model_fields"):
        return _Model(value, read)
    if isinstance(value, set | frozenset):
        read.whole()
    return value


def _unwatched(value: Any) -> Any:
    if type(value) is _Model or type(value) is _Dict:
        value._read.whole()
        return value._real
    return value


class _Dict(dict[str, Any]):
    def __init__(self, real: dict[str, Any], read: Read) -> None:
        super().__init__(real)
        self._real, self._read = real, read

    def __contains__(self, key: Any) -> bool:
        self._read.child(key)
        return super().__contains__(key)

    def __getitem__(self, key: str) -> Any:
        read = self._read.child(key)
        return watched(super().__getitem__(key), read)

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __bool__(self) -> bool:
        return bool(self._real)

    def __iter__(self) -> Iterator[str]:
        self._read.looped = True
        return iter([key for key in self._real if key in self])

    def _loop(self) -> dict[str, Any]:
        return {key: self[key] for key in self}

    def __len__(self) -> int:
        return len(self._loop())

    def keys(self) -> Any:
        return self._loop().keys()

    def values(self) -> Any:
        return self._loop().values()

    def items(self) -> Any:
        return self._loop().items()

    def copy(self) -> dict[str, Any]:
        return self._loop()

    def __eq__(self, other: object) -> bool:
        return bool(_unwatched(self) == _unwatched(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(_unwatched(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (_unwatched(self),)


class _Model:
    def __init__(self, real: Any, read: Read) -> None:
        self._real, self._read = real, read

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        from pydantic import BaseModel

        from crdhook.admission.typed import layout_of

        model = type(self._real)
        if wire := layout_of(model).wire.get(name):
            return watched(getattr(self._real, name), self._read.child(wire))
        # The model's own helpers read through the stand-in too. Pydantic's, such as model_dump, read everything.
        own = None if hasattr(BaseModel, name) else inspect.getattr_static(model, name, None)
        if isinstance(own, property) and own.fget:
            return own.fget(self)
        if inspect.isfunction(own):
            return MethodType(own, self)
        return getattr(_unwatched(self), name)

    def __eq__(self, other: object) -> bool:
        return bool(_unwatched(self) == _unwatched(other))

    def __hash__(self) -> int:
        return hash(_unwatched(self))

    def __iter__(self) -> Any:
        return iter(_unwatched(self))

    def __repr__(self) -> str:
        return repr(_unwatched(self))

    def __str__(self) -> str:
        return str(_unwatched(self))
