"""Which pods an install has, what each of them knows, and which release the Deployment asks for.

Each replica puts a `Card` in the ConfigMap NAME-release before it becomes Ready. The wished release is the one on the
cards of the Deployment's newest template, so an old pod that restarts meanwhile changes nothing.
"""

import math
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crdhook.app import Kind
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.install.names import NAME_KEY, Service
from crdhook.jsontree.values import Object, encode, fingerprint, member

_REVISION = "deployment.kubernetes.io/revision"
_DEAD_NODE_SECONDS = 30  # after its grace period, a pod that is still listed has lost its node


class Versions(Struct, frozen=True):
    """One CRD, as a release has it."""

    names: list[str]
    storage: str
    digest: str = ""
    """Of the whole CRD."""


class Release(Struct, frozen=True):
    kinds: dict[str, Versions | None]
    """By names such as `lamps.example.com` or `pods`. None where the app does not convert the kind."""
    manages_crds: bool


class Holdup(Struct, frozen=True):
    """Something that stands between the cluster and the wished release."""

    subject: str
    message: str
    blocked: bool = False
    """Whether it takes a person to go on."""


class Card(Struct, frozen=True):
    """What a replica says of itself. Other releases of crdhook read it, so fields may only be added."""

    release: Release
    started: float = 0
    template: str = ""
    """The one that was wished for when the replica found the following."""
    holdups: list[Holdup] = []
    reached: bool = False
    """Whether the CRDs and the webhook configurations are all as the release has them."""


@dataclass(frozen=True)
class Pod:
    uid: str
    name: str
    template: str
    """The uid of its ReplicaSet."""
    card: Card | None
    """None while it starts."""
    legacy: bool = False
    """Whether it is of crdhook 0.2.0 or earlier, and so never writes a card."""
    ready: bool = False
    terminating: bool = False
    trouble: str = ""
    """Why Kubernetes cannot run it, such as "ImagePullBackOff"."""


@dataclass(frozen=True)
class Rollout:
    """An install at one moment, as the pod `own` sees it."""

    pods: list[Pod]
    """All that may still get a call, terminating ones included."""
    template: str
    """The uid of the ReplicaSet that the Deployment asks for."""
    templates: dict[str, Card | None]
    """Every ReplicaSet, with what `Member.remember` was told of it."""
    deployment: Object | None = None
    """An owner reference to it."""
    own: str = ""

    @cached_property
    def wish(self) -> Release | None:
        """None until a pod of the newest template has started."""
        cards = [pod.card for pod in self.pods if pod.card and pod.template == self.template]
        # A tag that has moved gives one template two releases.
        newest = max(cards, key=lambda card: card.started, default=self.templates.get(self.template))
        return newest.release if newest else None

    @property
    def others(self) -> list[Pod]:
        """The pods of other releases than the wished one."""
        return [
            pod for pod in self.pods if pod.template != self.template or (pod.card and pod.card.release != self.wish)
        ]

    @property
    def is_wished(self) -> bool:
        """Whether this replica is of the release that the Deployment asks for."""
        return self.own in {pod.uid for pod in self.pods} - {pod.uid for pod in self.others}

    @property
    def is_complete(self) -> bool:
        """Whether, besides, no call can reach a pod of another release."""
        return self.is_wished and not self.others

    @property
    def has_legacy_pods(self) -> bool:
        return any(pod.legacy for pod in self.pods)

    @property
    def kinds(self) -> set[str]:
        """The kinds that any pod has."""
        return {name for pod in self.pods if pod.card for name in pod.card.release.kinds}


def cards_name(service: Service) -> str:
    """The name of the ConfigMap that holds the cards."""
    return f"{service.name}-release"


def apps_collection(service: Service, plural: str) -> str:
    return f"/apis/apps/v1/namespaces/{service.namespace}/{plural}"


def pod_selector(client: ApiClient, service: Service) -> str:
    """The labels of the Service's pods, and of their ReplicaSets. kustomize may have changed them."""
    live = client.find(service.path)
    labels = member(live, "spec", "selector") or {NAME_KEY: service.name}
    return ",".join(f"{key}={value}" for key, value in labels.items())


def read_cards(client: ApiClient, service: Service) -> dict[str, str] | None:
    """Each card's text, by the uid of its pod or template. None if there is no ConfigMap."""
    live = client.find(f"{service.collection('configmaps')}/{cards_name(service)}")
    return live and live.get("data", {})


def read_rollout(client: ApiClient, service: Service, selector: str, cards: dict[str, str], own: str = "") -> Rollout:
    """Read `cards` first: then each of them whose pod is missing here is of a pod that has gone."""
    query = {"labelSelector": selector}
    pods = [
        _pod(pod, _card(cards, pod))
        for pod in client.get(service.collection("pods"), query)["items"]
        if _may_get_calls(pod)
    ]
    sets = client.get(apps_collection(service, "replicasets"), query)["items"]
    templates = {each["metadata"]["uid"]: _card(cards, each) for each in sets}
    if not sets:  # the pods are not a Deployment's, so the one that started last has the wish
        last = max(pods, key=lambda pod: pod.card.started if pod.card else 0, default=None)
        return Rollout(pods, last.template if last else "", templates, own=own)
    newest = max(sets, key=lambda each: int(member(each, "metadata", "annotations", _REVISION) or 0))
    return Rollout(pods, newest["metadata"]["uid"], templates, _controller(newest), own)


def _card(cards: dict[str, str], obj: Object) -> Card | None:
    try:
        return msgspec.json.decode(cards.get(obj["metadata"]["uid"], ""), type=Card)
    except msgspec.DecodeError:  # absent, or edited: its pod writes it again
        return None


def _controller(obj: Object) -> Object | None:
    for reference in obj["metadata"].get("ownerReferences", ()):
        if reference.get("controller"):
            return {key: reference[key] for key in ("apiVersion", "kind", "name", "uid")}
    return None


def _may_get_calls(pod: Object) -> bool:
    """The API server keeps its connections to a terminating pod. `deletionTimestamp` is the end of the grace period."""
    if member(pod, "status", "phase") in ("Succeeded", "Failed"):
        return False
    deadline = pod["metadata"].get("deletionTimestamp")
    return not deadline or time.time() < datetime.fromisoformat(deadline).timestamp() + _DEAD_NODE_SECONDS


def _pod(pod: Object, card: Card | None) -> Pod:
    metadata = pod["metadata"]
    conditions = {each["type"]: each for each in member(pod, "status", "conditions") or ()}
    waiting = [member(each, "state", "waiting", "reason") for each in member(pod, "status", "containerStatuses") or ()]
    variables = [each["name"] for container in pod["spec"]["containers"] for each in container.get("env", ())]
    return Pod(
        uid=metadata["uid"],
        name=metadata["name"],
        template=member(_controller(pod), "uid") or "",
        card=card,
        legacy="POD_UID" not in variables,
        ready=member(conditions, "Ready", "status") == "True",
        terminating="deletionTimestamp" in metadata,
        trouble=member(conditions, "PodScheduled", "message") or ", ".join(filter(None, waiting)),
    )


class Member:
    """This replica among the others. Threads may share it. Without POD_UID it takes itself to be alone."""

    def __init__(self, client: ApiClient, service: Service, kinds: list[Kind], *, manages_crds: bool) -> None:
        self.service = service
        self.uid = os.environ.get("POD_UID", "")
        self.release = Release({kind.crd.name: _versions(kind) for kind in kinds}, manages_crds)
        self._client = client
        self._card = Card(self.release, time.time())
        self._lock = threading.Lock()

    @cached_property
    def selector(self) -> str:
        return pod_selector(self._client, self.service)

    def look(self) -> Rollout:
        """Read the rollout. Puts this replica's card in place, and takes away those of pods that have gone."""
        if not self.uid:
            return Rollout([Pod("", "", "", self._card, ready=True)], "", {})
        with self._lock:
            stored = read_cards(self._client, self.service)
            cards = (stored or {}) | {self.uid: encode(self._card).decode()}
            rollout = read_rollout(self._client, self.service, self.selector, cards, self.uid)
            if stored is None:
                self.create("v1", "ConfigMap", cards_name(self.service), self.service.collection("configmaps"), rollout)
            present = {pod.uid for pod in rollout.pods} | rollout.templates.keys()
            wanted = {uid: text for uid, text in cards.items() if uid in present}
            self._write({uid: wanted.get(uid) for uid in cards if wanted.get(uid) != member(stored, uid)})
            return rollout

    def report(self, holdups: Sequence[Holdup], rollout: Rollout, *, reached: bool = False) -> None:
        """Put on the card how far this rollout has come, for `crdhook wait` and `doctor`."""
        card = replace(self._card, template=rollout.template, holdups=list(holdups), reached=reached)
        if card != self._card:
            self._card = card
            self.look()

    def remember(self, template: str, release: Release) -> None:
        """Write a card on behalf of a template whose pods write none, so that a rollback to it has a wish."""
        self._write({template: encode(Card(release)).decode()})

    def create(self, api_version: str, kind: str, name: str, collection: str, rollout: Rollout) -> Object:
        """Make an empty object that goes with the Deployment. By an apply, which RBAC can limit to a name."""
        obj = self.service.object(api_version, kind, name)
        obj["metadata"]["labels"] = {NAME_KEY: self.service.name}
        if rollout.deployment:
            obj["metadata"]["ownerReferences"] = [rollout.deployment]
        return self._client.patch(f"{collection}/{name}", obj, "apply")

    def _write(self, cards: dict[str, str | None]) -> None:
        if cards:
            self._client.patch(f"{self.service.collection('configmaps')}/{cards_name(self.service)}", {"data": cards})


def _versions(kind: Kind) -> Versions | None:
    if not kind.converter:
        return None
    crd = kind.crd
    return Versions(list(crd.versions), crd.storage, fingerprint(crd.manifest))


# Whether a Service has pods to answer its calls.

State = Literal["absent", "external", "unready", "ready"]
"""Of a Service. "external" is an ExternalName, which has no pods."""


def slice_selector(service: Service) -> str:
    """The label selector of the Service's EndpointSlices."""
    return f"kubernetes.io/service-name={service.name}"


def service_state(client: ApiClient, service: Service) -> State:
    """Whether a call to the Service would be answered."""
    live = client.find(service.path)
    if live is None:
        return "absent"
    if member(live, "spec", "type") == "ExternalName":
        return "external"
    for each in client.get(service.endpoint_slices, {"labelSelector": slice_selector(service)})["items"]:
        for endpoint in each.get("endpoints") or ():
            if member(endpoint, "conditions", "ready") is not False:  # unset means ready
                return "ready"
    return "unready"


# When it is safe to point something new at the Service.

_ROUTING_SECONDS = 2  # for kube-proxy, which writes its rules at most once a second, to route to a new endpoint


class Routing:
    def __init__(self, client: ApiClient, service: Service) -> None:
        self._client = client
        self._service = service
        self._routed_at = math.inf
        self.state: State = "absent"

    def until_routed(self) -> float:
        """The seconds until calls to the Service reach a pod: infinity while there is no end in sight.

        An ExternalName needs no kube-proxy, so it is routed at once.
        """
        self.state = service_state(self._client, self._service)
        if self.state in ("absent", "unready"):
            self._routed_at = math.inf
        elif self._routed_at == math.inf:
            self._routed_at = time.monotonic()
            if self.state == "ready":
                self._routed_at += _ROUTING_SECONDS
        return self._routed_at - time.monotonic()


# Recognise an install whose objects kustomize has renamed, while its flags and RBAC rules kept the old names.

_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def why_misnamed(client: ApiClient, service: Service) -> str | None:
    """The manifests give the ServiceAccount the Service's name, so the account shows what that has become."""
    try:
        user = client.create(_WHO_AM_I, {})["status"]["userInfo"]["username"]
        account = user.removeprefix(f"system:serviceaccount:{service.namespace}:")
        is_renamed = account not in (user, service.name) and service.name in account
        if not is_renamed or service_state(client, service) != "absent":
            return None
    except ApiError:
        return None
    return (
        f"the Service {service} does not exist, and this pod runs as {account}: kustomize's namePrefix or nameSuffix "
        "has renamed the install's objects, but not its flags, RBAC rules or CRDs. Keep the install out of that "
        f"kustomization, name it with `crdhook manifests --name {account}`, and delete the renamed webhook "
        "configurations, which refuse every write"
    )
