"""The built image with a real kubelet and kube-proxy. This is the one test with pods that CI runs."""

from pods.installs import Helm, prepared


def test_one_upgrade_adds_a_version_and_a_rollback_takes_it_away(tmp_path):
    with prepared(Helm("crdhook-pod-test-release", tmp_path)) as install:
        install.release("v1*")
        install.release("v1 v2* +check")
        install.roll_back("v1*")
