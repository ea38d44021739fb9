"""What the API server refuses to have changed in an existing Pod, Job or other workload.

It follows ValidatePodUpdate, ValidateJobSpecUpdate and their like in Kubernetes' source.
"""

from collections.abc import Iterator
from typing import Any

from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, get, parse, under
from crdhook.jsontree.values import Object, member, same

_JOB = ("template", "selector", "completionMode", "podFailurePolicy", "backoffLimitPerIndex", "successPolicy")
_FIXED_IN_SPEC = {
    ("apps/v1", "DaemonSet"): ("selector",),
    ("apps/v1", "Deployment"): ("selector",),
    ("apps/v1", "ReplicaSet"): ("selector",),
    ("apps/v1", "StatefulSet"): ("selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"),
    ("batch/v1", "Job"): (*_JOB, "managedBy"),
}
_OPEN_WHILE_SUSPENDED = [
    parse(f"spec.template.{text}")
    for text in (
        "metadata.labels",
        "metadata.annotations",
        "spec.affinity.nodeAffinity",
        "spec.nodeSelector",
        "spec.schedulingGates",
        "spec.tolerations",
    )
]
_NODE_AFFINITY = parse("spec.affinity.nodeAffinity")
_NODE_TERMS = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


def refused_changes(new: Object, stored: Object) -> Iterator[tuple[Path, str]]:
    """Each path at which the API server would refuse to update `stored` to `new`, with the reason."""
    identity = stored["apiVersion"], stored["kind"]
    for path in differing_paths(get(new, ("spec",)), get(stored, ("spec",)), ("spec",)):
        if len(path) < 2:
            continue
        if identity == ("v1", "Pod") and not _pod_takes(path, new.get("spec"), stored.get("spec")):
            yield path, "a Pod's spec is fixed once it exists"
        elif path[1] in _FIXED_IN_SPEC.get(identity, ()) and not _suspended_job_takes(path, stored):
            yield path, f"a {stored['kind']}'s {path[1]} is fixed once it exists"


def _suspended_job_takes(path: Path, job: Object) -> bool:
    has_never_run = member(job, "spec", "suspend") and not member(job, "status", "startTime")
    return bool(has_never_run) and any(under(path, field) for field in _OPEN_WHILE_SUSPENDED)


def _pod_takes(path: Path, spec: Any, stored: Any) -> bool:
    """Whether the API server allows the difference at `path` between these two specs."""
    field = str(path[1])
    new, old = member(spec, field), member(stored, field)
    is_gated = bool(member(stored, "schedulingGates"))
    if field in ("containers", "initContainers"):
        return path[3:] == ("image",)
    if field == "activeDeadlineSeconds":
        return type(new) is int and (old is None or new <= old)
    if field == "tolerations":
        return _has_all(_without_seconds(new), _without_seconds(old))
    if field == "schedulingGates":
        return _has_all(old, new)
    if field == "nodeSelector":
        return is_gated and type(new) is dict and new.items() >= (old or {}).items()
    if under(path, _NODE_AFFINITY):
        return is_gated and _narrows(member(spec, *_NODE_TERMS), member(stored, *_NODE_TERMS))
    return False


def _has_all(items: Any, others: Any) -> bool:
    return all(other in (items or ()) for other in others or ())


def _without_seconds(tolerations: Any) -> list[Object]:
    return [toleration | {"tolerationSeconds": None} for toleration in tolerations or ()]


def _narrows(terms: Any, stored: Any) -> bool:
    """Whether each stored term is still there, with requirements only appended."""
    if not stored:
        return True
    if len(terms or ()) != len(stored):
        return False
    for term, old in zip(terms, stored, strict=True):
        for field, requirements in old.items():
            if not same(term.get(field, [])[: len(requirements)], requirements):
                return False
    return True
