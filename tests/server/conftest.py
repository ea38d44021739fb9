from pathlib import Path

import pytest

from crdhook.testing.cluster_server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The hostile app, with a body limit of 4 MiB."""
    with Server(
        Path(__file__).with_name("hostile.py"), tmp_path_factory.mktemp("server"), ["--max-body=4Mi"]
    ) as served:
        yield served
        assert served.process.poll() is None
        assert served.metric("crdhook_rejected_requests_total", code="500") == 0
