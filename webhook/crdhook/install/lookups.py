"""What is known without a cluster of the kinds that an app looks up."""

from typing import NamedTuple

from crdhook.admission.lookups import LookupKind
from crdhook.app.kind import Kind
from crdhook.schema.names import default_plural


class ApiResource(NamedTuple):
    """What discovery says of a kind."""

    plural: str
    namespaced: bool


def known_resource(looked_up: LookupKind, kinds: list[Kind]) -> ApiResource | None:
    """None for someone else's CRD."""
    for kind in kinds:
        crd = kind.crd
        if (crd.group, crd.kind) == (looked_up.group, looked_up.kind):
            return ApiResource(crd.plural, crd.namespaced)
    if str(looked_up) == "v1/Endpoints":  # the one built-in kind whose plural breaks the rule
        return ApiResource("endpoints", namespaced=True)
    return None


def plural_of(looked_up: LookupKind, kinds: list[Kind]) -> str:
    """The name that RBAC knows the kind by. For someone else's CRD it is a guess, unless `looks_up` gives it."""
    if known := known_resource(looked_up, kinds):
        return known.plural
    for kind in kinds:  # any one entry may give it for all
        for entry in kind.admission.looks_up():
            if entry.plural and (entry.group, entry.kind) == (looked_up.group, looked_up.kind):
                return entry.plural
    return default_plural(looked_up.kind.lower())


def verbs_for(looked_up: LookupKind) -> tuple[str, ...]:
    """What the server must be allowed to do with it."""
    return ("get",) if looked_up.name else ("get", "list")
