"""One object as each version sees it, converted on demand."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.jsontree.values import Object, clone, encode
from crdhook.schema.definition import VersionInfo

if TYPE_CHECKING:
    from crdhook.models.instances import Built


class Views:
    __slots__ = ("_built", "_converter", "_objects", "_subjects", "events", "version")

    def __init__(self, converter: Converter, obj: Object) -> None:
        self._converter = converter
        self.version = converter.version_of(obj).name
        self._objects = {self.version: obj}
        self._subjects: dict[tuple[str, Any], Any] = {}
        self._built: Built = {}
        self.events: dict[str, list[Event]] = {}
        """What happened on the way to each version."""

    def earlier(self, old: Object) -> "Views":
        """The views of the stored object. What the update leaves alone is built into models only once."""
        views = Views(self._converter, _sharing(old, self._objects[self.version], 2))
        views._built = self._built
        return views

    def json(self, version: str) -> Object:
        if version not in self._objects:
            events = self.events[version] = []
            obj = self._objects[self.version]
            self._objects[version] = self._converter.convert(obj, version, events, storable=False)
        return self._objects[version]

    def subject(self, version: VersionInfo) -> Any:
        """What a check is given: a model, or a dict, with the version's defaults as a client would read them."""
        key = version.name, version.model
        if key not in self._subjects:
            self._subjects[key] = instantiate(version, self.defaulted(version), self._built)
        return self._subjects[key]

    def defaulted(self, version: VersionInfo) -> Object:
        obj = self.json(version.name)
        return version.schema.defaulted(obj) if version.schema.has_defaults else obj


def _sharing(old: Object, new: Object, depth: int) -> Object:
    shared = old.copy()
    for key, value in old.items():
        if type(value) is dict or type(value) is list:
            other = new.get(key)
            if value == other and encode(value) == encode(other):  # to Python, 1 equals true
                shared[key] = other
            elif depth > 1 and type(value) is dict and type(other) is dict:
                shared[key] = _sharing(value, other, depth - 1)
    return shared


def instantiate(version: VersionInfo, obj: Object, built: "Built") -> Any:
    if version.model is None:
        return clone(obj)
    return _builder(version.model)(obj, built)


@cache
def _builder(model: Any) -> "Callable[[Object, Built], Any]":
    from crdhook.models.instances import layout_of  # needs pydantic, which an app made from CRD files can do without

    return layout_of(model).build
