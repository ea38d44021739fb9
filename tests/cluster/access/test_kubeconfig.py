"""Which cluster and which user a kubeconfig means, beside kubectl."""

import json
import tempfile
import time

import pytest
import yaml

from crdhook import CrdhookError
from crdhook.cluster.client import ApiClient
from support.desk import SECRET, b64, token, whoami

ALICE, BOB, ROOT = ({"token": token(name)} for name in ("alice", "bob", "root"))
CLOSED = {"server": "https://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("listed", "user"),
    [
        ("dev:prod", "alice"),
        ("prod:dev", "bob"),
        (":absent:empty::comment:nulls:dev:prod:dev:", "alice"),
        ("choice:dev:prod", "bob"),
        ("dev:namesake", "alice"),
        ("~/dev:prod", "bob"),
    ],
)
@pytest.mark.long
def test_the_first_file_wins(desk, monkeypatch, listed, user):
    desk.write("dev", desk.config(ALICE))
    desk.write("prod", desk.config(BOB, name="prod"))
    desk.write("empty", "")
    desk.write("comment", "# nothing yet\n")
    desk.write("nulls", 'clusters: null\nusers: []\ncontexts:\n-\ncurrent-context: ""\n')
    desk.write("choice", "current-context: prod\n")
    namesake = desk.config(ROOT | {"as": "mallory"}, CLOSED | {"tls-server-name": "other"})
    namesake["contexts"][0]["context"]["user"] = "prod"
    desk.write("namesake", namesake)
    monkeypatch.chdir(desk.folder)
    monkeypatch.setenv("KUBECONFIG", listed)
    assert desk.agreed()["username"] == user


def test_the_flags_come_first_and_the_home_folder_last(desk, monkeypatch):
    desk.write(".kube/config", desk.config(ROOT))
    dev, prod = desk.use(ALICE), desk.write("prod", desk.config(BOB, name="prod"))
    monkeypatch.setenv("KUBECONFIG", f"{dev}:{prod}")
    assert whoami(ApiClient(context="prod")) == desk.kubectl_user("--context=prod")
    assert whoami(ApiClient(str(prod))) == desk.kubectl_user(f"--kubeconfig={prod}")
    with pytest.raises(CrdhookError, match='no context "dev"'):
        ApiClient(str(prod), "dev").connect()
    monkeypatch.setenv("KUBECONFIG", "")
    assert desk.agreed()["username"] == "root"


@pytest.mark.parametrize("broken", ["folder", "config/below-a-file", "syntax", "manifest", "twice", "typed"])
def test_a_broken_file_is_not_passed_over(desk, monkeypatch, broken):
    (desk.folder / "folder").mkdir()
    desk.write("syntax", f"users:\n- user:\n    token: {SECRET}: x\n")
    desk.write("manifest", "apiVersion: v1\nkind: Secret\n")
    desk.write("twice", {"users": [{"name": "a", "user": ALICE}, {"name": "a", "user": BOB}]})
    desk.write("typed", {"users": [{"name": "a", "user": ROOT | {"as-groups": SECRET}}]})
    monkeypatch.setenv("KUBECONFIG", f"{desk.folder / broken}:{desk.use(ALICE)}")
    assert f"cannot use the kubeconfig {desk.folder / broken}" in desk.both_refuse()


@pytest.mark.parametrize(
    "save",
    [
        lambda config: yaml.safe_dump(config).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda config: yaml.safe_dump(config).encode("utf-16"),
        lambda config: json.dumps(config, indent="\t"),
        lambda config: yaml.safe_dump(config).replace(": dev", ": 2024-01-01"),
        lambda config: f"# mine\n---\n{yaml.safe_dump(config)}---\ncurrent-context: other\n",
    ],
    ids=["notepad", "powershell", "json", "date", "documents"],
)
def test_files_as_people_save_them(desk, save):
    desk.write("config", save(desk.config(ALICE)))
    assert desk.agreed()["username"] == "alice"


@pytest.mark.parametrize("user", [{"tokenFile": "token"}, {"client-certificate": "crt", "client-key": "../users/key"}])
def test_a_path_is_relative_to_the_file_that_holds_it(desk, monkeypatch, user):
    config = desk.config(user, {"certificate-authority": "ca"})
    for folder, name in (("users", "alice"), ("clusters", "bob"), ("elsewhere", "bob")):
        certificate, key = desk.plane.certificate(name)
        for file, content in (("token", f"{token(name)}\r\n"), ("crt", certificate), ("key", key)):
            desk.write(f"{folder}/{file}", content)
    desk.write("clusters/ca", desk.plane.ca_file.read_bytes())
    desk.write("users/config", {"users": config.pop("users")})
    desk.write("clusters/config", config)
    monkeypatch.setenv("KUBECONFIG", "../clusters/config:../users/config")
    assert desk.agreed()["username"] == "alice"


def test_inline_data_leaves_no_key_behind(desk, monkeypatch):
    certificate, key = desk.plane.certificate("carol")
    authority = {"certificate-authority": "", "certificate-authority-data": b64(desk.plane.ca_file.read_bytes())}
    desk.use({"client-certificate-data": b64(certificate), "client-key-data": b64(key), "token": ""}, authority)
    monkeypatch.setattr(tempfile, "tempdir", str(desk.folder / "elsewhere"))
    assert desk.agreed()["username"] == whoami(ApiClient())["username"] == "carol"
    assert list((desk.folder / "elsewhere").iterdir()) == []


def test_impersonation(desk):
    groups, extra = ["a, b", "équipe 一"], {"example.com/why %": ["on call", "a,b"]}
    desk.use(ROOT | {"as": "zoë", "as-uid": "7", "as-groups": groups, "as-user-extra": extra})
    expected = {"username": "zoë", "uid": "7", "groups": [*groups, "system:authenticated"], "extra": extra}
    assert desk.agreed() == expected
    with pytest.raises(CrdhookError, match=r'missing permission.*User "zoë"'):
        ApiClient().get("/api/v1/secrets")


def test_a_token_file_comes_before_a_token_and_is_read_every_minute(desk, monkeypatch):
    desk.use(ALICE | {"tokenFile": "token"})
    assert desk.agreed()["username"] == "alice"
    desk.write("token", token("bob"))
    assert desk.agreed()["username"] == whoami(client := ApiClient())["username"] == "bob"
    desk.write("token", token("root"))
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert whoami(client)["username"] == "root"


@pytest.mark.parametrize(
    "cluster",
    [{"tls-server-name": "kubernetes.default"}, {"certificate-authority": None, "insecure-skip-tls-verify": True}],
)
@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_tls_settings(desk, cluster):
    desk.use(ALICE, cluster)
    assert desk.agreed()["username"] == "alice"


@pytest.mark.parametrize(
    ("user", "cluster", "message"),
    [
        (ROOT | {"as-groups": ["a"]}, {}, "without `as`"),
        (ROOT | {"as": "a\r\nImpersonate-Group: system:masters"}, {}, "Impersonate-User header has a line break"),
        (ALICE | {"as": "bob"}, {}, "cannot impersonate"),
        ({"token": f"{SECRET}\nx"}, {}, "Authorization header has a line break"),
        ({"tokenFile": "absent"}, {}, "absent: No such file"),
        (ALICE | {"username": "a", "password": SECRET}, {}, "both a token and a username"),
        (ALICE | {"client-certificate": "config"}, {}, "either client-key or client-key-data"),
        ({"client-certificate": "config", "client-key": "config"}, {}, "must be a pair"),
        ({"auth-provider": {"name": "gcp", "config": {"access-token": token("bob")}}}, {}, 'auth-provider "gcp"'),
        (ALICE, {"tls-server-name": "other.test"}, "other.test"),
        (ALICE, {"certificate-authority": None}, "certificate verify failed"),
        (ALICE, {"certificate-authority": "absent"}, "absent"),
        (ALICE, {"certificate-authority": "config"}, "must be a PEM certificate"),
        (ALICE, {"certificate-authority-data": "eA=="}, "both certificate-authority and"),
        (ALICE, {"insecure-skip-tls-verify": True}, "and insecure-skip-tls-verify"),
        (ALICE, {"server": f"https://a:{SECRET}@127.0.0.1:1"}, "needs a server"),
    ],
)
def test_what_kubectl_refuses_is_refused_by_name(desk, user, cluster, message):
    desk.use(user, cluster)
    assert message in desk.both_refuse()


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("current-context", "no current-context"),
        ("contexts", 'no context "dev\\x1b"'),
        ("clusters", 'no cluster "dev\\x1b"'),
        ("users", 'no user "dev\\x1b"'),
    ],
)
def test_a_missing_entry_has_no_stand_in(desk, missing, message):
    """kubectl is not asked: it would try localhost:8080, or go on as nobody."""
    config = desk.config(ALICE, name="dev\x1b")
    del config[missing]
    desk.write("config", config)
    assert message in desk.refusal()


def test_a_new_login_is_taken_up_but_no_other_cluster_or_user(desk):
    desk.use({"token": token("expired")})
    (client := ApiClient()).connect()
    other_user = desk.config(ROOT, name="admin")
    other_user["clusters"] = desk.config({})["clusters"]
    other_user["contexts"] = [{"name": "dev", "context": {"cluster": "dev", "user": "admin"}}]
    changes = [desk.config(ROOT, name="prod"), desk.config(ROOT, CLOSED), desk.config(ROOT | {"as": "bob"}), other_user]
    for changed in [*changes, "a: ["]:
        desk.write("config", changed)
        with pytest.raises(CrdhookError, match="refused the credentials"):
            whoami(client)
    desk.write("config", desk.config(ALICE) | {"current-context": "prod"})
    assert whoami(client)["username"] == "alice"


def test_the_pods_account_serves_only_where_no_kubeconfig_is_named(desk, monkeypatch):
    package = "kubernetes.config.incluster_config"
    monkeypatch.setattr(f"{package}.SERVICE_TOKEN_FILENAME", str(desk.write("token", token("bob"))))
    monkeypatch.setattr(f"{package}.SERVICE_CERT_FILENAME", str(desk.plane.ca_file))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(desk.plane.port))
    monkeypatch.setattr(tempfile, "tempdir", str(desk.folder / "read-only-root"))
    assert "no kubeconfig at" in desk.refusal()
    monkeypatch.delenv("KUBECONFIG")
    assert whoami(ApiClient())["username"] == "bob"
    assert str(ApiClient().target) == f"this pod's cluster at {desk.plane.url}"
    with pytest.raises(CrdhookError, match="no kubeconfig at"):
        ApiClient(context="dev").connect()
