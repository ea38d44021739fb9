"""Each sort of release and its rollback, with each tool, under writers: `make test-pods-all`."""

import os

import pytest

from pods.installs import TOOLS, Kubectl, prepared, with_a_crd_and_objects
from support.pods import client

MORE = "+color +check +fuses"


@pytest.mark.parametrize("tool", TOOLS)
def test_each_sort_of_release_and_its_rollback(tool, tmp_path):
    # Of this length, the name leaves no room for the template's hash in the names of the pods.
    name = "crdhook" if tool == "kustomize" else "crdhook-with-a-name-that-has-fifty-characters-in-it"
    with prepared(TOOLS[tool](f"crdhook-pod-test-{tool}", tmp_path, name)) as install:
        with_a_crd_and_objects(install, "v1*")
        install.release("v1*")

        install.release(f"v1* {MORE}")
        assert "the app lacks spec.color" in install.roll_back("v1*")
        install.roll_back(f"v1* {MORE}")

        install.release(f"v1 v2* {MORE}")
        install.roll_back(f"v1* {MORE}")

        install.release(f"(v1) v2* {MORE}")
        install.release(f"v1* v2 {MORE}")
        install.roll_back(f"(v1) v2* {MORE}")
        install.roll_back(f"v1* v2 {MORE}")

        install.release(f"v2 v3* {MORE}")
        install.roll_back(f"v1* v2 {MORE}")


def test_a_release_that_skips_every_version_stops_with_the_old_pods_serving(tmp_path):
    with prepared(TOOLS["helm"]("crdhook-pod-test-skipping", tmp_path)) as install:
        install.release("v1* +check")
        with install.writers("v1*"):
            install.apply("v3*")
            assert "First release an app that has v1 beside v3" in install.wait(code=1)
        install.roll_back("v1* +check")


def from_the_previous_release(install, release):
    """Its manifests carry the CRDs and the webhook configurations."""
    now = install.image
    install.image, install.source = os.environ["CRDHOOK_POD_PREVIOUS_IMAGE"], os.environ["CRDHOOK_PREVIOUS_SOURCE"]
    install.apply(release)
    install.wait()
    install.verify(release)
    install.image, install.source = now, ""
    return client.get(install.torches.crd_path)["metadata"]["uid"]


needs_previous = pytest.mark.skipif("CRDHOOK_POD_PREVIOUS_IMAGE" not in os.environ, reason="see PREVIOUS in `run`")


@needs_previous
@pytest.mark.parametrize("tool", TOOLS)
def test_the_upgrade_from_the_previous_release_and_its_rollback(tool, tmp_path):
    with prepared(TOOLS[tool](f"crdhook-pod-test-previous-{tool}", tmp_path)) as install:
        uid = from_the_previous_release(install, "v1 v2* +check")
        install.release("v1 v2* +check")
        install.roll_back("v1 v2* +check")
        install.release("v1 v2 v3* +check")
        assert client.get(install.torches.crd_path)["metadata"]["uid"] == uid


@needs_previous
def test_a_version_is_cleared_for_the_pods_of_the_previous_release(tmp_path):
    with prepared(Kubectl("crdhook-pod-test-undo", tmp_path)) as install:
        from_the_previous_release(install, "v1 v2* +check")
        install.release("v1 v2 v3* +check")
        install.release("v1 v2* +check", lambda: install.here.kubectl("rollout", "undo", "deployment/crdhook"))
