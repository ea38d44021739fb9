"""The kinds that a check or mutator declares with `looks_up=`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from crdhook.errors import DefinitionError
from crdhook.schema.names import LABEL

NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_ENTRY = re.compile(
    r"(?:(?P<group>[a-z0-9][-a-z0-9.]*)/)?"
    rf"(?P<version>{LABEL.pattern})/"
    r"(?P<kind>[A-Z][-A-Za-z0-9]*)"
    rf"(?:=(?P<plural>{LABEL.pattern}))?"
    rf"(?: +namespace=(?P<namespace>{NAMESPACE.pattern}))?"
    r"(?: +name=(?P<name>[^\s/%*]+))?"
)


@dataclass(frozen=True)
class LookupKind:
    """One entry of `looks_up=`. Entries that name the same kind are equal."""

    group: str
    """Empty for the core group."""
    version: str
    kind: str
    plural: str = field(default="", compare=False)
    """Empty unless the entry gives it."""
    namespace: str = field(default="", compare=False)
    """The only one that may be read. Empty for any."""
    name: str = field(default="", compare=False)
    """Likewise."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".removeprefix("/")

    @property
    def entry(self) -> str:
        """As it is declared, without the plural: `v1/ConfigMap namespace=policy`."""
        limits = {"namespace": self.namespace, "name": self.name}
        return " ".join([str(self), *(f"{key}={limit}" for key, limit in limits.items() if limit)])

    def allows(self, namespace: str, name: str) -> bool:
        """Whether a read is within the entry's limits. What is empty in a read asks for all."""
        return self.namespace in ("", namespace) and self.name in ("", name)

    def __str__(self) -> str:
        return f"{self.api_version}/{self.kind}"


def parse_kinds(entries: Iterable[str], label: str) -> tuple[LookupKind, ...]:
    """Read `["v1/ConfigMap", "example.com/v1/Mouse=mice"]`. `label` names the check in a `DefinitionError`."""
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise DefinitionError(f"{label}: looks_up is a list; write [{entries!r}]")
    kinds = []
    for entry in entries:
        match = _ENTRY.fullmatch(entry) if isinstance(entry, str) else None
        if match is None or (match["group"] is None and match["version"] != "v1"):
            raise DefinitionError(
                f"{label}: {entry!r} in looks_up is not an apiVersion and a kind, "
                "such as 'v1/ConfigMap', 'apps/v1/Deployment' or 'v1/Secret namespace=policy name=keys'"
            )
        kinds.append(LookupKind(**match.groupdict("")))
    return tuple(kinds)
