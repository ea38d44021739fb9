"""The kinds that a check or mutator declares with `looks_up=`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from crdhook.errors import DefinitionError
from crdhook.schema.names import LABEL

_ENTRY = re.compile(
    r"(?:(?P<group>[a-z0-9][-a-z0-9.]*)/)?"
    rf"(?P<version>{LABEL.pattern})/"
    r"(?P<kind>[A-Z][-A-Za-z0-9]*)"
    rf"(?:=(?P<plural>{LABEL.pattern}))?"
)


@dataclass(frozen=True)
class LookupKind:
    """One entry of `looks_up=`."""

    group: str
    """Empty for the core group."""
    version: str
    kind: str
    plural: str = field(default="", compare=False)
    """Empty unless the entry gives it."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".removeprefix("/")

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
                "such as 'v1/ConfigMap' or 'apps/v1/Deployment'"
            )
        kinds.append(LookupKind(match["group"] or "", match["version"], match["kind"], match["plural"] or ""))
    return tuple(kinds)
