"""Proxies, beside kubectl. Only the test's proxy ever sees the name `api.test`, and it dials loopback."""

import select
import socket
import ssl
from contextlib import suppress

import pytest
import trustme

from crdhook import CrdhookError
from crdhook.cluster.client import ApiClient
from crdhook.cluster.connection import proxy_for
from crdhook.cluster.kubeconfig import ClusterEntry
from support.desk import SECRET, Handler, b64, serving, token

ALICE = {"token": token("alice")}
CLOSED = "http://127.0.0.1:1"


class Tunnel(Handler):
    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", self.server.upstream)) as upstream, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {self.connection: upstream, upstream: self.connection}
            while data := (source := select.select(list(peers), [], [])[0][0]).recv(1 << 16):
                peers[source].sendall(data)

    def do_POST(self):
        """A server without TLS is not tunnelled to."""
        self.body()
        sent = {name.title(): self.headers.get_all(name) for name in self.headers}
        names = ("Authorization", "Impersonate-User", "Impersonate-Group", "Host")
        self.reply(200, {"status": {"userInfo": {name: sent.get(name) for name in names}}})


@pytest.fixture
def proxy(desk):
    with serving(Tunnel) as server:
        server.seen, server.upstream = [], desk.plane.port
        yield server


def remote(desk):
    return {"server": f"https://api.test:{desk.plane.port}", "tls-server-name": "kubernetes"}


def test_proxy_url_is_used_whatever_the_environment_says(desk, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", CLOSED)
    monkeypatch.setenv("NO_PROXY", "*")
    desk.use(ALICE, {"proxy-url": proxy.url.replace("//", "//me%40corp:p%C3%A4ss%2F@")})
    assert desk.agreed()["username"] == "alice"
    assert proxy.seen == [(f"127.0.0.1:{desk.plane.port}", f"Basic {b64('me@corp:päss/'.encode())}")] * 2


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy"])
def test_the_environments_proxy(desk, proxy, monkeypatch, variable):
    monkeypatch.setenv("https_proxy", CLOSED)
    monkeypatch.setenv("HTTP_PROXY", CLOSED)
    monkeypatch.setenv(variable, proxy.url.replace("http://", "me:pw@"))
    monkeypatch.setenv("NO_PROXY", ".api.test, pi.test, api.test:1")
    desk.use(ALICE, remote(desk))
    assert desk.agreed()["username"] == "alice"
    assert proxy.seen == [(f"api.test:{desk.plane.port}", f"Basic {b64(b'me:pw')}")] * 2


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_not_sent_to_the_environments_proxy(desk, monkeypatch, host):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://127.0.0.1:1")
    desk.use(ALICE, remote(desk) | {"server": f"https://{host}:{desk.plane.port}"})
    assert desk.agreed()["username"] == "alice"


def test_an_https_proxy_is_checked_against_the_clusters_ca(desk):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    desk.write("both", desk.plane.ca_file.read_bytes() + authority.cert_pem.bytes())
    with serving(Tunnel, tls) as proxy:
        proxy.seen, proxy.upstream = [], desk.plane.port
        desk.use(ALICE, {"proxy-url": proxy.url, "certificate-authority": "both"})
        assert desk.agreed()["username"] == "alice"
        desk.use(ALICE, {"proxy-url": proxy.url})
        assert "certificate verify failed" in desk.both_refuse()
    assert len(proxy.seen) == 2


@pytest.mark.parametrize("server", ["http://api.test:80", "api.test:80"])
def test_without_tls_impersonation_is_sent_and_credentials_are_not(desk, proxy, server):
    desk.use(ALICE | {"as": "bob", "as-groups": ["a", "b"]}, {"server": server, "proxy-url": proxy.url})
    sent = {"Authorization": None, "Impersonate-User": ["bob"], "Impersonate-Group": ["a", "b"]}
    assert desk.agreed() == sent | {"Host": ["api.test:80"]}


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"socks5://me:{SECRET}@127.0.0.1:1", "proxy-url names a socks5 proxy, which crdhook cannot use"),
        (f"http://me:{SECRET}@127.0.0.1:1", f"through the proxy {CLOSED}: "),
        (f"http://me:{SECRET}/@127.0.0.1:1", "proxy-url must be of the form"),
        (f"ftp://me:{SECRET}@127.0.0.1:1", "proxy-url must be of the form"),
    ],
)
def test_an_unusable_proxy_is_named_and_not_bypassed(desk, url, message):
    desk.use(ALICE, {"proxy-url": url})
    assert message in desk.refusal()


def test_socks_in_the_environment_is_refused_by_name(desk, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5h://127.0.0.1:1")
    desk.use(ALICE, remote(desk))
    with pytest.raises(CrdhookError, match="HTTPS_PROXY names a socks5h proxy"):
        ApiClient().connect()


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "api.test", False),
        ("x, *", "api.test", True),
        ("API.test", "api.test", True),
        ("test", "api.test", True),
        ("*.test", "api.test", True),
        (".test:443", "api.test", True),
        ("api.test:443", "api.test:6443", False),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("2.7", "192.0.2.7", False),
        ("[2001:db8::1]:443", "[2001:db8::1]", True),
        ("", "[::1]", True),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, host, direct):
    """Only the choice is made: nothing is dialled."""
    monkeypatch.setenv("HTTPS_PROXY", CLOSED)
    monkeypatch.setenv("no_proxy", no_proxy)
    assert (proxy_for(ClusterEntry(server=f"https://{host}")) is None) == direct
