"""`crdhook migrate` on a real API server."""

import pytest

from crdhook import CrdhookError
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.report import Report
from support import wait_for
from support.kube import CRDS
from support.world import CRD, GROUP, NAME, crdhook, etcd, findings, stored

NAMES = [f"job-{number}" for number in range(6)]
BOTH = ["v1alpha1", "v1beta1"]


@pytest.fixture
def due(world):
    """Six objects stored as v1alpha1, after the switch to v1beta1."""
    for name in NAMES:
        world.apply("v1alpha1", name, {"workerCount": 1})
    world.release(storage="v1beta1")
    return world


def migrate(world, after_first_object=lambda: None, client=None, page_size=2):
    api, report = (client or ApiClient(str(world.cluster.kubeconfig))).paced(page_size=page_size), Report(NAME)
    progress = lambda done, _: done == 1 and after_first_object()  # noqa: E731
    Migration(api, api.crd(NAME), progress, dry_run=False, settle=0).run(report)
    return report


def test_a_dry_run_then_the_real_one_then_a_repeat(due):
    due.request("PATCH", due.path("v1beta1", "job-0"), {"metadata": {"finalizers": ["example.com/hold"]}})
    due.request("DELETE", due.path("v1beta1", "job-0"))
    before, objects = due.revision(), [due.get(name) for name in NAMES]
    assert "6 objects would be stored as v1beta1" in due.report("migrate", "Job", "--dry-run")["summary"]
    assert due.revision() == before

    result = crdhook("migrate", NAME, "--settle=0", "--app=absent", f"--kubeconfig={due.cluster.kubeconfig}")
    assert (result.exit_code, result.stderr.splitlines()[1:]) == (0, ["6 of 6 objects"])
    assert "6 objects stored as v1beta1, 5 rewritten now. storedVersions is [v1beta1]." in result.stdout
    assert stored(due.cluster) == dict.fromkeys(NAMES, "v1beta1")
    for obj in objects:
        now = due.get(obj["metadata"]["name"])
        assert now == obj | {"metadata": obj["metadata"] | {"resourceVersion": now["metadata"]["resourceVersion"]}}

    before = due.revision()
    assert due.report("migrate", "Job")["counts"]["rewritten"] == 0
    assert due.revision() == before


def test_a_failed_object_is_named_and_blocks_the_trim(due):
    due.freeze("job-2")
    for flags in (["--dry-run"], []):
        assert findings(due.report("migrate", "Job", *flags, code=1)) == [("failed", "default/job-2")]
    assert stored(due.cluster) == dict.fromkeys(NAMES, "v1beta1") | {"job-2": "v1alpha1"}
    assert due.stored_versions() == BOTH
    due.thaw()
    assert due.report("migrate", "Job")["counts"]["rewritten"] == 1
    assert due.stored_versions() == ["v1beta1"]


def test_an_object_deleted_after_it_was_listed_stays_deleted(due):
    report = migrate(due, lambda: due.request("DELETE", due.path("v1beta1", "job-5")))
    assert (report.ok, report.counts["deleted"]) == (True, 1)
    assert stored(due.cluster) == dict.fromkeys(NAMES[:5], "v1beta1")


@pytest.mark.long
@pytest.mark.parametrize("switches", [["v1alpha1"], ["v1alpha1", "v1beta1"]], ids=["back", "back and forth"])
def test_a_change_of_storage_version_blocks_the_trim(due, switches):
    with pytest.raises(CrdhookError, match="changed during the migration"):
        migrate(due, lambda: [due.release(storage=version) for version in switches], page_size=10)
    assert due.stored_versions() == BOTH


class Watched(ApiClient):
    """Keeps the codes of refusals, and has the API server's first answers to patches replaced by `faults`."""

    def __init__(self, world, faults=()):
        super().__init__(str(world.cluster.kubeconfig))
        self.refusals, self.faults = [], list(faults)

    def request(self, method, path, *arguments, **more):
        try:
            if path.endswith("/job-3/status") and self.faults:
                raise ApiError(self.faults.pop(), {})
            return super().request(method, path, *arguments, **more)
        except ApiError as error:
            self.refusals.append(error.status)
            raise


def test_conflicts_and_a_passing_fault_are_retried(due):
    client = Watched(due, [409, 503])
    assert migrate(due, client=client).ok
    assert [code for code in client.refusals if code != 429] == [503, 409]
    assert stored(due.cluster) == dict.fromkeys(NAMES, "v1beta1")


@pytest.mark.long
def test_an_expired_continue_token_is_survived(due):
    client, jobs = Watched(due), f"/apis/{GROUP}/v1beta1/jobs"

    def expire():
        token = due.request("GET", jobs, query={"limit": 1}).body["metadata"]["continue"]
        # The watch cache has snapshots of its own, which go when a change of the CRD makes it start afresh.
        due.request("PATCH", CRD, {"spec": {"names": {"categories": ["compacted"]}}})
        due.cluster.settle(NAME)
        revision = etcd(due.cluster, "range", key=b"/")["header"]["revision"]
        etcd(due.cluster, "compaction", revision=revision)
        query = {"limit": 1, "continue": token}
        wait_for(lambda: due.request("GET", jobs, query=query, check=False).status == 410, "the token to expire")

    report = migrate(due, expire, client)
    assert 410 in client.refusals
    assert report.counts["objects"] == len(NAMES)
    assert stored(due.cluster) == dict.fromkeys(NAMES, "v1beta1")
    assert due.stored_versions() == ["v1beta1"]


def test_failing_conversion_does_not_erase_managed_fields(due):
    due.report("migrate", "Job")
    owners, url = due.owners("job-3"), "/spec/conversion/webhook/clientConfig/url"

    def convert_at(route):
        due.request("PATCH", CRD, [{"op": "add", "path": url, "value": f"{due.server.url}/{route}"}], patch="json")
        works = lambda: due.request("GET", due.path("v1alpha1", "job-3"), check=False).status == 200  # noqa: E731
        wait_for(lambda: works() == (route == "convert"), "the new route")

    class Unlucky(ApiClient):
        """Conversion fails for the length of one write."""

        def patch(self, path, *arguments, **more):
            if not path.endswith("/job-3/status") or more["dry_run"]:
                return super().patch(path, *arguments, **more)
            convert_at("nowhere")
            written = super().patch(path, *arguments, **more)
            convert_at("convert")
            assert "managedFields" not in written["metadata"]
            return written

    try:
        convert_at("nowhere")
        stopped = due.run("migrate", "Job")
        assert stopped.exit_code == 1 and "would erase managedFields" in stopped.stderr
    finally:
        convert_at("convert")
    assert [due.owners(name) for name in NAMES] == [owners] * len(NAMES)
    with pytest.raises(CrdhookError, match="changed during the migration"):
        migrate(due, client=Unlucky(str(due.cluster.kubeconfig)), page_size=1)
    assert due.owners("job-3") == owners


def test_a_missing_permission_is_one_line_before_any_write(due):
    reader = due.account(
        "migrator", ("apiextensions.k8s.io", ["customresourcedefinitions"], ["get"]), (GROUP, ["*"], ["*"])
    )
    result = due.run("migrate", "Job", f"--kubeconfig={reader}")
    [_using, line] = result.stderr.splitlines()
    assert result.exit_code == 1
    assert "missing permission" in line and "customresourcedefinitions/status" in line
    assert set(stored(due.cluster).values()) == {"v1alpha1"}


def plain_crd(cluster, fields, storage):
    """Cluster-scoped, with the strategy None and no status."""
    versions = [
        {
            "name": name,
            "served": True,
            "storage": name == storage,
            "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
        }
        for name, properties in fields.items()
    ]
    spec = {"group": GROUP, "scope": "Cluster", "names": {"kind": "Plain", "plural": "plains"}, "versions": versions}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    name = f"plains.{GROUP}"
    cluster.request("PATCH", f"{CRDS}/{name}", crd | {"metadata": {"name": name}}, patch="apply")
    cluster.settle(name)
    return name


@pytest.mark.long
def test_a_new_default_bumps_no_generation_and_a_lost_field_stops_it(installed):
    cluster, size = installed.cluster, {"size": {"type": "integer"}}
    name = plain_crd(cluster, {"v1": size}, "v1")
    try:
        obj = {"apiVersion": f"{GROUP}/v1", "kind": "Plain", "metadata": {"name": "one"}, "size": 1}
        cluster.request("POST", f"/apis/{GROUP}/v1/plains", obj)
        plain_crd(cluster, {"v1": size, "v2": {"count": {"type": "integer"}}}, "v2")
        refused = installed.run("migrate", name)
        assert refused.exit_code == 1 and "migrating would lose data" in refused.stderr
        assert stored(cluster, "plains") == {"one": "v1"}

        plain_crd(cluster, {"v1": size, "v2": size | {"tier": {"type": "string", "default": "low"}}}, "v2")
        wait_for(lambda: "size" in cluster.request("GET", f"/apis/{GROUP}/v2/plains").body["items"][0], "the schema")
        for _ in range(2):
            installed.report("migrate", name)
        assert stored(cluster, "plains") == {"one": "v2"}
        after = cluster.request("GET", f"/apis/{GROUP}/v2/plains/one").body
        assert (after["metadata"]["generation"], after["size"], after["tier"]) == (1, 1, "low")
        assert [entry["manager"] for entry in after["metadata"]["managedFields"]] == ["test"]

        cluster.request("PATCH", f"/apis/{GROUP}/v2/plains/one", {"tier": "high"})
        installed.report("migrate", name)
        assert cluster.request("GET", f"/apis/{GROUP}/v2/plains/one").body["tier"] == "high"
    finally:
        cluster.remove(name)
