"""How far a release has come, read from the cluster alone: for `crdhook wait` and `doctor`."""

from collections.abc import Iterator

from crdhook.cluster.client import ApiClient
from crdhook.cluster.rollout import Holdup, Rollout, apps_collection, pod_selector, read_cards, read_rollout
from crdhook.install.names import CRDS, DETACHED, Service, is_detached
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.release.stamp import has_reached, read_stamp
from crdhook.lifecycle.report import Report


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
