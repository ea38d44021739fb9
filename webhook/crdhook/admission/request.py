"""What goes into admission and what comes out."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from crdhook.admission.lookups import Snapshot
from crdhook.conversion.events import Event
from crdhook.jsontree.values import Object
from crdhook.schema.crd import VersionInfo


@dataclass(frozen=True)
class Problem:
    """A fault in an object. `path` is in the check's own version, such as `spec.env[2].name`, or empty."""

    path: str
    message: str
    _: KW_ONLY
    warning: bool = False
    """Tell the user, but let the write through."""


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
    running: str = ""
    """The check or mutator at work, to name when time runs out."""
    snapshot: Snapshot | None = None
    """What look-ups read. None for a kind that has none, and where there is no cluster."""
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def version(self) -> str:
        """The version that the client used."""
        return self.caller or str(self.object.get("apiVersion")).rpartition("/")[2]

    @property
    def request(self) -> Request:
        return Request(
            operation=self.operation,
            subresource=self.subresource,
            user=self.user,
            groups=self.groups,
            dry_run=self.dry_run,
            version=self.version,
            options=self.options,
        )


class HookCall(NamedTuple):
    """What the running check or mutator was given, for the helpers that it calls."""

    version: VersionInfo
    subject: Any
    old: Any


CURRENT_CALL: ContextVar[HookCall] = ContextVar("crdhook_call")


@dataclass(frozen=True)
class Cause:
    """One denial or warning as the client will see it: `field` is in the version that the client used."""

    field: str
    message: str
    source: str
    """The name of the check or mutator, or of a built-in rule."""
    error: BaseException | None = None
    _: KW_ONLY
    unjudged: bool = False
    """The fault is the server's, such as a check that raised. The object may well be valid."""

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


@dataclass(slots=True)
class AdmissionResponse:
    """The answer to one admission review."""

    denials: list[Cause] = field(default_factory=list)
    warnings: list[Cause] = field(default_factory=list)
    ratcheted: list[str] = field(default_factory=list)
    """The names of the checks that their `ratchet=` skipped."""
    object: Object | None = None
    """From mutation, the edited object; None if nothing changed."""
    events: list[Event] = field(default_factory=list)
    """From mutation, what the guard met while refreshing the stash."""

    @property
    def allowed(self) -> bool:
        return not self.denials
