"""The steps of CHANGELOG.md, from an install that 0.1.0 printed and serves, under a writer."""

import json
import signal
import tarfile

import pytest

from support.rig import CRD, NAME, Traffic, job, jobs, logged


@pytest.fixture
def app(first_release, tmp_path):
    """TrainJob as it was then."""
    with tarfile.open(first_release.parent / "source.tar.gz") as source:
        (path := tmp_path / "trainjob.py").write_bytes(source.extractfile("crdhook/conversions/trainjob.py").read())
    return path


def test_no_call_fails_and_nothing_is_lost(rig, app, first_release, monkeypatch):
    def crdhook(*arguments):
        done = rig.cluster.crdhook(*arguments, f"--app={app}", check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def apply_manifests():
        objects = json.loads(crdhook("manifests", "-n", rig.service.namespace, "-ojson").replace(": 443", port))[
            "items"
        ]
        objects = [rig.external_name() if obj["kind"] == "Service" else obj for obj in objects]
        text = "\n".join(map(json.dumps, objects))
        rig.cluster.kubectl("apply", "--server-side", "-f-", stdin=text)
        return text

    port = f": {rig.service.port}"
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(first_release))
        assert "endpointslices" not in apply_manifests()
        old = rig.start("--shutdown-delay=0", app=app)
    rig.await_wired()
    assert "crdhook_ready" not in old.probe("/metrics")[1]
    rig.cluster.request("POST", jobs("v1beta1"), job("idle", priority=3))
    exported = rig.get(jobs("v1alpha1", "idle"))
    secret = rig.get(rig.secret_path)["data"]

    with Traffic(rig, hang_up=False) as traffic:
        crdhook("check", "--count=20")
        crdhook("audit")

        # The image may come before the manifests, and so run under the old Role.
        new = rig.start(app=app)
        traffic.flow()
        assert logged(new, "cannot watch endpointslices")
        assert "endpointslices" in apply_manifests()
        traffic.flow()
        assert old.metric("crdhook_wiring_errors_total") == 0
        old.process.send_signal(signal.SIGTERM)
        assert old.process.wait(60) == 0

        crdhook("migrate", NAME, "--settle=0")
        crdhook("doctor")
    assert new.metric("crdhook_wiring_errors_total") == new.metric("crdhook_schema_drift") == 0
    assert rig.get(rig.secret_path)["data"] == secret
    assert rig.get(CRD)["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
    restored = exported | {"metadata": {"name": "restored", "annotations": exported["metadata"]["annotations"]}}
    rig.cluster.request("POST", jobs("v1alpha1"), restored)
    assert [rig.get(jobs("v1beta1", name))["spec"]["priority"] for name in ("idle", "restored")] == [3, 3]
