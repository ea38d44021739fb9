"""The examples, driven through kubectl."""

import json
from pathlib import Path

import pytest
import yaml

from crdhook import Resource
from support.app_files import resources_of

EXAMPLES = Path(__file__).parent.parent / "examples"
NAMES = sorted(path.parent.name for path in EXAMPLES.glob("*/samples"))
FINALIZER = "example.com/final-backup"


@pytest.fixture
def cluster_app():
    return EXAMPLES


def sample(name, version):
    return str(EXAMPLES / name / "samples" / f"{version}.yaml")


def get(cluster, *args):
    return json.loads(cluster.kubectl("get", *args, "-ojson").stdout)


def patch(cluster, target, body, *args):
    """kubectl's errors, or nothing if the patch went through."""
    done = cluster.kubectl("patch", target, "--type=merge", "-p", json.dumps(body), *args, check=False)
    return done.stderr if done.returncode else ""


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_the_crds_pass_strict_validation_with_no_warning(empty_cluster, name):
    for resource in resources_of(EXAMPLES / name):
        if isinstance(resource, Resource):
            assert empty_cluster.kubectl("create", "--validate=strict", "-f-", stdin=resource.crd()).stderr == ""


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_the_samples_are_valid_offline_and_online(cluster, name):
    cluster.crdhook("validate", f"--app={EXAMPLES / name}", str(EXAMPLES / name / "samples"))
    cluster.kubectl("apply", "-f", str(EXAMPLES / name / "samples"))


def test_myapp(cluster):
    cluster.kubectl("apply", "-f", sample("myapp", "v1"))
    assert get(cluster, "myapp/web")["spec"]["configName"] == "default-config"
    assert cluster.kubectl("get", "myapps").stdout.split()[:5] == ["NAME", "REPLICAS", "AGE", "web", "3"]
    assert "less than or equal to 10" in patch(cluster, "myapp/web", {"spec": {"replicas": 11}})
    assert "spec.image: Required" in patch(cluster, "myapp/web", {"spec": {"image": None}})
    assert not patch(cluster, "myapp/web", {"status": {"availableReplicas": 3}}, "--subresource=status")
    assert get(cluster, "myapp/web")["status"] == {"availableReplicas": 3}


def test_mysql_storage_is_compared_as_a_quantity_and_named_in_the_callers_version(cluster):
    v1, v2 = "mysqlclusters.v1.example.com/orders", "mysqlclusters.v2.example.com/orders"
    cluster.kubectl("apply", "-f", sample("mysqlcluster", "v1"))
    assert "spec.storageSize: must not shrink below 100Gi" in patch(cluster, v1, {"spec": {"storageSize": "99Gi"}})
    assert "spec.storage.size: must not shrink" in patch(cluster, v2, {"spec": {"storage": {"size": "100G"}}})
    assert not patch(cluster, v1, {"spec": {"storageSize": "1Ti"}})
    assert get(cluster, v2)["spec"]["storage"] == {"size": "1Ti"}
    assert cluster.kubectl("get", "mc").stdout.split() == ["NAME", "READY", "VERSION", "orders", "8.0"]


def test_mysql_storage_class_is_immutable(cluster):
    manifest = Path(sample("mysqlcluster", "v1")).read_text() + "  storageClass: fast\n"
    cluster.kubectl("apply", "-f-", stdin=manifest)
    assert "spec.storageClass" in patch(cluster, "mc/orders", {"spec": {"storageClass": "slow"}})


def test_mysql_gets_a_finalizer_that_can_be_removed_for_good(cluster):
    cluster.kubectl("apply", "-f", sample("mysqlcluster", "v1"))
    cluster.kubectl("label", "mc/orders", "a=b")
    assert get(cluster, "mc/orders")["metadata"]["finalizers"] == [FINALIZER]
    cluster.kubectl("delete", "mc/orders", "--wait=false")
    assert not patch(cluster, "mc/orders", {"metadata": {"finalizers": None}})
    assert "NotFound" in cluster.kubectl("get", "mc/orders", check=False).stderr


def test_mysql_delete_protection(cluster):
    cluster.kubectl("apply", "-f", sample("mysqlcluster", "v2"))
    assert "forbids deletion" in cluster.kubectl("delete", "mc/billing", "--wait=false", check=False).stderr
    cluster.kubectl("annotate", "mc/billing", "example.com/protected-")
    cluster.kubectl("delete", "mc/billing", "--wait=false")
    assert get(cluster, "mc/billing")["metadata"]["deletionTimestamp"]


def test_dagnoderunner(cluster):
    manifest = Path(sample("dagnoderunner", "v1beta1")).read_text()
    assert "spec.foo: is blank" in cluster.kubectl("apply", "-f-", stdin=manifest.replace("bar", "' '")).stderr
    assert "extract" in cluster.kubectl("get", "dnr").stdout
    assert "extract" in cluster.kubectl("get", "cloudnative-labs").stdout
    wrong = manifest.replace("baz: true", "baz: test")
    online = cluster.kubectl("apply", "-f-", stdin=wrong, check=False)
    offline = cluster.crdhook("validate", f"--app={EXAMPLES / 'dagnoderunner'}", "-", stdin=wrong, check=False)
    assert (online.returncode, offline.returncode) == (1, 1)
    assert "spec.baz in body must be of type boolean" in online.stderr
    assert "<stdin>:7: spec.baz: must be of type boolean" in offline.stdout


def test_a_global_promotion_survives_an_edit_two_versions_back(cluster):
    oldest = "globalpromotions.v1alpha1.shop.example.com/anniversary"
    written = json.loads(cluster.kubectl("create", "-ojson", "-f", sample("promotion", "v1")).stdout)
    assert "namespace" not in written["metadata"]
    seen = get(cluster, oldest)["spec"]
    assert seen == {"code": "TENYEARS", "discountPercentage": 50, "audience": "members", "approver": "pricing-team"}
    assert not patch(cluster, oldest, {"spec": {"code": "ELEVEN"}})
    assert get(cluster, "globalpromotion/anniversary")["spec"] == written["spec"] | {"couponCode": "ELEVEN"}


def test_a_large_discount_needs_approval_in_every_version(cluster):
    cluster.kubectl("apply", "-f", sample("promotion", "v1alpha1"))
    for version, field in (("v1alpha1", "spec.approver"), ("v1beta1", "spec.approver"), ("v1", "spec.approval.by")):
        target = f"promotions.{version}.shop.example.com/spring"
        assert f"{field}: is required for a discount above 30%" in patch(
            cluster, target, {"spec": {"discountPercentage": 31}}
        )
    assert not patch(cluster, target, {"spec": {"discountPercentage": 30}})
    assert not patch(cluster, target, {"spec": {"discountPercentage": 31, "approval": {"by": "pricing-team"}}})


def worker_pool(*containers):
    spec = {"template": {"spec": {"containers": list(containers)}}}
    return {"apiVersion": "example.com/v2", "kind": "WorkerPool", "metadata": {"name": "render"}, "spec": spec}


def test_a_pod_template_is_stored_as_written_and_survives_an_edit_in_v1(cluster):
    cluster.kubectl("apply", "-f", sample("workerpool", "v2"))
    expected = yaml.safe_load(Path(sample("workerpool", "v2")).read_text())["spec"]
    worker = expected["template"]["spec"]["containers"][0]
    worker["ports"][0]["protocol"] = "TCP"
    worker["env"] = [{"name": "LOG_LEVEL", "value": "info"}]
    assert get(cluster, "workerpool/render")["spec"] == expected
    assert not patch(cluster, "workerpools.v1.example.com/render", {"spec": {"pod": {"hostPID": True}}})
    expected["template"]["spec"]["hostPID"] = True
    assert get(cluster, "workerpool/render")["spec"] == expected


@pytest.mark.parametrize(
    ("containers", "field"),
    [
        ([{"name": "a", "resources": {"limits": {"memory": "lots"}}}], "containers[0].resources.limits.memory"),
        ([{"name": "a"}, {"name": "a"}], "containers[1]"),
        ([{"image": "a"}], "containers[0].name"),
        ([{"name": "a", "imgae": "a"}], "containers[0].imgae"),
        ([{"name": "a", "resources": {"requests": {"cpu": 2}, "limits": {"cpu": "1500m"}}}], "requests.cpu"),
    ],
)
def test_a_bad_container_is_refused_online_and_offline(cluster, crdhook, containers, field):
    manifest = json.dumps(worker_pool(*containers))
    online = cluster.kubectl("create", "-f-", stdin=manifest, check=False)
    offline = crdhook("validate", "-", app="examples/workerpool", stdin=manifest)
    assert (online.returncode, offline.exit_code) == (1, 1)
    assert field in online.stderr
    assert field in offline.stdout


def test_a_second_manager_applies_a_sidecar_without_a_conflict(cluster):
    def apply(manager, *containers):
        flags = ("--server-side", f"--field-manager={manager}")
        applied = json.loads(cluster.kubectl("apply", *flags, "-ojson", "-f-", stdin=worker_pool(*containers)).stdout)
        return {each["name"]: each["image"] for each in applied["spec"]["template"]["spec"]["containers"]}

    apply("owner", {"name": "worker", "image": "a:1"})
    assert apply("mesh", {"name": "proxy", "image": "p:1"}) == {"worker": "a:1", "proxy": "p:1"}
    assert apply("owner", {"name": "worker", "image": "a:2"}) == {"worker": "a:2", "proxy": "p:1"}


@pytest.mark.long
def test_a_crd_with_a_pod_in_two_versions_fits_client_side_apply(empty_cluster):
    (resource,) = resources_of(EXAMPLES / "workerpool")
    assert "created" in empty_cluster.kubectl("apply", "-f-", stdin=resource.crd()).stdout


def test_the_laws_hold_for_a_pod_template(crdhook):
    done = crdhook("check", "--count=100", app="examples/workerpool")
    assert done.exit_code == 0, done.output
    assert "could not be generated" not in done.stdout


@pytest.mark.long
def test_the_sidecar_is_injected_once_and_its_path_is_kept_free(cluster):
    cluster.kubectl("apply", "-f", sample("sidecar", "v1"))
    cluster.kubectl("annotate", "pod/web", "a=b")
    spec = get(cluster, "pod/web")["spec"]
    assert [(each["name"], each["env"][0]["value"]) for each in spec["initContainers"]] == [
        ("log-shipper", "default/web")
    ]
    assert [mount["mountPath"] for mount in spec["containers"][0]["volumeMounts"]].count("/var/log/app") == 1

    _, pod = yaml.safe_load_all(Path(sample("sidecar", "v1")).read_text())
    pod["metadata"]["name"] = "clash"
    pod["spec"]["volumes"] = [{"name": "own", "emptyDir": {}}]
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "own", "mountPath": "/var/log/app"}]
    assert "mount this volume elsewhere" in cluster.kubectl("create", "-f-", stdin=pod, check=False).stderr
