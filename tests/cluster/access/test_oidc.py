"""The `oidc` auth-provider, beside kubectl. The issuer hands out a service account's token, which is a JWT too."""

import ssl
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import pytest
import trustme

from crdhook import CrdhookError
from crdhook.cluster.client import ApiClient
from crdhook.files.sources import Source
from support import wait_for
from support.desk import SECRET, Handler, b64, serving, token, whoami

ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"
EXPIRED = ".".join(["e30", b64(b'{"exp":1}'), SECRET])
USERS = """\
# Written by the login page
users:
  - name: other
    user: {{token: "other"}}
  - name: dev  # mine
    user:
      auth-provider:
        name: oidc
        config:
          client-id: kube
          client-secret: a+b
          id-token: {id_token}
          idp-certificate-authority-data: {authority}
          idp-issuer-url: {url}/
          refresh-token: {refresh_token}
"""


class Issuer(Handler):
    """Each refresh token is good once."""

    def do_GET(self):
        if self.path == "/.well-known/openid-configuration":
            self.reply(200, {"token_endpoint": f"{self.server.url}/token"})
        else:
            self.reply(404, b"")

    def do_POST(self):
        issuer, form = self.server, dict(parse_qsl(self.body().decode()))
        if issuer.wants_form:
            known = (form.get("client_id"), form.get("client_secret")) == ("kube", "a+b")
        else:
            known = self.headers["Authorization"] == f"Basic {b64(b'kube:a%2Bb')}"
        if not known or form["refresh_token"] != token(issuer.refreshes):
            self.reply(400, {"error": "invalid_grant", "error_description": form["refresh_token"]})
            return
        issuer.refreshes += 1
        tokens = {"access_token": "unused", "id_token": issuer.id_token, "refresh_token": token(issuer.refreshes)}
        self.reply(200, {name: value for name, value in tokens.items() if name != issuer.omits})


@pytest.fixture
def issuer(desk, monkeypatch):
    admin = ApiClient(str(desk.use({"token": token("root")})))
    wait_for(lambda: admin.find("/api/v1/namespaces/default"), "the default namespace")
    name = admin.create(ACCOUNTS, {"metadata": {"generateName": "oidc-"}})["metadata"]["name"]
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with serving(Issuer, tls) as server:
        server.refreshes, server.wants_form, server.omits = 0, False, None
        server.id_token = admin.create(f"{ACCOUNTS}/{name}/token", {"spec": {}})["status"]["token"]
        server.username = f"system:serviceaccount:default:{name}"
        fixed = {"url": server.url, "authority": b64(authority.cert_pem.bytes())}
        server.text = lambda id_token, refresh: USERS.format(id_token=id_token, refresh_token=token(refresh), **fixed)
        server.file = desk.write("users", server.text(EXPIRED, 0))
        config = desk.write("config", desk.config({}) | {"users": []})
        monkeypatch.setenv("KUBECONFIG", f"{config}:{server.file}")
        yield server


@pytest.mark.parametrize("wants_form", [False, True])
def test_new_tokens_are_saved_where_kubectl_finds_them(desk, issuer, wants_form):
    issuer.wants_form = wants_form
    real = issuer.file.rename(desk.folder / "dotfile")
    real.chmod(0o640)
    issuer.file.symlink_to(real)
    others = {path: path.read_bytes() for path in desk.folder.iterdir() if path.is_file()}
    assert desk.agreed()["username"] == issuer.username
    assert issuer.refreshes == 1
    after = {path: path.read_bytes() for path in desk.folder.iterdir() if path.is_file()}
    assert after == others | dict.fromkeys([real, issuer.file], issuer.text(issuer.id_token, 1).encode())
    assert issuer.file.is_symlink() and real.stat().st_mode & 0o777 == 0o640


def test_what_kubectl_refreshed_meanwhile_is_used(desk, issuer):
    assert (client := ApiClient()).target.context == "dev"
    assert desk.kubectl_user() == whoami(client)
    assert issuer.refreshes == 1


def test_two_commands_at_once_refresh_once(issuer):
    with ThreadPoolExecutor(2) as threads:
        assert {user["username"] for user in threads.map(whoami, [ApiClient(), ApiClient()])} == {issuer.username}
    assert issuer.refreshes == 1


def test_a_first_id_token_is_added_and_an_unchanged_refresh_token_kept(desk, issuer):
    issuer.omits = "refresh_token"
    desk.write("users", issuer.text("", 0).replace("          id-token: \n", ""))
    assert desk.agreed()["username"] == issuer.username
    assert sorted(issuer.file.read_text().splitlines()) == sorted(issuer.text(issuer.id_token, 0).splitlines())


def test_a_new_refresh_token_is_saved_even_without_an_id_token(desk, issuer):
    issuer.omits = "id_token"
    assert "sent no id_token" in desk.refusal()
    assert issuer.file.read_text() == issuer.text(EXPIRED, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (token(0), token("spent"), "refused the refresh token (invalid_grant); log in again"),
        ("refresh-token", "unknown", "no refresh-token"),
        ("idp-certificate-authority-data", "unknown", "certificate verify failed"),
        ("/\n          refresh", "/wrong\n          refresh", "names no token endpoint (HTTP 404)"),
        (EXPIRED, SECRET, "not a JWT"),
    ],
)
def test_a_failed_refresh_is_the_error(desk, issuer, old, new, message):
    desk.write("users", text := issuer.text(EXPIRED, 0).replace(old, new))
    assert message in desk.both_refuse()
    assert issuer.file.read_text() == text and not list(desk.folder.glob("*.lock"))


def test_the_refresh_token_is_not_spent_unless_the_next_can_be_saved(desk, issuer, monkeypatch):
    def read_only(*_):
        raise CrdhookError("cannot be written")

    monkeypatch.setattr("crdhook.cluster.login._LOCK_SECONDS", 0)
    lock = desk.write("users.lock", "")
    assert "users.lock exists" in desk.refusal()
    lock.unlink()
    monkeypatch.setattr(Source, "write", read_only)  # no file mode stops root
    assert "cannot be written" in desk.refusal()
    assert issuer.refreshes == 0
