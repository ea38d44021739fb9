"""A user's kubeconfig files, and a real API server that tells kubectl and crdhook who they are."""

import base64
import http.server
import json
import subprocess
import threading
from contextlib import contextmanager

import pytest
import yaml

from crdhook import CrdhookError
from crdhook.cluster.client import ApiClient
from crdhook.testing.control_plane import ControlPlane

WHOAMI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
SECRET = "s3cret"
"""In every credential, so that a test can tell if one is printed."""


def b64(data):
    return base64.b64encode(data).decode()


def token(name):
    return f"{SECRET}-{name}"


def whoami(client):
    return client.create(WHOAMI, REVIEW)["status"]["userInfo"]


class Plane(ControlPlane):
    """Also knows client certificates, and the tokens of alice, bob and root."""

    def __init__(self, folder, clients):
        super().__init__(folder)
        self.clients = clients

    def _start(self, name, *arguments):
        if name == "kube-apiserver":
            with (self.folder / "tokens.csv").open("a") as tokens:
                tokens.write(f"{token('alice')},alice,2\n{token('bob')},bob,3\n{token('root')},root,4,system:masters\n")
            self.clients.cert_pem.write_to_path(self.folder / "clients.crt")
            arguments = (*arguments, f"--client-ca-file={self.folder / 'clients.crt'}")
        super()._start(name, *arguments)

    def certificate(self, name):
        issued = self.clients.issue_cert(f"{name}.test", common_name=name)
        return issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()


class Desk:
    def __init__(self, plane, folder):
        self.plane, self.folder = plane, folder
        self.cluster = {"server": plane.url, "certificate-authority": str(plane.ca_file)}

    def write(self, file, content):
        (path := self.folder / file).parent.mkdir(parents=True, exist_ok=True)
        content = yaml.safe_dump(content) if isinstance(content, dict) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def config(self, user, cluster=None, name="dev"):
        return {
            "clusters": [{"name": name, "cluster": self.cluster | (cluster or {})}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }

    def use(self, user, cluster=None):
        return self.write("config", self.config(user, cluster))

    def kubectl(self, *flags):
        command = [self.plane.programs["kubectl"], "create", "--raw", WHOAMI, "-f", "-", *flags]
        return subprocess.run(command, input=json.dumps(REVIEW), capture_output=True, text=True, timeout=120)

    def kubectl_user(self, *flags):
        done = self.kubectl(*flags)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["status"]["userInfo"]

    def agreed(self):
        """The user that the API server takes both kubectl and crdhook for."""
        user = whoami(ApiClient())
        assert user == self.kubectl_user()
        return user

    def refusal(self):
        with pytest.raises(CrdhookError) as raised:
            whoami(ApiClient())
        message = str(raised.value)
        assert message.isprintable() and SECRET not in message
        return message

    def both_refuse(self):
        assert self.kubectl().returncode == 1
        return self.refusal()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def reply(self, status, body, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler, tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
