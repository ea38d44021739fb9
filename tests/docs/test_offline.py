"""The examples in docs/models.md, docs/testing.md and examples/README.md do what the pages say."""

import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from support import ROOT, main
from support.app_files import resources_of
from support.apps.zoo import install


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert found
    return found


def test_models(api_server, tmp_path):
    (app := tmp_path / "cache.py").write_text(blocks("docs/models.md", "python")[0])
    (cache,) = resources_of(app)
    assert install(api_server, cache.crd()) == ""
    api_server.remove("caches.example.com")


def test_offline(crdhook):
    Path("job.yaml").write_text(blocks("docs/testing.md", "yaml")[0])
    for block in blocks("docs/testing.md", "console"):
        command, _, output = block.partition("\n")
        printed = crdhook(*shlex.split(command)[2:]).output.replace(f"{ROOT}/", "")
        assert re.sub(r"\.py:\d+", "", printed) == re.sub(r"\.py:\d+", "", output)


def test_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    for command in blocks("examples/README.md", "sh")[0].splitlines():
        result = CliRunner().invoke(main, shlex.split(command)[1:])
        assert result.exit_code == 0, result.output
