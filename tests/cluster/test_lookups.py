"""The live reader against an API server that misbehaves. tests/e2e/test_lookups.py has the real one."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from crdhook import CrdhookError
from crdhook.admission.lookups import LookupKind, Query
from crdhook.cluster.client import ApiClient
from crdhook.cluster.lookups import LiveReader

MAPS = LookupKind("", "v1", "ConfigMap")
DISCOVERY = {"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": True}]}


@pytest.fixture
def reader(tmp_path):
    """Never answers a get, and has no last page of a list."""
    ended = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if "/configmaps/" in self.path:
                ended.wait()
                return
            page = {"metadata": {"continue": "more"}, "items": [{"data": {"a": "x" * (4 << 20)}}]}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(DISCOVERY if self.path == "/api/v1" else page).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "c", "user": {}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        reader = LiveReader(ApiClient(str(tmp_path / "config")))
        reader.discover(MAPS)
        yield reader
        ended.set()
        server.shutdown()


def test_a_read_gives_up_by_the_review_s_deadline(reader):
    with pytest.raises(CrdhookError, match=r"timed out|has run out"):
        reader.read(Query(MAPS, "default", "a"), time.monotonic() + 0.6)
    with pytest.raises(CrdhookError, match="the time for this write has run out"):
        reader.read(Query(MAPS, "default", "a"), time.monotonic())


def test_a_list_cannot_take_all_memory(reader):
    with pytest.raises(CrdhookError, match="more than 16 MiB; narrow the list"):
        reader.read(Query(MAPS), None)
