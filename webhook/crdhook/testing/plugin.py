"""The pytest plugin, loaded through the `pytest11` entry point. It adds fixtures, and nothing else."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import pytest

if TYPE_CHECKING:
    from crdhook.testing.cluster import Cluster
    from crdhook.testing.control_plane import Server


# pytest fixtures for tests against a real API server. Nothing heavy is imported until a test asks for one.

__all__ = ["_crdhook_installs", "api_server", "cluster", "cluster_app", "cluster_server", "empty_cluster"]


class _Install(NamedTuple):
    """A server that tests share, and the state in which its registration left the cluster."""

    server: Server
    resource_versions: list[str | None]


@pytest.fixture(scope="session")
def api_server() -> Iterator[Cluster]:
    """One etcd and kube-apiserver for the whole run, holding whatever earlier tests left."""
    from crdhook.testing.cluster import Cluster
    from crdhook.testing.control_plane import MissingPrograms, find_programs

    try:
        find_programs()
    except MissingPrograms as error:
        if os.environ.get("CI"):
            pytest.fail(str(error), pytrace=False)
        pytest.skip(str(error))
    with Cluster() as started:
        yield started


@pytest.fixture
def empty_cluster(api_server: Cluster) -> Iterator[Cluster]:
    """The API server with no CRDs, webhook configurations or servers, before the test and after it."""
    api_server.reset()
    yield api_server
    api_server.reset()


@pytest.fixture
def cluster_app(request: pytest.FixtureRequest) -> str | os.PathLike[str]:
    """The app that `cluster` serves: `conversions` in pytest's root folder. Override this to name another."""
    folder = request.config.rootpath / "conversions"
    return folder if folder.exists() else "conversions"


@pytest.fixture(scope="session")
def _crdhook_installs() -> dict[str, _Install]:
    """The latest install of each app, by its path."""
    return {}


@pytest.fixture
def cluster_server(
    api_server: Cluster, cluster_app: str | os.PathLike[str], _crdhook_installs: dict[str, _Install]
) -> Iterator[Server]:
    """The `crdhook serve` process behind `cluster`. Tests share it until one stops it or changes its registration."""
    key = os.fspath(cluster_app)
    install = _crdhook_installs.get(key)
    if install is None or not _is_intact(api_server, install):
        if install:
            install.server.stop()
        server = api_server.install(cluster_app)
        install = _Install(server, _resource_versions(api_server, server))
        _crdhook_installs[key] = install
    yield install.server
    api_server.clear(*install.server.crds)


@pytest.fixture
def cluster(api_server: Cluster, cluster_server: Server) -> Cluster:
    """A real API server with the app served and registered. Its objects are deleted after each test."""
    return api_server


def _is_intact(cluster: Cluster, install: _Install) -> bool:
    running = install.server.process.poll() is None
    return running and install.resource_versions == _resource_versions(cluster, install.server)


def _resource_versions(cluster: Cluster, server: Server) -> list[str | None]:
    """Those of the server's CRDs and webhook configurations, with None for each that does not exist."""
    from crdhook.install.names import CRDS, MUTATING, VALIDATING

    versions = []
    for name in server.configurations:
        for collection in (CRDS, MUTATING, VALIDATING):
            body = cluster.request("GET", f"{collection}/{name}", check=False).body
            versions.append(body["metadata"].get("resourceVersion"))
    return versions
