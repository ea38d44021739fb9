"""Real handshakes with a serving process, while its certificate folder changes as a Secret volume does."""

import itertools
import socket
import ssl

import pytest
import trustme

from support import wait_for
from support.calls import REVIEW, connect, trusting
from support.rig import APP, is_ready, logged
from support.wire import serve


class Volume:
    def __init__(self, folder):
        self.folder, self.names = folder, itertools.count()
        folder.mkdir()
        for name in ("tls.crt", "tls.key"):
            (folder / name).symlink_to(f"..data/{name}")

    def swap(self, leaf, key=None):
        (data := self.folder / f"..{next(self.names)}").mkdir()
        leaf.cert_chain_pems[0].write_to_path(data / "tls.crt")
        (key or leaf).private_key_pem.write_to_path(data / "tls.key")
        (self.folder / "..new").symlink_to(data.name)
        (self.folder / "..new").replace(self.folder / "..data")


@pytest.fixture
def ca(tmp_path):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.crt")
    return ca


def handshake(server, context):
    """The server's certificate, once it has answered: under TLS 1.3 a refusal comes after the handshake."""
    with (
        socket.create_connection(("127.0.0.1", server.port), timeout=60) as plain,
        context.wrap_socket(plain, server_hostname="localhost") as tls,
    ):
        tls.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        if not tls.recv(1):
            raise ConnectionResetError
        return ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True)).encode()


@pytest.mark.long
def test_reloading_keeps_the_last_good_pair_and_open_connections(tmp_path, ca):
    first, second, third = (ca.issue_cert("localhost") for _ in range(3))
    rsa = ca.issue_cert("localhost", key_type=trustme.KeyType.RSA)
    volume, client = Volume(tmp_path / "certs"), trusting(tmp_path / "ca.crt")
    volume.swap(first)
    with serve(APP, tmp_path) as server:
        kept = connect(server, tmp_path / "ca.crt")
        volume.swap(second, key=third)
        wait_for(lambda: logged(server, "keeping the last good pair"), "a warning")
        assert handshake(server, client) == first.cert_chain_pems[0].bytes()
        assert is_ready(server)
        assert server.metric("crdhook_certificate_reload_errors_total") == 1
        for leaf in (second, rsa, third):
            volume.swap(leaf)
            wait_for(lambda leaf=leaf: handshake(server, client) == leaf.cert_chain_pems[0].bytes(), "a reload")
        kept.request("POST", "/convert", REVIEW)
        assert kept.getresponse().status == 200


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_client_certificates_and_protocol_versions(tmp_path, ca):
    def client(issuer, version=ssl.TLSVersion.TLSv1_3):
        context = trusting(tmp_path / "ca.crt")
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
        if issuer:
            issuer.issue_cert("kube-apiserver").configure_cert(context)
        return context

    Volume(tmp_path / "certs").swap(ca.issue_cert("localhost"))
    with serve(APP, tmp_path, f"--client-ca-file={tmp_path / 'ca.crt'}") as server:
        assert handshake(server, client(ca)) == handshake(server, client(ca, ssl.TLSVersion.TLSv1_2))
        for refused in (client(None), client(trustme.CA()), client(ca, ssl.TLSVersion.TLSv1_1)):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                handshake(server, refused)
        assert is_ready(server)  # probes need no certificate
