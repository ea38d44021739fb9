import http.client
import http.server
import json
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from crdhook import CrdhookError
from crdhook.certs.rotation import Pair, key_pem, new_key, new_leaf, pem
from crdhook.cluster.client import ApiClient, ApiError, Unreachable
from crdhook.testing.control_plane import free_ports, write_kubeconfig
from support.rig import jobs

MAPS = "/api/v1/namespaces/default/configmaps"


def admin_of(cluster):
    config = json.loads(cluster.kubeconfig.read_text())
    server = config["clusters"][0]["cluster"]
    return server["server"], server["certificate-authority"], config["users"][0]["user"]["token"]


def test_requests_watches_and_errors(api_server):
    client = ApiClient(str(api_server.kubeconfig))
    made = client.create(MAPS, {"metadata": {"generateName": "client-"}, "data": {"big": "x" * 200_000}})
    path = f"{MAPS}/{made['metadata']['name']}"
    events = client.watch(MAPS, {"fieldSelector": f"metadata.name={made['metadata']['name']}"})
    assert next(events) == {"type": "ADDED", "object": made}
    client.patch(path, {"data": {"a": "é"}})
    assert next(events)["object"]["data"]["a"] == "é"
    events.close()
    with pytest.raises(ApiError) as refused:
        client.replace(path, made)
    assert (refused.value.status, refused.value.reason) == (409, "Conflict")
    client.delete(path)
    assert client.find(path) is None


def test_an_expired_watch_raises_410(cluster):
    with pytest.raises(ApiError) as refused:
        next(ApiClient(str(cluster.kubeconfig)).watch(jobs("v1beta1"), {"resourceVersion": "1"}))
    assert refused.value.status == 410


def test_a_replaced_token_is_read_again(api_server, tmp_path):
    url, ca_file, token = admin_of(api_server)
    (token_file := tmp_path / "token").write_text("stale")
    client = ApiClient(str(write_kubeconfig(tmp_path / "config", url, ca_file, {"tokenFile": str(token_file)})))
    with pytest.raises(ApiError, match="refused the credentials"):
        client.get(MAPS)
    token_file.write_text(token + "\n")
    assert client.get(MAPS)["kind"] == "ConfigMapList"


@pytest.mark.parametrize(
    ("content", "context", "message"),
    [(None, None, "no kubeconfig at"), ("a: [", None, "cannot use the kubeconfig"), ("", "other", "other")],
)
def test_a_bad_kubeconfig_is_one_line(tmp_path, content, context, message):
    path = tmp_path / "config"
    if content == "":
        write_kubeconfig(path, "https://127.0.0.1:1", tmp_path / "ca", {})
    elif content:
        path.write_text(content)
    with pytest.raises(CrdhookError, match=message) as raised:
        ApiClient(str(path), context).connect()
    assert "\n" not in str(raised.value)


def test_an_unreachable_cluster_is_one_line(tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca")
    url = f"https://127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(Unreachable, match=f"^cannot reach the cluster at {url}: .*refused$"):
        ApiClient(str(write_kubeconfig(tmp_path / "config", url, tmp_path / "ca", {}))).get("/version")


@contextmanager
def https_server(pair_file):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair_file)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_an_old_cluster_ca_is_verified_under_strict_defaults(tmp_path, monkeypatch):
    lenient = ssl.create_default_context

    def strict(**arguments):  # the default from Python 3.13 on
        context = lenient(**arguments)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    now, day, key, name = (
        datetime.now(UTC),
        timedelta(days=1),
        new_key(),
        x509.Name.from_rfc4514_string("CN=kubernetes"),
    )
    bare = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    old = Pair(bare.add_extension(x509.BasicConstraints(True, None), True).sign(key, hashes.SHA256()), key)
    leaf = new_leaf(old, ["127.0.0.1"], now, day)
    (tmp_path / "pair").write_bytes(pem(leaf.certificate) + key_pem(leaf.key))
    (tmp_path / "old").write_bytes(pem(old.certificate))
    trustme.CA().cert_pem.write_to_path(tmp_path / "stranger")

    with https_server(tmp_path / "pair") as port:

        def get(host, ca):
            return ApiClient(
                str(write_kubeconfig(tmp_path / "config", f"https://{host}:{port}", tmp_path / ca, {}))
            ).get("/")

        with pytest.raises(ssl.SSLCertVerificationError):
            http.client.HTTPSConnection("127.0.0.1", port, context=strict(cafile=tmp_path / "old")).connect()
        assert get("127.0.0.1", "old") == {}
        for host, ca in [("127.0.0.1", "stranger"), ("localhost", "old")]:
            with pytest.raises(Unreachable, match="certificate verify failed"):
                get(host, ca)
