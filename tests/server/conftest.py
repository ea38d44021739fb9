import pytest

from crdhook.testing.control_plane import Server
from support import APPS


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The hostile app, with a body limit of 4 MiB."""
    with Server(APPS / "hostile.py", tmp_path_factory.mktemp("server"), ["--max-body=4Mi"]) as served:
        yield served
        assert served.process.poll() is None
        assert served.metric("crdhook_rejected_requests_total", code="500") == 0
