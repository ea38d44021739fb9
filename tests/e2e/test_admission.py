"""Checks and mutators as kubectl's user meets them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support import APPS, wait_for
from support.kube import Api
from support.wire import connect

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
VALIDATING = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
IMAGE = "registry.example.com/train:1.0"


class TestOldViolations:
    @pytest.fixture
    def beta(self, cluster):
        """A job with 5 parameter servers and 2 workers, stored before there was a check against that."""
        api, path = Api(cluster, "ml.example.com/v1beta1", "TrainJob"), f"{VALIDATING}/trainjobs.ml.example.com"
        webhooks = cluster.request("GET", path).body["webhooks"]
        cluster.request("PATCH", path, {"webhooks": []})
        cluster.settle()
        api.create({"image": IMAGE, "workerReplicas": 2, "psReplicas": 5}, metadata={"finalizers": ["example.com/a"]})
        cluster.request("PATCH", path, {"webhooks": webhooks})
        cluster.settle()
        return api

    def test_it_can_be_used_and_deleted_but_not_made_worse(self, cluster, beta):
        alpha = Api(cluster, "ml.example.com/v1alpha1", "TrainJob")

        def assert_cannot_be_made_worse():
            for api, spec in ((beta, {"psReplicas": 6}), (beta, {"workerReplicas": 1}), (alpha, {"workerCount": 1})):
                assert "spec.psReplicas: must not exceed" in api.kubectl_patch({"spec": spec}, check=False).stderr
            assert "spec.psReplicas" in cluster.kubectl("scale", "tj/demo", "--replicas=1", check=False).stderr

        cluster.kubectl("label", "tj/demo", "team=vision")
        beta.kubectl_patch({})
        alpha.kubectl_patch({"spec": {"image": "a/b:2"}})
        assert_cannot_be_made_worse()
        cluster.kubectl("delete", "tj/demo", "--wait=false")
        assert_cannot_be_made_worse()
        alpha.kubectl_patch({"metadata": {"finalizers": None}})
        assert cluster.request("GET", beta.path).body["items"] == []


def test_a_hidden_limit_binds_until_it_is_forgotten(cluster):
    alpha, beta = (Api(cluster, f"ml.example.com/{version}", "TrainJob") for version in ("v1alpha1", "v1beta1"))
    beta.create({"image": IMAGE, "workerReplicas": 2, "elastic": {"minReplicas": 1, "maxReplicas": 4}})
    more = {"spec": {"workerCount": 99}}
    assert "must be within the elastic range" in alpha.kubectl_patch(more, check=False).stderr
    alpha.kubectl_patch(more | {"metadata": {"annotations": {"trainjobs.ml.example.com/forget": "v1beta1"}}})
    assert beta.spec() == {"image": IMAGE, "workerReplicas": 99}  # as if a v1beta1 client had removed the limit


@pytest.mark.long
def test_an_object_that_predates_a_constraint_still_reaches_the_checks(empty_cluster):
    cluster, name = empty_cluster, "trainjobs.ml.example.com"
    cluster.install()
    beta = Api(cluster, "ml.example.com/v1beta1", "TrainJob")
    pattern = "/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties/image/pattern"

    def require(text):
        cluster.request("PATCH", f"{CRDS}/{name}", [{"op": "replace", "path": pattern, "value": text}], patch="json")
        cluster.settle(name)

    require(".*")
    beta.create({"image": "untagged", "workerReplicas": 2})
    require("^.+/.+:.+$")
    if int(cluster.request("GET", "/version").body["minor"]) < 30:  # its API server does not ratchet
        assert "should match" in beta.kubectl_patch({"spec": {"psReplicas": 2}}, check=False).stderr
        return
    beta.kubectl_patch({"spec": {"psReplicas": 2}})
    assert "spec.psReplicas: must not exceed" in beta.kubectl_patch({"spec": {"psReplicas": 3}}, check=False).stderr


def test_scale_is_refused_with_the_reason_when_the_object_cannot_be_read(empty_cluster, tmp_path):
    empty_cluster.install("conversions", f"--kubeconfig={tmp_path / 'absent'}")
    Api(empty_cluster, "ml.example.com/v1beta1", "TrainJob").create({"image": IMAGE, "workerReplicas": 2})
    error = empty_cluster.kubectl("scale", "tj/demo", "--replicas=3", check=False).stderr
    assert "InternalError" in error
    assert f"no kubeconfig at {tmp_path / 'absent'}" in error


class TestHooks:
    @pytest.fixture
    def cluster_app(self):
        return APPS / "hostile.py"

    @pytest.fixture
    def api(self, cluster):
        return Api(cluster, "example.com/v1", "Thing")

    def refusal(self, api, **spec):
        return api.cluster.kubectl("create", "-f-", stdin=api.manifest(spec), check=False).stderr

    def test_a_field_that_the_caller_lacks_is_named_with_its_version(self, api):
        assert "spec.extra (in v2): is needed" in self.refusal(api, act="extra")

    def test_a_check_that_raises_is_named(self, api):
        assert "check moody raised ValueError: boom" in self.refusal(api, act="raise", text="boom")

    @pytest.mark.parametrize("act", ["raise", "stamp"])
    def test_a_forced_apply_does_not_delete_an_object_for_a_hook_that_raises(self, api, act):
        api.cluster.kubectl("apply", "-f-", stdin=api.manifest({}))
        uid = api.get()["metadata"]["uid"]
        error = api.cluster.kubectl("apply", "--force", "-f-", stdin=api.manifest({"act": act}), check=False).stderr
        assert "Error from server (InternalError)" in error and " raised " in error
        assert api.get()["metadata"]["uid"] == uid

    @pytest.mark.long
    def test_a_stuck_check_is_our_denial_rather_than_the_api_servers_timeout(self, api):
        assert "check dreamy did not finish" in self.refusal(api, act="sleep")

    def test_status_and_delete_are_checked_when_asked(self, api):
        api.create({"act": "protect"})
        api.kubectl_patch({"status": {"phase": "Fine"}}, "--subresource=status")
        error = api.kubectl_patch({"status": {"phase": "Forbidden"}}, "--subresource=status", check=False).stderr
        assert "status.phase: admin may not set this through /status" in error
        assert "protects it" in api.cluster.kubectl("delete", api.resource, "demo", check=False).stderr
        api.kubectl_patch({"spec": {"act": None}})
        api.cluster.kubectl("delete", api.resource, "demo")

    def test_a_mutator_sets_a_field_that_the_caller_cannot_see(self, api):
        api.cluster.kubectl("create", "-f-", stdin=api.manifest({"act": "stamp", "text": "four"}))
        assert Api(api.cluster, "example.com/v2", "Thing").spec() == {"act": "stamp", "text": "four", "extra": 4}

    def test_a_mutator_leaves_a_wrong_type_to_the_api_server(self, api):
        assert "must be of type string" in self.refusal(api, act="stamp", text=4)

    def test_the_api_server_retries_a_429(self, api, cluster_server):
        def turned_away():
            return cluster_server.metric("crdhook_rejected_requests_total", code="429")

        def is_full():
            # It only asks for room: a body could take the place of one that is still being read.
            with closing(connect(cluster_server)) as asking:
                asking.request("POST", "/convert", None, {"Content-Length": 70_000, "Expect": "100-continue"})
                return asking.sock.recv(4096).startswith(b"HTTP/1.1 429")

        with ThreadPoolExecutor() as pool:
            with closing(connect(cluster_server)) as first, closing(connect(cluster_server)) as second:
                # Together, all of the budget for large bodies.
                for connection, size in ((first, 64 << 20), (second, 8 << 20)):
                    connection.request("POST", "/convert", b" " * (size - 1), {"Content-Length": size})
                wait_for(is_full, "the budget to fill")
                before, pending = turned_away(), pool.submit(api.create, {"text": "x" * 100_000})
                wait_for(lambda: turned_away() > before, "the API server to be turned away")
            assert pending.result().status == 201
