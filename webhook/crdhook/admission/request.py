"""What goes into admission and what comes out, and one object as each version sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from crdhook.admission.lookups import Snapshot
from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.errors import ConversionError, CrdhookError
from crdhook.jsontree.edit import put
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, clone, describe, encode, member
from crdhook.problems import Cause
from crdhook.schema.crd import Crd, VersionInfo

if TYPE_CHECKING:
    from crdhook.models.instances import Built


@dataclass(frozen=True, kw_only=True)
class Request:
    """Who is writing, and how. Checks and mutators get it by having a parameter named `request`."""

    operation: str = "CREATE"
    """CREATE, UPDATE or DELETE."""
    subresource: str = ""
    """Empty, `status` or `scale`. A built-in kind has more, such as `eviction`, whose operation is DELETE."""
    user: str = ""
    groups: tuple[str, ...] = ()
    dry_run: bool = False
    version: str = ""
    """The version that the caller used, such as `v1`, whichever the function sees the object in."""
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The caller's CreateOptions, UpdateOptions or DeleteOptions, such as `{"propagationPolicy": "Orphan"}`."""


@dataclass(slots=True)
class AdmissionRequest:
    """One write to an object. For /scale it holds the object before and after, not the Scale."""

    object: Object
    """On DELETE, the object being deleted."""
    old: Object | None = None
    operation: str = "CREATE"
    subresource: str = ""
    user: str = ""
    groups: tuple[str, ...] = ()
    dry_run: bool = False
    manager: str = ""
    caller: str = ""
    """The version that the client used, if the API server converted the object for us."""
    deadline: float | None = None
    """On the monotonic clock."""
    snapshot: Snapshot | None = None
    """What look-ups read. None for a kind that has none, and where there is no cluster."""
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def version(self) -> str:
        """The version that the client used."""
        return self.caller or str(self.object.get("apiVersion")).rpartition("/")[2]

    @property
    def for_hooks(self) -> Request:
        return Request(
            operation=self.operation,
            subresource=self.subresource,
            user=self.user,
            groups=self.groups,
            dry_run=self.dry_run,
            version=self.version,
            options=self.options,
        )


@dataclass(slots=True)
class AdmissionResponse:
    """The answer to one admission review."""

    causes: list[Cause] = field(default_factory=list)
    ratcheted: list[str] = field(default_factory=list)
    """The names of the checks that their `ratchet=` skipped."""
    object: Object | None = None
    """From mutation, the edited object; None if nothing changed."""
    events: list[Event] = field(default_factory=list)
    """From mutation, what the guard met while refreshing the stash."""

    @property
    def denials(self) -> list[Cause]:
        return [cause for cause in self.causes if not cause.warning]

    @property
    def warnings(self) -> list[Cause]:
        return [cause for cause in self.causes if cause.warning]

    @property
    def allowed(self) -> bool:
        return not self.causes or not self.denials


PARTIAL_SUBRESOURCES = ("scale", "binding", "eviction")
"""Their reviews hold a Scale, a Binding or an Eviction in place of the object."""


def replicas(scale: Object | None) -> int:
    """The API server leaves out a zero."""
    return member(scale, "spec", "replicas") or 0


def make_whole(request: AdmissionRequest, stored: Object, version: VersionInfo) -> None:
    """Swap the part that the write holds for the object that it would give."""
    part, request.old = request.object, stored
    if request.subresource == "eviction":
        request.operation, request.object = "DELETE", stored
        request.options = member(part, "deleteOptions") or {}
        request.dry_run |= bool(request.options.get("dryRun"))
    elif request.subresource == "binding":
        request.operation, request.object = "UPDATE", _with_metadata_of(part, stored)
    elif version.replicas:
        request.object = put(stored, version.replicas, replicas(part))
    else:
        raise CrdhookError(f"the app's {version.name} has no scale subresource")


def _with_metadata_of(binding: Object, pod: Object) -> Object:
    """The API server copies a Binding's annotations to the Pod, and from 1.35 its labels too."""
    for name in ("annotations", "labels"):
        for key, value in (member(binding, "metadata", name) or {}).items():
            pod = put(pod, ("metadata", name, key), value)
    return pod


# One object as each version sees it, converted on demand.

_CONTAINERS = (dict, list)
_SHARED_LEVELS = 2
"""How deep an update is compared with the stored object for parts to share: `spec`, and then `spec.template`."""


class Views:
    """An object in any version of its kind. Each conversion and each model is made once, however many checks ask."""

    __slots__ = (
        "_built",
        "_converter",
        "_crd",
        "_defaulted",
        "_objects",
        "_subjects",
        "events",
        "may_have_stash",
        "object",
        "own",
        "version",
    )

    def __init__(self, crd: Crd, converter: Converter | None, obj: Object) -> None:
        """With no converter, the object has only the version that it is in."""
        self._crd, self._converter = crd, converter
        self.object = obj
        self.own = crd.version_of(obj)
        """The version that the object came in."""
        self.version = self.own.name
        self.may_have_stash = converter is not None and converter.stash.may_be_on(obj)
        self._objects = {self.version: obj}
        self._defaulted: dict[str, Object] = {}
        self._subjects: dict[tuple[str, Any], Any] = {}
        self._built: Built = {}
        self.events: dict[str, list[Event]] = {}
        """What happened on the way to each version that has been asked for."""

    @property
    def versions(self) -> Mapping[str, VersionInfo]:
        """Those that the object can be seen in."""
        return self._crd.versions if self._converter else {self.version: self.own}

    def of(self, obj: Object) -> "Views":
        """The views of another object of this kind."""
        return Views(self._crd, self._converter, obj)

    def earlier(self, old: Object) -> "Views":
        """The views of the stored object. What the update leaves alone is built into models only once."""
        views = self.of(_share_equal_parts(old, self.object, _SHARED_LEVELS))
        views._built = self._built
        return views

    def json(self, version: str) -> Object:
        """The object in `version`, without that version's defaults."""
        if version in self._objects:
            return self._objects[version]
        converter = self._converter
        if converter is None:
            raise ConversionError(
                f"cannot convert {describe(self.object)} from {self.version} to {version}: "
                f"this app does not convert {self._crd.name}, so only a cluster can. "
                "Write it in that version, or get it from the cluster"
            )
        events = self.events[version] = []
        # A stash that has no room is no error here: the guard refuses it, with the better message.
        converted = self._objects[version] = converter.convert(self.object, version, events)
        return converted

    def defaulted(self, version: VersionInfo) -> Object:
        """The object as a client of `version` would read it."""
        if not version.schema.has_defaults:
            return self._objects.get(version.name) or self.json(version.name)
        if version.name not in self._defaulted:
            self._defaulted[version.name] = version.schema.defaulted(self.json(version.name))
        return self._defaulted[version.name]

    def subject(self, version: VersionInfo) -> Any:
        """What a check is given: the defaulted object as the version's model, or as a dict if it has none."""
        key = version.name, version.model
        subject = self._subjects.get(key)
        if subject is None:
            subject = self._subjects[key] = instantiate(version, self.defaulted(version), self._built)
        return subject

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
        if type(value) not in _CONTAINERS or key == "metadata":  # which is large, and seldom in a model
            continue
        other = new.get(key)
        if value == other and encode(value) == encode(other):  # to Python, 1 equals true
            shared[key] = other
        elif levels > 1 and type(value) is type(other) is dict:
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
