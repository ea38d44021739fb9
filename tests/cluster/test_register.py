import base64

import pytest
import trustme
from click.testing import CliRunner

from crdhook.install.webhooks import Address, Policy, configuration
from support import main
from support.kube import ROUTES
from support.rig import APP, CRD, MUTATOR, NAME, VALIDATOR, job, jobs, kinds

URL = "https://localhost:1/hooks"  # never called: these CRDs get no objects


@pytest.fixture
def register(empty_cluster, tmp_path):
    ca = trustme.CA()
    (ca_file := tmp_path / "ca.pem").write_bytes(ca.private_key_pem.bytes() + ca.cert_pem.bytes())

    def run(*flags):
        common = [f"--app={APP}", f"--kubeconfig={empty_cluster.kubeconfig}", f"--url={URL}", f"--ca-file={ca_file}"]
        return CliRunner().invoke(main, ["register", *common, *flags])

    run.bundle = base64.b64encode(ca.cert_pem.bytes()).decode()
    return run


def outcomes(result):
    assert result.exit_code == 0, result.output
    return [line.split()[1] for line in result.stdout.splitlines()]


def test_it_creates_and_is_safe_to_repeat(rig, register):
    assert outcomes(register()) == ["created"] * 3
    crd = rig.get(CRD)
    assert {c["type"]: c["status"] for c in crd["status"]["conditions"]}["Established"] == "True"
    assert crd["spec"]["conversion"]["webhook"]["clientConfig"] == {
        "url": f"{URL}/convert",
        "caBundle": register.bundle,
    }
    assert outcomes(register()) == ["unchanged"] * 3

    flags = ["--failure-policy=Ignore", "--timeout=4", "--namespace-selector=team=ml, env notin (a, b),!old"]
    assert outcomes(register(*flags)) == ["unchanged", "configured", "configured"]
    [hook] = rig.get(VALIDATOR)["webhooks"]
    assert (hook["failurePolicy"], hook["timeoutSeconds"]) == ("Ignore", 4)
    assert hook["namespaceSelector"] == {
        "matchLabels": {"team": "ml"},
        "matchExpressions": [
            {"key": "env", "operator": "NotIn", "values": ["a", "b"]},
            {"key": "old", "operator": "DoesNotExist"},
        ],
    }
    assert {rule["resources"][0] for rule in hook["rules"]} == {"trainjobs", "trainjobs/scale", "trainjobs/status"}


def test_of_an_existing_crd_only_the_conversion_changes(rig, register):
    [crd] = rig.crds()
    crd["spec"]["names"]["shortNames"] = ["mine"]
    rig.apply(crd, *(configuration(kinds()[0], each, Address(rig.service), Policy()) for each in ROUTES))
    before = rig.get(CRD)["spec"]
    assert outcomes(register()) == ["configured"] * 3
    after = rig.get(CRD)["spec"]
    assert after == before | {"conversion": after["conversion"]}
    assert "service" not in after["conversion"]["webhook"]["clientConfig"]
    assert rig.get(MUTATOR)["webhooks"][0]["clientConfig"] == {"url": f"{URL}/mutate", "caBundle": register.bundle}


def test_it_refuses_a_crd_with_a_version_that_the_app_lacks(rig, register):
    rig.apply(kinds("tests.support.apps.third_version")[0].crd.manifest)
    result = register()
    assert result.exit_code == 1
    assert f"{NAME} has v1, but this app only has v1alpha1, v1beta1" in result.stderr
    assert rig.get(CRD)["spec"]["conversion"] == {"strategy": "None"}


def test_a_name_that_is_taken_is_reported(rig, register):
    names = {"kind": "TrainJob", "plural": "others"}
    crd = kinds()[0].crd.manifest
    rig.apply(crd | {"metadata": {"name": "others.ml.example.com"}, "spec": crd["spec"] | {"names": names}})
    rig.cluster.settle("others.ml.example.com")
    result = register()
    assert result.exit_code == 1
    assert "already in use" in result.stderr


@pytest.mark.parametrize(
    ("flag", "code", "message"),
    [
        ("--url=http://localhost", 2, "needs https://"),
        ("--url=https://localhost:x", 2, "needs https://"),
        ("--url=https://localhost/convert", 2, "without /convert"),
        (f"--ca-file={__file__}", 1, "holds no PEM certificate"),
    ],
    ids=["http", "port", "route", "ca"],
)
def test_wrong_flags(register, flag, code, message):
    result = register(flag)
    assert result.exit_code == code
    assert message in result.stderr


@pytest.mark.parametrize("turn", [1, 2])
def test_the_cluster_fixture_is_in_effect_at_once_and_forgets_objects(cluster, turn):
    assert cluster.request("POST", jobs("v1beta1"), job("bad", psReplicas=9), check=False).status == 422
    stuck = job("demo", "v1alpha1")
    stuck["metadata"]["finalizers"] = ["example.com/never"]
    assert cluster.request("POST", jobs("v1alpha1"), stuck).status == 201
    assert cluster.kubectl("get", "tj", "demo", "-ojsonpath={.spec.workerReplicas}").stdout == "5"


@pytest.mark.long
def test_an_upgrade_keeps_objects_and_removal_needs_no_server(empty_cluster):
    with empty_cluster.installed(APP) as first:
        empty_cluster.request("POST", jobs("v1alpha1"), job("demo", "v1alpha1"))
        with empty_cluster.install("tests.support.apps.third_version", upgrade=True):
            first.stop()
            assert empty_cluster.request("GET", jobs("v1", "demo")).body["spec"]["workers"] == 5
    assert [empty_cluster.request("GET", path, check=False).status for path in (CRD, VALIDATOR, MUTATOR)] == [404] * 3
