"""The forms that the names in a CRD must have."""

import re
from collections.abc import Iterable

from crdhook.errors import DefinitionError

LABEL = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
GROUP = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+")
MAX_WARNING = 256

_BUILT_IN_DOMAINS = """admissionregistration apiextensions apiregistration authentication authorization certificates
    coordination discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization resource
    scheduling storage storagemigration"""
BUILT_IN_GROUPS = {
    "",
    "apps",
    "autoscaling",
    "batch",
    "policy",
    *(f"{each}.k8s.io" for each in _BUILT_IN_DOMAINS.split()),
}
"""Those of kube-apiserver itself. Other groups below k8s.io, such as the Gateway API's, are CRDs."""


def refuse_built_in_group(group: str, kind: str, version: str) -> None:
    """Raises `DefinitionError` for a group in which a CRD would be hidden by Kubernetes' own kinds."""
    if group in BUILT_IN_GROUPS or group == "core":
        api_version = version if group in ("", "core") else f"{group}/{version}"
        raise DefinitionError(
            f"{kind}: the group {group!r} is built into Kubernetes, so it can have no CRD; "
            f'for checks and mutators, use Builtin("{api_version}", "{kind}")'
        )


def dns_labels(kind: str, option: str, names: Iterable[str]) -> list[str]:
    """The names as a list. Raises `DefinitionError` for one that cannot be a plural, a short name or a version."""
    if isinstance(names, str):
        raise DefinitionError(f"{kind}: {option} is a list; write [{names!r}]")
    for name in names:
        if not (isinstance(name, str) and LABEL.fullmatch(name)):
            raise DefinitionError(
                f"{kind}: {name!r} in {option} must be up to 63 lower-case letters, digits and dashes, a letter first"
            )
    return list(names)


def default_plural(singular: str) -> str:
    """By the regular rules of English: `policy` gives `policies`."""
    if re.search(r"[^aeiou]y$", singular):
        return f"{singular[:-1]}ies"
    if singular.endswith(("s", "x", "z", "ch", "sh")):
        return f"{singular}es"
    return f"{singular}s"


def is_warning(text: str) -> bool:
    """Whether the text can be a version's deprecation warning."""
    return 0 < len(text.encode()) <= MAX_WARNING and text.isprintable()
