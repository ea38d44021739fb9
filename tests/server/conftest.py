import pytest

from support import APPS
from support.wire import serve


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The hostile app, with a body limit of 4 MiB."""
    with serve(APPS / "hostile.py", tmp_path_factory.mktemp("server"), "--max-body=4Mi") as served:
        yield served
        assert served.process.poll() is None
        assert served.metric("crdhook_rejected_requests_total", code="500") == 0
