"""What docs/troubleshooting.md quotes under "crdhook says" is still in the source."""

import ast
import re

from support import ROOT


def quoted_fragments():
    """The code spans in the first column of those tables, cut at each `…`."""
    page = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8")
    for table in re.findall(r"^\| crdhook says .*\n((?:\|.*\n)+)", page, re.MULTILINE):
        for row in table.splitlines():
            for message in re.findall(r"`(.*?)`", row.split("|")[1]):
                yield from filter(None, map(str.strip, message.split("…")))


def strings_in_the_package():
    """Its string literals and the fixed parts of its f-strings, but not its docstrings or comments."""
    for path in ROOT.glob("webhook/crdhook/**/*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                yield node.value


def test_each_quoted_message_is_in_the_source():
    fragments, source = list(quoted_fragments()), "\n".join(strings_in_the_package())
    assert len(fragments) > 20
    assert [fragment for fragment in fragments if fragment not in source] == [], "update docs/troubleshooting.md"
