"""One question about other objects, and what answers it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from crdhook.admission.lookup.kinds import LookupKind
from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object, member
from crdhook.schema.selector import parse_selector, selects


class LookupFailed(CrdhookError):
    """A look-up got no answer. It fails the check or mutator that made it, even one that catches this."""

    def __init__(self, what: object, kind: str, reason: object) -> None:
        super().__init__(f"could not look up {what}: {reason}")
        self.kind = kind
        """Such as `v1/ConfigMap`. Unlike the message, it holds nothing of an object, and so may be logged."""


@dataclass(frozen=True)
class Query:
    """The objects of a kind that fit all of the rest. What is empty asks for any."""

    kind: LookupKind
    namespace: str = ""
    name: str = ""
    selector: str = ""

    def matches(self, obj: Object) -> bool:
        """Whether an object of this kind belongs in the answer."""
        namespace, name = place_of(obj)
        if self.namespace not in ("", namespace) or self.name not in ("", name):
            return False
        return selects(self._label_selector, member(obj, "metadata", "labels") or {})

    @cached_property
    def _label_selector(self) -> Object:
        return parse_selector(self.selector)

    def __str__(self) -> str:
        """`ConfigMap policy/approved`, or `ConfigMap objects in policy`."""
        if self.name:
            return f"{self.kind.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"
        if self.namespace:
            return f"{self.kind.kind} objects in {self.namespace}"
        return f"{self.kind.kind} objects"


def place_of(obj: Object) -> tuple[str, str]:
    """The namespace and the name, which tell the objects of one kind apart."""
    return member(obj, "metadata", "namespace") or "", member(obj, "metadata", "name") or ""


class LookupReader(Protocol):
    """Where looked-up objects come from. Both methods may block until `deadline`, and fail with a CrdhookError."""

    def is_namespaced(self, kind: LookupKind, deadline: float | None) -> bool | None:
        """None if it cannot be known, as offline for someone else's CRD."""

    def read(self, query: Query, deadline: float | None) -> list[Object]:
        """Whole objects, each with its apiVersion and kind."""
