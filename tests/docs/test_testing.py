"""The tests shown in docs/testing.md, run as they stand."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/testing.md").read_text()
exec("\n".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)))


def test_the_error_shown_is_the_one_printed(run, tmp_path):
    (tmp_path / "app.py").write_text("from support.apps.broken import crashes\nmade = crashes()")
    shown = re.search(r"^error: .*?(?=^```)", PAGE, re.DOTALL | re.MULTILINE)[0]
    assert shown in run("check", "--app", tmp_path / "app.py").stdout
