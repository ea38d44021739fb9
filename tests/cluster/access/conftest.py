import os

import pytest
import trustme

from support import wait_for
from support.desk import Desk, Plane


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """Nothing here may meet the developer's cluster or proxy."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("KUBERNETES_") or name == "KUBECONFIG":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="session")
def plane(api_server, tmp_path_factory):  # `api_server` skips the test where the programs are missing
    plane = Plane(tmp_path_factory.mktemp("plane"), trustme.CA())
    try:
        plane.start_etcd()
        plane.start_api_server()
        wait_for(plane.is_ready, "kube-apiserver", 180)
        yield plane
    finally:
        plane.stop()


@pytest.fixture
def desk(plane, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    return Desk(plane, tmp_path)
