"""One object as each version sees it, converted on demand."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.errors import ConversionError
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, clone, describe, encode
from crdhook.problems import Cause
from crdhook.schema.crd import Crd, VersionInfo

if TYPE_CHECKING:
    from crdhook.models.instances import Built

_SHARED_LEVELS = 2
"""How deep an update is compared with the stored object for parts to share: `spec`, and then `spec.template`."""


class Views:
    """An object in any version of its kind. Each conversion and each model is made once, however many checks ask."""

    __slots__ = ("_built", "_converter", "_crd", "_objects", "_subjects", "events", "version")

    def __init__(self, crd: Crd, converter: Converter | None, obj: Object) -> None:
        """With no converter, the object has only the version that it is in."""
        self._crd, self._converter = crd, converter
        self.version = crd.version_of(obj).name
        """The version that the object came in."""
        self._objects = {self.version: obj}
        self._subjects: dict[tuple[str, Any], Any] = {}
        self._built: Built = {}
        self.events: dict[str, list[Event]] = {}
        """What happened on the way to each version that has been asked for."""

    @property
    def own(self) -> VersionInfo:
        return self._crd.versions[self.version]

    @property
    def versions(self) -> Mapping[str, VersionInfo]:
        """Those that the object can be seen in."""
        return self._crd.versions if self._converter else {self.version: self.own}

    def of(self, obj: Object) -> "Views":
        """The views of another object of this kind."""
        return Views(self._crd, self._converter, obj)

    def earlier(self, old: Object) -> "Views":
        """The views of the stored object. What the update leaves alone is built into models only once."""
        views = self.of(_share_equal_parts(old, self._objects[self.version], _SHARED_LEVELS))
        views._built = self._built
        return views

    def json(self, version: str) -> Object:
        """The object in `version`, without that version's defaults."""
        if version not in self._objects:
            events = self.events[version] = []
            own = self._objects[self.version]
            if self._converter is None:
                raise ConversionError(
                    f"cannot convert {describe(own)} from {self.version} to {version}: this app does not convert "
                    f"{self._crd.name}, so only a cluster can. Write it in that version, or get it from the cluster"
                )
            # A stash that has no room is no error here: the guard refuses it, with the better message.
            self._objects[version] = self._converter.convert(own, version, events, storable=False)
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

    def for_caller(self, cause: Cause, caller: str) -> Cause:
        """The cause with its field as a client of the version `caller` knows it.

        That is `spec.workerCount` for a field that was renamed, and `spec.priority (in v2)` for one that it lacks.
        """
        version = cause.version or self.version
        path = self._callers_path(cause.path, version, caller)
        return replace(cause, version=version) if path is None else replace(cause, path=path, version="")

    def _callers_path(self, path: Path, version: str, caller: str) -> Path | None:
        versions = self._crd.versions
        if not self._converter and caller != version:
            return path if path[:1] in ((), ("metadata",)) else None
        if not self._converter or not versions[version].schema.at(path):  # there is nothing to translate
            return path
        if caller not in versions:
            caller = self.version
        translated = self._converter.translate(path, version, caller)
        # Where the caller's version has two names for the field, use the one that the caller wrote.
        written = self.json(caller)
        if translated and get(written, translated) is MISSING and get(written, path) is not MISSING:
            return path
        return translated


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
