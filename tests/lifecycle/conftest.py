import pytest

from support.world import NAME, World


@pytest.fixture(scope="module")
def installed(api_server, tmp_path_factory):
    world = World(api_server, tmp_path_factory.mktemp("lifecycle"))
    world.current = world.app()
    with api_server.install(world.current) as world.server:
        yield world
        api_server.remove(NAME)


@pytest.fixture
def world(installed):
    """v1alpha1 is the storage version, and there are no objects."""
    installed.start("v1alpha1")
    yield installed
    installed.thaw()
