"""One object as each version sees it, converted on demand."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from crdhook.admission.target import Target
from crdhook.conversion.events import Event
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import MISSING, Object, clone, encode
from crdhook.schema.crd import VersionInfo

if TYPE_CHECKING:
    from crdhook.models.instances import Built

_SHARED_LEVELS = 2
"""How deep an update is compared with the stored object for parts to share: `spec`, and then `spec.template`."""


class Views:
    """An object in any version of its kind. Each conversion and each model is made once, however many checks ask."""

    __slots__ = ("_built", "_objects", "_subjects", "events", "target", "version")

    def __init__(self, target: Target, obj: Object) -> None:
        self.target = target
        self.version = target.version_of(obj).name
        """The version that the object came in."""
        self._objects = {self.version: obj}
        self._subjects: dict[tuple[str, Any], Any] = {}
        self._built: Built = {}
        self.events: dict[str, list[Event]] = {}
        """What happened on the way to each version that has been asked for."""

    def earlier(self, old: Object) -> "Views":
        """The views of the stored object. What the update leaves alone is built into models only once."""
        views = Views(self.target, _share_equal_parts(old, self._objects[self.version], _SHARED_LEVELS))
        views._built = self._built
        return views

    def json(self, version: str) -> Object:
        """The object in `version`, without that version's defaults."""
        if version not in self._objects:
            events = self.events[version] = []
            self._objects[version] = self.target.convert(self._objects[self.version], version, events)
        return self._objects[version]

    def defaulted(self, version: VersionInfo) -> Object:
        """The object as a client of `version` would read it."""
        obj = self.json(version.name)
        return version.schema.defaulted(obj) if version.schema.has_defaults else obj

    def subject(self, version: VersionInfo) -> Any:
        """What a check is given: the defaulted object as the version's model, or as a dict if it has none."""
        key = version.name, version.model
        if key not in self._subjects:
            self._subjects[key] = instantiate(version, self.defaulted(version), self._built)
        return self._subjects[key]

    def field_name(self, path: Path, version: str, caller: str) -> str:
        """A path in `version`, as a client of the version `caller` knows it.

        That is `spec.workerCount` for a field that was renamed, and `spec.priority (in v2)` for one that it lacks.
        """
        if not self.target.versions[version].schema.at(path):
            # No such field, so there is nothing to translate. A single name may be text that did not parse as a path.
            return str(path[0]) if len(path) == 1 else show(path)
        translated = self.target.translate(path, version, caller)
        if translated is None:
            return f"{show(path)} (in {version})"
        # Where the caller's version has two names for the field, use the one that the caller wrote.
        written = self.json(caller)
        if get(written, translated) is MISSING and get(written, path) is not MISSING:
            return show(path)
        return show(translated)


def _share_equal_parts(old: Object, new: Object, levels: int) -> Object:
    """A copy of `old` that holds the very dicts and lists of `new` where they are equal. Models are reused by `id`."""
    shared = old.copy()
    for key, value in old.items():
        if type(value) is not dict and type(value) is not list:
            continue
        other = new.get(key)
        if value == other and encode(value) == encode(other):  # to Python, 1 equals true
            shared[key] = other
        elif levels > 1 and type(value) is dict and type(other) is dict:
            shared[key] = _share_equal_parts(value, other, levels - 1)
    return shared


def instantiate(version: VersionInfo, obj: Object, built: "Built") -> Any:
    """The object as the version's model, or a copy if it has none. `built` collects the instances, for reuse."""
    if version.model is None:
        return clone(obj)
    return _builder(version.model)(obj, built)


@cache
def _builder(model: Any) -> "Callable[[Object, Built], Any]":
    from crdhook.models.instances import layout_of  # needs pydantic, which an app made from CRD files can do without

    return layout_of(model).build
