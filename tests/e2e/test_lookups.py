"""Look-ups, check modes and deprecated fields on a real API server, with replicas under the shipped RBAC."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import APPS
from support.kube import CRDS, warnings_of
from support.rig import Rig, logged
from support.world import crdhook

APP = APPS / "shelves.py"
NAME = "shelves.example.com"
MAPS = "/api/v1/namespaces/default/configmaps"
MODES = ["not_red=warn", "not_pink=deny", "not_grey=off", "storage-schema=deny", "convertible=warn"]


def foreign_crd(kind, plural, scope):
    schema = {"openAPIV3Schema": {"type": "object"}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {
        "group": "zoo.example.com",
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [version],
    }
    metadata = {"name": f"{plural}.zoo.example.com"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }


@pytest.fixture(scope="module")
def site(api_server, tmp_path_factory):
    api_server.reset()
    rig = Rig(api_server, tmp_path_factory.mktemp("shelves"))
    others = foreign_crd("Mouse", "mice", "Cluster"), foreign_crd("Goose", "geese", "Namespaced")
    rig.apply(*rig.server(APP), *rig.crds(APP), *others)
    rig.replica = rig.start(*(f"--check-mode={mode}" for mode in MODES), app=APP)
    rig.until(lambda: create(rig, {}).status == 201, "the replica to be trusted")
    api_server.settle(NAME, "mice.zoo.example.com", "geese.zoo.example.com")
    yield rig
    api_server.reset()
    rig.balancer.shutdown()
    rig.balancer.server_close()


def shelves(version, name=""):
    return f"/apis/example.com/{version}/namespaces/default/shelves/{name}".rstrip("/")


def shelf(spec, name="trial", version="v1", **metadata):
    return {
        "apiVersion": f"example.com/{version}",
        "kind": "Shelf",
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def create(site, spec, version="v1"):
    body = shelf(spec, version=version)
    return site.cluster.request("POST", shelves(version), body, query={"dryRun": "All"}, check=False)


def kubectl_create(site, spec, version="v1"):
    return site.cluster.kubectl("create", "--dry-run=server", "-f-", stdin=shelf(spec, version=version), check=False)


def ask(site, *call):
    """How many objects the call found and the last one, or why it failed."""
    [cause] = create(site, {"ask": json.dumps(call)}).body["details"]["causes"]
    return json.loads(cause["message"]) if cause["field"] == "spec.ask" else cause["message"]


def config_map(name, **metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata}}


def doctor(site):
    done = crdhook("doctor", f"--app={APP}", f"--kubeconfig={site.cluster.kubeconfig}", "-ojson")
    [report] = json.loads(done.stdout)["resources"]
    return {each["subject"]: each for each in report["findings"] if each["check"] == "look-ups"}


def test_a_manifest_may_hold_a_config_map_and_then_its_user(site):
    objects = []
    for name in (f"pair-{number}" for number in range(10)):
        assert create(site, {"config": name}).status == 422
        objects += [config_map(name), shelf({"config": name, "tier": "inherit"}, name)]
    site.apply(*objects)
    assert site.get(shelves("v2", "pair-9"))["spec"]["tier"] == "default"


def test_look_ups_do_not_queue_behind_the_writes_that_wait_for_them(site):
    def dispatched():
        level = re.escape(f'priority_level="{site.service.cluster_role}"')
        metrics = site.cluster.kubectl("get", "--raw=/metrics").stdout
        return sum(map(int, re.findall(rf"dispatched_requests_total{{.*{level}}} (\d+)", metrics)))

    before = dispatched()
    for _ in range(20):
        create(site, {"config": "absent"})
    assert dispatched() >= before + 20


def test_a_user_of_a_deleted_config_map_cannot_be_edited_but_can_be_migrated_and_deleted(site):
    site.apply(config_map("brief"), shelf({"config": "brief", "size": 1}, "orphan", finalizers=["example.com/hold"]))
    site.cluster.request("DELETE", f"{MAPS}/brief")
    path = shelves("v1", "orphan")
    for target, change in (path, {"colour": "blue"}), (f"{path}/scale", {"replicas": 2}):
        refusal = site.cluster.request("PATCH", target, {"spec": change}, check=False)
        assert "spec.config: names no ConfigMap" in refusal.body["message"]
    site.patch(path, {})
    site.cluster.request("DELETE", path)
    site.patch(path, {"metadata": {"finalizers": None}})
    assert site.get(path) is None


def test_kinds_of_every_sort(site):
    mouse = {"apiVersion": "zoo.example.com/v1", "kind": "Mouse", "metadata": {"name": "m"}}
    endpoints = {"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "e"}}
    site.apply(mouse, endpoints, shelf({}, "own", labels={"own": "yes"}))
    assert ask(site, "get", "zoo.example.com/v1", "Mouse", "m") == [1, "zoo.example.com/v1 Mouse m"]
    assert ask(site, "get", "zoo.example.com/v1", "Mouse", "absent", "ignored") == [0]
    assert ask(site, "get", "v1", "Endpoints", "e", "default") == [1, "v1 Endpoints e"]
    assert ask(site, "get", "v1", "ConfigMap", "a", "no-such-namespace") == [0]
    assert ask(site, "list", "v1", "Namespace", None, "kubernetes.io/metadata.name=default") == [
        1,
        "v1 Namespace default",
    ]
    assert "needs namespace=" in ask(site, "get", "v1", "ConfigMap", "a")


def test_its_own_kind_is_converted_for_more_checks_at_once_than_there_are_threads(site):
    site.apply(shelf({"size": 2}, "peer"))
    with ThreadPoolExecutor(40) as pool:
        answers = list(pool.map(lambda _: ask(site, "get", "example.com/v1", "Shelf", "peer", "default"), range(40)))
    assert answers == [[1, "example.com/v1 Shelf peer"]] * 40


def test_no_name_leads_to_another_url(site):
    site.apply(config_map("real"))
    for name in ("", ".", "..", "real/", "x/../real", "real?watch=1", "real#", "re%61l", "real\n", " real", "réal"):
        assert ask(site, "get", "v1", "ConfigMap", name, "default") == [0], name
    for namespace in ("..", "default/", "default/configmaps/real?", "x/../default"):
        assert ask(site, "get", "v1", "ConfigMap", "real", namespace) == [0], namespace
        assert ask(site, "list", "v1", "ConfigMap", namespace) == [0], namespace


def test_a_list_has_every_page(site):
    site.cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": "paged"}})
    path = "/api/v1/namespaces/paged/configmaps"
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: site.cluster.request("POST", path, config_map(f"m{n:03}")), range(501)))
        assert ask(site, "list", "v1", "ConfigMap", "paged") == [501, "v1 ConfigMap m500"]
    finally:
        site.cluster.request("DELETE", path)


def test_the_role_grants_reading_the_declared_kinds_and_no_more(site):
    objects = site.server(APP, crds={"create": False})
    [role] = [o for o in objects if (o["kind"], o["metadata"]["name"]) == ("ClusterRole", site.service.cluster_role)]
    listed = [(*rule["apiGroups"], *rule["resources"], *rule["verbs"]) for rule in role["rules"]]
    assert [rule for rule in listed if "list" in rule] == [
        ("", "configmaps", "get", "list"),
        ("", "endpoints", "get", "list"),
        ("", "namespaces", "get", "list"),
        ("example.com", "shelves", "get", "list"),
        ("zoo.example.com", "gooses", "get", "list"),
        ("zoo.example.com", "mice", "get", "list"),
    ]


def test_a_missing_permission_or_kind_denies_and_doctor_gives_the_fix(site):
    goose = "zoo.example.com/v1/Goose"
    assert "missing permission: geese" in ask(site, "get", "zoo.example.com/v1", "Goose", "g", "default")
    assert [(entry["check"], entry["kind"]) for entry in logged(site.replica, "a look-up failed")][-1] == (
        "answer",
        goose,
    )
    findings = doctor(site)
    assert [subject for subject, finding in findings.items() if finding["level"] != "ok"] == [goose]
    assert len(findings) == 7
    assert f"{site.service.namespace}/crdhook may not get or list geese" in findings[goose]["message"]
    assert f"looks_up=['{goose}=geese']" in findings[goose]["fix"]

    assert ask(site, "get", "zoo.example.com/v1", "Mouse", "absent") == [0]
    site.cluster.request("DELETE", f"{CRDS}/mice.zoo.example.com")
    try:
        site.until(lambda: "serves no Mouse" in ask(site, "get", "zoo.example.com/v1", "Mouse", "absent"), "a refusal")
        site.until(lambda: doctor(site)["zoo.example.com/v1/Mouse"]["level"] == "error", "doctor to see it")
    finally:
        site.until(lambda: not site.get(f"{CRDS}/mice.zoo.example.com"), "the CRD to go")
        site.apply(foreign_crd("Mouse", "mice", "Cluster"))
        site.cluster.settle("mice.zoo.example.com")


def test_doctor_asks_about_the_account_that_the_pods_use(site):
    service = f"{site.service.collection('services')}/crdhook"
    deployment = f"/apis/apps/v1/namespaces/{site.service.namespace}/deployments/crdhook"
    site.patch(service, {"spec": {"selector": {"app.kubernetes.io/name": "crdhook"}}})
    site.patch(deployment, {"spec": {"template": {"spec": {"serviceAccountName": "other"}}}})
    try:
        assert "/other may not get or list configmaps" in doctor(site)["v1/ConfigMap"]["message"]
    finally:
        site.patch(service, {"spec": {"selector": None}})


def test_check_modes(site):
    red = kubectl_create(site, {"colour": "red"})
    assert (red.returncode, warnings_of(red)) == (0, ["spec.colour: must not be red"])
    assert site.replica.metric("crdhook_warnings_total", resource=NAME, check="not_red") == 1
    assert "not_red" in [entry["checks"] for entry in logged(site.replica, "warned")]
    for version in ("v1", "v2"):
        assert f"is pink in {version}" in create(site, {"colour": "pink"}, version).body["message"]
    grey = kubectl_create(site, {"colour": "grey"})
    assert (grey.returncode, warnings_of(grey)) == (0, [])


def test_modes_of_built_in_checks(site):
    assert "not 99 (it is stored as spec.boards of v2)" in create(site, {"size": 99}).body["message"]
    site.apply(shelf({"size": 1}, "scaled"))
    assert (
        site.cluster.request("PATCH", shelves("v1", "scaled/scale"), {"spec": {"replicas": 99}}, check=False).status
        == 422
    )
    [warning] = warnings_of(site.cluster.kubectl("apply", "-f-", stdin=shelf({"depth": "deep"}, "odd")))
    assert warning.startswith("spec.depth: cannot be converted to v2")
    assert site.get(shelves("v1", "odd"))["spec"]["depth"] == "deep"


@pytest.mark.parametrize("how", ["--server-side=false", "--server-side=true"])
def test_a_deprecated_field(site, how):
    def apply(spec, version="v1"):
        return warnings_of(site.cluster.kubectl("apply", how, "-f-", stdin=shelf(spec, f"wood-{how[-4:]}", version)))

    assert apply({}) == []
    assert apply({"wood": "pine"}) == ["spec.wood: is deprecated: use spec.colour"]
    assert apply({"wood": "pine", "colour": "blue"}) == []
    assert apply({"wood": "teak"}, "v2") == []


def test_writes_are_counted_once_by_the_caller_s_version(site):
    def counts():
        return [site.replica.metric("crdhook_writes_total", resource=NAME, version=name) for name in ("v1", "v2")]

    v1, v2 = counts()
    for version in ("v1", "v2", "v2"):
        create(site, {}, version)
    assert counts() == [v1 + 1, v2 + 2]
