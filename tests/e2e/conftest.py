import pytest

from support.kube import Api


@pytest.fixture(params=["OldFleet", "NewFleet"])
def old(request, cluster):
    """The older version of a fleet, with each version as storage in turn."""
    return Api(cluster, "example.com/v1", request.param)


@pytest.fixture
def new(old):
    return Api(old.cluster, "example.com/v2", old.kind)
