"""Throttling, dead connections and expired pages, made by a front that otherwise passes on to a real API server."""

import http.client
import ssl
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import trustme

from crdhook.cluster.client import ApiClient, ApiError, Unreachable
from crdhook.install.names import storage_key
from crdhook.testing.control_plane import write_kubeconfig
from support import wait_for
from support.desk import Handler, serving
from support.kube import CRDS
from support.rig import APP, job, jobs
from support.world import crdhook

MAPS = "/api/v1/namespaces/default/configmaps"
THROTTLED = (429, {"message": "too many requests"}, {"Retry-After": 0})


class Front(Handler):
    """Each request takes the next fault: a reply, None to pass it on, or a way for its connection to die."""

    def answer(self):
        front, body = self.server, self.body()
        front.seen.append(self.command)
        fault = front.faults.pop(0) if front.faults else None
        if fault == "silent":
            self.rfile.read()
        if fault in (None, "lost"):
            passed_on = self.pass_on(body)
        if isinstance(fault, str):
            self.close_connection = True
        else:
            self.reply(*(fault or passed_on))

    do_GET = do_POST = do_PATCH = do_DELETE = answer

    def pass_on(self, body):
        admin = ApiClient(str(self.server.cluster.kubeconfig)).target
        tls = ssl.create_default_context(cafile=admin.cluster.certificate_authority)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        headers = dict(self.headers) | {"Authorization": f"Bearer {admin.user.token}"}
        with closing(http.client.HTTPSConnection(admin.cluster.server.removeprefix("https://"), context=tls)) as real:
            real.request(self.command, self.path, body, headers)
            response = real.getresponse()
            return response.status, response.read()


@pytest.fixture
def front(api_server, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca")
    with serving(Front, tls) as server:
        server.cluster, server.faults, server.seen = api_server, [], []
        server.kubeconfig = str(write_kubeconfig(tmp_path / "config", server.url, tmp_path / "ca", {}))
        yield server


def pooled(front, *faults, **options):
    """A client with a connection in its pool."""
    client = ApiClient(front.kubeconfig, **options)
    client.get("/version")
    front.faults, front.seen = list(faults), []
    return client


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(
        "crdhook.cluster.client.time", SimpleNamespace(monotonic=time.monotonic, sleep=taken.append, time=time.time)
    )
    return taken


def test_a_429_is_waited_for_whatever_the_request(front, pauses):
    client = pooled(front, (429, b"slow down", {"Retry-After": 7}), (429, {}, {"Retry-After": 9999}), (429, {}))
    assert client.create(MAPS, {"metadata": {"generateName": "retry-"}})["kind"] == "ConfigMap"
    assert pauses[:2] == [7, 30] and 0 < pauses[2] < 1
    front.faults = [THROTTLED, (200, b'{"type": "ADDED"}\n')]
    assert list(client.watch(MAPS)) == [{"type": "ADDED"}]


def test_a_deadline_covers_the_waiting(front, pauses):
    client = pooled(front, (429, {}, {"Retry-After": 20}), timeout=20)
    with pytest.raises(ApiError, match="429"):
        client.get("/version")
    assert pauses == []


def test_retries_do_not_multiply(front):
    api = pooled(front, *[THROTTLED] * 30).paced()
    with pytest.raises(ApiError, match="too many requests"):
        api.get("/version")
    assert len(front.seen) == 12
    front.faults = []
    api = pooled(front, *["dropped"] * 30)
    for _ in range(3):
        with pytest.raises(Unreachable):
            api.get("/version")
    assert len(front.seen) == 1 + 3  # only the first connection came from the pool


def test_a_read_with_a_deadline_outlives_a_dead_connection(front):
    """The server reads the object behind a /scale with such a client."""
    assert pooled(front, "dropped", (200, {"a": 1}), timeout=8).get("/version") == {"a": 1}


def test_a_slow_api_server_is_not_asked_twice(front):
    with pytest.raises(Unreachable, match="timed out"):
        pooled(front, "silent", (200, {"a": 1}), timeout=2.5).get("/version")
    assert front.seen == ["GET"]


def test_a_write_whose_answer_is_lost_is_repeated_only_if_that_is_harmless(front):
    def made():
        return front.cluster.request("GET", MAPS, query={"labelSelector": "made=once"}).body["items"]

    with pytest.raises(Unreachable):
        pooled(front, "lost").create(MAPS, {"metadata": {"generateName": "retry-", "labels": {"made": "once"}}})
    [obj] = made()
    path = f"{MAPS}/{obj['metadata']['name']}"
    assert pooled(front, "lost").patch(path, {"data": {"a": "1"}})["data"] == {"a": "1"}
    with pytest.raises(Unreachable):
        pooled(front, "lost").patch(path, [{"op": "move", "from": "/data/a", "path": "/data/b"}], "json")
    assert front.seen == ["PATCH"]
    pooled(front, "lost").delete(path)
    assert (front.seen, made()) == (["DELETE", "DELETE"], [])


@pytest.mark.long
def test_each_command_outlives_faults_and_each_writer_says_where(front, empty_cluster):
    server = empty_cluster.install(APP)
    using = f'Using context "test" at {front.url}'
    register = f"register --url={server.url} --ca-file={server.ca_file}"
    writers = [register, "migrate TrainJob --settle=0", "unregister --dry-run"]
    for command in ["diff", "audit", "doctor", *writers]:
        front.faults = [THROTTLED, "dropped", None, THROTTLED]
        result = crdhook(*command.split(), f"--app={APP}", f"--kubeconfig={front.kubeconfig}")
        assert result.exit_code == 0, result.output
        assert result.stderr.startswith(f"{using}\n") == (command in writers)
        assert front.url not in result.stdout

    crd = empty_cluster.request("GET", path := f"{CRDS}/{server.crds[0]}").body
    versions = [version | {"served": version["storage"]} for version in crd["spec"]["versions"]]
    empty_cluster.request("PATCH", path, {"spec": {"versions": versions}})
    empty_cluster.settle(*server.crds)
    front.faults = [THROTTLED]
    asked = crdhook("retire", "TrainJob", "v1alpha1", f"--app={APP}", f"--kubeconfig={front.kubeconfig}", stdin="n\n")
    assert asked.stderr.startswith(f"{using}\n")
    assert f'This changes context "test" at {front.url}. Go ahead? [y/N]' in asked.stderr


def test_a_replica_logs_where_it_works(empty_cluster):
    with empty_cluster.serve(APP, "--service=default/absent") as server:
        entry = wait_for(lambda: next((each for each in server.logs() if "context" in each), None), "the context")
    assert (entry["context"], entry["server"]) == (
        "test",
        ApiClient(str(empty_cluster.kubeconfig)).target.cluster.server,
    )


@pytest.mark.long
@pytest.mark.parametrize("page_size", [1, 2, 3])
def test_a_list_that_starts_again_gives_no_object_twice(front, cluster, page_size):
    keys = ["team-a/x", "team-a/x-1", "team/a", "team/b", "team0/a"]  # in the API server's order
    for namespace, name in (key.split("/") for key in keys):
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}}, check=False)
        cluster.request("POST", jobs("v1beta1").replace("/default/", f"/{namespace}/"), job(name, "v1beta1"))
    api = ApiClient(front.kubeconfig).paced(page_size=page_size)
    crd = api.crd("trainjobs.ml.example.com")
    expired = (410, {"reason": "Expired"})
    front.faults = [None, expired, None, None, expired, None, expired]
    pages = list(api.pages(crd, "v1beta1"))
    assert [storage_key(obj) for page in pages for obj in page.items] == keys
    assert pages[0].remaining == len(keys) - page_size

    front.faults = [None, *[(410, {"metadata": {"continue": "again"}})] * 10]
    with pytest.raises(ApiError, match="410"):
        list(api.pages(crd, "v1beta1"))


def test_qps_spaces_the_requests(front, monkeypatch):
    pauses = []
    api = pooled(front).paced(qps=4)
    monkeypatch.setattr(
        "crdhook.cluster.client.time", SimpleNamespace(monotonic=lambda: 100.0, sleep=pauses.append, time=time.time)
    )
    for _ in range(3):
        api.get("/version")
    assert pauses == [0, 0.25, 0.5]
