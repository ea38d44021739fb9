"""`crdhook docs`: its pages, and its schemas in the editors' own language server."""

import json
import subprocess

import pytest

from support import ROOT

APP = f"--app={ROOT / 'examples/postgres/conversions'}"
VALID = "apiVersion: db.example.com/v2\nkind: PostgresCluster\nmetadata: {name: a}\nspec: {replicas: 1}\n"


@pytest.fixture
def folder(run, tmp_path):
    assert run("docs", tmp_path, APP).exit_code == 0
    return tmp_path / "db.example.com"


def test_each_version_has_a_page_and_a_schema_and_the_steps_make_a_table(folder):
    stems = ["postgrescluster_v1", "postgrescluster_v2"]
    names = ["postgrescluster.md", *(f"{stem}.{suffix}" for stem in stems for suffix in ("json", "md"))]
    assert sorted(path.name for path in folder.iterdir()) == names
    changes = (folder / "postgrescluster.md").read_text()
    assert "| `spec.instances` (integer) | `spec.replicas` (integer) | Renamed |" in changes
    assert "|  | `spec.maxConnections` (integer) | Added |" in changes
    assert "| `spec.maxConnections` | integer | Default: `100`" in (folder / "postgrescluster_v2.md").read_text()


def test_it_removes_what_it_wrote_for_a_version_that_is_gone_and_touches_nothing_else(run, folder):
    (gone := folder / "postgrescluster_v0.json").write_bytes((folder / "postgrescluster_v1.json").read_bytes())
    (own := folder / "postgrescluster_notes.md").write_text("mine")
    assert run("docs", folder.parent, APP).exit_code == 0
    assert (gone.exists(), own.read_text()) == (False, "mine")
    (folder / "postgrescluster.md").write_text("mine")
    refused = run("docs", folder.parent, APP)
    assert refused.exit_code == 1 and "nothing was written" in refused.stderr


class LanguageServer:
    def __init__(self, process):
        self.process, self.opened = process, 0
        self.send(id=1, method="initialize", params={"processId": None, "rootUri": None, "capabilities": {}})
        self.receive()

    def send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self):
        size = int(self.process.stdout.readline().split()[1])
        self.process.stdout.readline()
        return json.loads(self.process.stdout.read(size))

    def complaints(self, text):
        self.opened += 1
        document = {"uri": f"file:///{self.opened}.yaml", "languageId": "yaml", "version": 1, "text": text}
        self.send(method="textDocument/didOpen", params={"textDocument": document})
        while (message := self.receive()).get("method") != "textDocument/publishDiagnostics":
            pass
        return " ".join(each["message"] for each in message["params"]["diagnostics"])


@pytest.mark.long  # it needs npm
def test_yaml_language_server_takes_the_schemas(folder):
    head = f"# yaml-language-server: $schema={(folder / 'postgrescluster_v2.json').as_uri()}\n"
    command = ["npx", "--yes", "yaml-language-server@1", "--stdio"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        server = LanguageServer(process)
        assert server.complaints(head + VALID) == ""
        assert "minimum of 1" in server.complaints(head + VALID.replace("replicas: 1", "replicas: 0"))
        assert "instances" in server.complaints(head + VALID.replace("replicas: 1", "replicas: 1, instances: 1"))
        assert "db.example.com/v2" in server.complaints(head + VALID.replace("/v2", "/v1"))
