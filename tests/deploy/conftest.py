import pytest

from deploy.rig import Rig


@pytest.fixture
def rig(empty_cluster, tmp_path):
    rig = Rig(empty_cluster, tmp_path)
    yield rig
    rig.balancer.shutdown()
    rig.balancer.server_close()
