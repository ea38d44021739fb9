"""One object of a pair's kind, kept by a real API server or by a stand-in for its storage."""

import json
import shutil
from pathlib import Path

from crdhook.app.resource import kind_of
from crdhook.check.cases import stored
from crdhook.schema.validation import prune
from crdhook.testing import Client
from releases.pairs import GROUP
from support.kube import Api


def app_of(folder, release, pairs):
    """An app's file with one release of each pair."""
    shutil.copy(Path(__file__).with_name("pairs.py"), folder / "pairs.py")
    lines = [f"kind{n} = {pair!r}.resource({release})" for n, pair in enumerate(pairs)]
    (path := folder / f"release_{release}_of_{pairs[0].kind}.py").write_text(
        "\n".join(["from .pairs import Pair", *lines])
    )
    return path


def contains(whole, part):
    """Whether all that a client wrote reads the same. A release may add defaults beside it."""
    if type(part) is dict:
        return type(whole) is dict and all(contains(whole.get(key), value) for key, value in part.items())
    if type(part) is list:
        return type(whole) is list and len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


class Store:
    def __init__(self, pair):
        self.pair = pair

    def fill(self):
        written = self.pair.written()
        head = {"apiVersion": f"{GROUP}/{self.pair.writer}", "kind": self.pair.kind, "metadata": {"name": "demo"}}
        self.create(head | {"spec": written["spec"]})
        self.update(self.read(self.pair.writer) | {"status": written["status"]}, status=True)

    def touch(self, version):
        """A label, and a write to /status that changes a field which no release is about."""
        obj = self.read(version)
        obj["metadata"]["labels"] = {"touched": obj["metadata"].get("labels", {}).get("touched", "") + "x"}
        self.update(obj)
        obj = self.read(version)
        self.update(obj | {"status": obj["status"] | {"size": 2}}, status=True)
        obj = self.read(version)
        self.update(obj | {"status": obj["status"] | {"size": 1}}, status=True)

    def is_as_written(self):
        return contains(self.read(self.pair.writer), self.pair.written())

    def assert_as_written(self, when):
        assert self.is_as_written(), f"{when}: {self.pair}\n{json.dumps(self.read(self.pair.writer))}"


class Live(Store):
    def __init__(self, cluster, pair):
        super().__init__(pair)
        self.cluster = cluster

    def api(self, version):
        return Api(self.cluster, f"{GROUP}/{version}", self.pair.kind)

    def create(self, obj):
        self.cluster.request("POST", self.api(self.pair.writer).path, obj)

    def read(self, version):
        return self.api(version).get()

    def update(self, obj, status=False):
        self.api(obj["apiVersion"].rpartition("/")[2]).put(obj, "/status" * status)


class Simulated(Store):
    """Prunes and defaults where the API server does. Reviews go through the server's own code."""

    def __init__(self, pair):
        super().__init__(pair)
        self.warnings = []
        self.deploy(1)

    def deploy(self, release):
        resource = self.pair.resource(release)
        self.client, self.converter = Client(resource), kind_of(resource).converter
        self.crd, self.versions = self.converter.crd, self.converter.crd.versions

    def convert(self, obj, version):
        converted = obj if obj["apiVersion"] == f"{GROUP}/{version}" else self.client.convert(obj, version)
        return json.loads(json.dumps(prune(self.versions[version].schema, converted)[0], sort_keys=True))

    def create(self, obj):
        self._keep(self.client.create(obj))

    def read(self, version):
        return self.convert(stored(self.versions[self.pair.storage].schema, self.etcd), version)

    def update(self, obj, status=False):
        write = self.client.update_status if status else self.client.update
        self._keep(write(obj, old=self.read(obj["apiVersion"].rpartition("/")[2])))

    def _keep(self, reply):
        assert reply.allowed, (self.pair, reply.problems)
        self.warnings += reply.warnings
        metadata = reply.object["metadata"] | {"uid": "u", "resourceVersion": "1"}
        self.etcd = self.convert(reply.object | {"metadata": metadata}, self.pair.storage)
