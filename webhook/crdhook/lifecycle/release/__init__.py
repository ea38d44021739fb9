"""One apply for each release: the replicas take the CRDs to what the Deployment's newest pods have.

One rule sets the order: whatever the API server may send to a pod, or get back from it, both must know. So

    a version enters the CRD after the rollout, and leaves it before: old pods clear it while the new one is unready
    a field enters the CRD before the rollout, and leaves it after, once no object has a value in it

No step remembers anything. Each reads the cluster, and writes under a resourceVersion precondition, so any replica may
be killed at any point, and two that both believe they lead only waste work.

    replica    the thread in each pod. Start at `Releases._pass`
    readiness  what a new pod does, and waits for, before it takes calls
    steps      what the leader does to one CRD

`cluster.rollout` tells which pods there are, and what they know. This file has how far a release has come.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from crdhook.cluster.client import ApiClient
from crdhook.cluster.rollout import Holdup, Rollout, Versions, apps_collection, pod_selector, read_cards, read_rollout
from crdhook.install.names import CRDS, DETACHED, Service, is_detached
from crdhook.jsontree.values import Object, encode, fingerprint, member
from crdhook.lifecycle.report import Report

# The annotation in which the replicas say how far they have taken a CRD.

_KEY = "crdhook/release"


class Stamp(Struct, omit_defaults=True):
    release: str = ""
    """The digest of the CRD that the replicas were last working towards."""
    reached: str = ""
    """The fingerprint of the live spec when they got there, which shows a later edit."""
    kept: list[str] = []
    """Fields that the release lacks, and that stay because objects have values in them."""
    helm: list[str] = []
    """Helm releases that wrote objects in a version which this release ended, as `default/shop v1`."""

    def annotation(self) -> Object:
        return {_KEY: encode(self).decode()}

    def notices(self) -> list[str]:
        """What a person should know, though it holds nothing up."""
        notices = []
        if self.kept:
            notices.append(
                f"the app lacks {', '.join(self.kept)}, but objects have values there, so the CRD keeps the field. "
                "It goes once they are removed; to drop them all, apply `crdhook manifests --only crds`"
            )
        for entry in self.helm:
            name, version = entry.rsplit(" ", 1)
            notices.append(
                f"the Helm release {name} wrote objects as {version}, which is no longer served. If its last revision "
                f"still names {version}, its next upgrade fails: mend that revision with the plugin helm-mapkubeapis"
            )
        return notices


def read_stamp(crd: Object | None, release: str) -> Stamp:
    """The CRD's stamp if it is about this release, and else an empty one."""
    try:
        stamp = msgspec.json.decode(member(crd, "metadata", "annotations", _KEY) or "", type=Stamp)
    except msgspec.DecodeError:
        return Stamp(release)
    return stamp if stamp.release == release else Stamp(release)


def is_managed(crd: Object) -> bool:
    """Whether replicas have taken the CRD to a release, and nobody has changed it since."""
    text = member(crd, "metadata", "annotations", _KEY) or ""
    return spec_fingerprint(crd) in text


def spec_fingerprint(crd: Object) -> str:
    """Of all but the conversion stanza, whose caBundle changes by itself."""
    return fingerprint(crd["spec"] | {"conversion": None})


def has_reached(crd: Object | None, wished: Versions) -> bool:
    """Whether the CRD is as the release has it, and every object is stored in the storage version."""
    if crd is None or member(crd, "status", "storedVersions") != [wished.storage]:
        return False
    return read_stamp(crd, wished.digest).reached == spec_fingerprint(crd)


# How far a release has come, read from the cluster alone: for `crdhook wait` and `doctor`.


def release_status(client: ApiClient, service: Service) -> Report:
    """The check `pending` for each thing that is waited for, `blocked` where that takes a person, and `notice`."""
    report = Report(f"release of {service}")
    selector = pod_selector(client, service)
    # Read before the ReplicaSets, so that they are at least as new as what it says it has seen to.
    deployments = client.get(apps_collection(service, "deployments"), {"labelSelector": selector})["items"]
    rollout = read_rollout(client, service, selector, read_cards(client, service) or {})
    holdups = [*_reported(rollout), *_rollout_holdups(deployments, rollout)]
    cards = [pod.card for pod in rollout.pods if pod.card and pod not in rollout.others]
    kinds = cards[0].release.kinds if cards and cards[0].release.manages_crds else {}
    for name, wished in kinds.items():
        if wished is None:
            continue
        crd = client.find(f"{CRDS}/{name}")
        for notice in read_stamp(crd, wished.digest).notices():
            report.add("warning", "notice", name, notice)
        if is_detached(crd):
            fix = f"kubectl annotate crd {name} {DETACHED}-"
            holdups.append(Holdup(name, f"is detached, so the replicas leave it alone; run `{fix}`", blocked=True))
        elif not has_reached(crd, wished) and not holdups:
            holdups.append(Holdup(name, "waiting for the replicas to bring it to the release"))
    if cards and not holdups and not any(card.reached and card.template == rollout.template for card in cards):
        holdups.append(Holdup("webhook configurations", "waiting for the replicas to write them; see their logs"))
    for holdup in dict.fromkeys(holdups):
        if holdup.blocked:
            report.add("error", "blocked", holdup.subject, holdup.message)
        else:
            report.add("info", "pending", holdup.subject, holdup.message)
    if not report.ok:
        report.summary = "The release cannot go on by itself."
    else:
        report.summary = "The release is under way." if holdups else "The cluster has the release."
    return report


def _reported(rollout: Rollout) -> Iterator[Holdup]:
    """What the replicas say. A card that is about an earlier wish has yet to be rewritten."""
    for pod in rollout.pods:
        if pod.card and pod.card.template == rollout.template and not pod.terminating:
            yield from pod.card.holdups


def _rollout_holdups(deployments: list[Object], rollout: Rollout) -> Iterator[Holdup]:
    """What `kubectl rollout status` waits for, and also the terminating pods, which it does not."""
    if not deployments:
        yield Holdup("Deployment", "there is none; apply the release, or check the name, -n and --context", True)
    for deployment in deployments:
        subject, status = f"deployment/{deployment['metadata']['name']}", deployment.get("status", {})
        wanted, updated = deployment["spec"]["replicas"], status.get("updatedReplicas", 0)
        if status.get("observedGeneration") != deployment["metadata"]["generation"]:
            yield Holdup(subject, "waiting for its controller to see the change")
        elif not wanted:
            yield Holdup(subject, "is scaled to 0, so nothing serves; scale it up", blocked=True)
        elif updated < wanted:
            paused = ", and the rollout is paused" if member(deployment, "spec", "paused") else ""
            yield Holdup(subject, f"{updated} of {wanted} pods are of the release{paused}")
        elif status.get("availableReplicas", 0) < wanted:
            yield Holdup(subject, f"{status.get('availableReplicas', 0)} of {wanted} pods are available")
    for pod in rollout.pods:
        if pod in rollout.others:
            yield Holdup(f"pod/{pod.name}", "is of another release, and has yet to end")
        elif not pod.ready and not pod.terminating:
            yield Holdup(f"pod/{pod.name}", f"is not Ready: {pod.trouble}".removesuffix(": "))
