"""Editing a document changes the lines that must change, and no comment is lost."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdhook.files.documents import read_documents
from crdhook.files.layout import comments
from crdhook.files.rewrite import rewrite
from crdhook.files.scalars import dump
from crdhook.files.sources import Source
from crdhook.jsontree.values import same, sorted_clone


def document(text):
    (only,) = read_documents(Source("test", text))
    return only


CASES = {
    "rename": (
        "a:\n    # why\n    old:   0755  # how\n    z: yes\n",
        "a:\n    # why\n    new:   0755  # how\n    z: yes\n",
    ),
    "quotes stay": ("a: 'v1'  # c\nb: \"v1\"\n", "a: 'v2'  # c\nb: \"v2\"\n"),
    "move down": ("size: 1 # c\n\nz: 1\n", "disk:\n  size: 1 # c\n\nz: 1\n"),
    "move up": ("a:\n  # why\n  b:\n    - x # c\nz: 1\n", "# why\nb:\n  - x # c\nz: 1\n"),
    "rename and change": ("z: 1\n# why\ntimeout: 1m # c\nk: 2\n", "z: 1\n# why\ntimeoutSeconds: 60 # c\nk: 2\n"),
    "in list items": (
        "a:\n- old: 1 # c\n  z: 1\n# next\n-   z: 2\n    old: 2\n",
        "a:\n- new: 1 # c\n  z: 1\n# next\n-   z: 2\n    new: 2\n",
    ),
    "first field of an item goes": ("a:\n- gone: 1\n  z: 1\n", "a:\n- z: 1\n"),
    "a dash on its own line": ("a:\n  - # c\n    old: 1\n", "a:\n  - # c\n    new: 1\n"),
    "removed": ("a: 1\n# why\ngone: # one\n  b: 1 # two\nz: 1\n", "a: 1\n# why\n# one\n# two\nz: 1\n"),
    "block text": ("old: |\n  # text\n\n  more\nz: 1\n", "new: |\n  # text\n\n  more\nz: 1\n"),
    "flow": ("a: {old: 1, z: 2} # c\n", "a: {new: 1, z: 2} # c\n"),
    "map to list": ("a:\n  k: v # c\n", "# c\na:\n  - name: k\n    value: v\n"),
    "out of a list": (
        "# why\nrule: # one\n# two\n- z: 1 # three\n\n  # four\n  a: 'x'\nk: 1\n",
        "# why\nrule: # one\n  # two\n  z: 1 # three\n\n  # four\n  a: 'x'\nk: 1\n",
    ),
    "into a list": (
        "rule: # one\n  # two\n  z: 1 # three\n  a: 'x'\nk:\n  - 1\n",
        "rules: # one\n    # two\n  - z: 1 # three\n    a: 'x'\nk:\n  - 1\n",
    ),
    "out of nested lists, renamed": (
        "outer:\n- z: 1 # a\n  inner: # b\n  - y: 1 # c\n    old: 2 # d\n  b: 3\nk: 1\n",
        "other:\n  z: 1 # a\n  inner: # b\n    y: 1 # c\n    new: 2 # d\n  b: 3\nk: 1\n",
    ),
    "a scalar into a list": ("# why\nhost: 'a' # c\nz: 1\n", "# why\nnames:\n- 'a' # c\nz: 1\n"),
    "a scalar out of a list": ("names: # b\n- 'a' # c\nz: 1\n", "# b\nhost: 'a' # c\nz: 1\n"),
    "out of a list in brackets": ("rule: [{z: 1, a: 2}] # c\nk: 1\n", "rule: {z: 1, a: 2} # c\nk: 1\n"),
    "split": ("# why\naddress: db:5432 # c\nz: 1\n", "# why\nhost: db # c\nport: 5432\nz: 1\n"),
    "a unit": ("gb: 10 # c\nz: 1\n", "size: 10Gi # c\nz: 1\n"),
    "an anchor changes with its aliases": ("a: &x\n  old: 1\nb: *x\n", "a: &x\n  new: 1\nb: *x\n"),
    "an anchor changes alone": ("a: &x\n  old: 1\nb: *x\n", "a: &x\n  new: 1\nb:\n  old: 1\n"),
    "a merge that still fits": ("a: &x {k: 1}\nb:\n  <<: *x\n  old: 2\n", "a: &x {k: 1}\nb:\n  <<: *x\n  new: 2\n"),
    "a merge that does not": ("a: &x {old: 1}\nb:\n  <<: *x\n  z: 2\n", "a: &x {old: 1}\nb:\n  z: 2\n  new: 1\n"),
    "a tagged merge": (
        "a: &x {k: 1}\nb:\n  !!merge <<: *x # c\n  old: 2\n",
        "a: &x {k: 1}\nb:\n  !!merge <<: *x # c\n  new: 2\n",
    ),
    "colons in brackets": ("old: [fd00::, a:] # c\nz: [b:] # d\n", "new: [fd00::, a:] # c\nz: ['b:', 'c?'] # d\n"),
    "an escaped quote": ('old: "it\\\'s # text" # c\nz: 1\n', 'new: "it\\\'s # text" # c\nz: 1\n'),
    "crlf, no final newline": ("old: 1\r\nz: 2", "new: 1\r\nz: 2"),
    "cr": ("old: 1 # c\rz: 2\r", "new: 1 # c\rz: 2\r"),
    "non-ascii": ("é🚀: 1 # ü\nz: 🚀 # c\n", "ü: 1 # ü\nz: é # c\n"),
    "json": ('{\n\t"old": "é",\n\t"z": 2\n}', '{\n\t"new": "é",\n\t"z": 2\n}'),
}


@pytest.mark.parametrize("name", CASES)
def test_the_edit_is_minimal(name):
    before, after = CASES[name]
    assert rewrite(document(before), document(after).root.value) == after


@pytest.mark.parametrize("name", [name for name in CASES if "a list" in name or "nested lists" in name])
def test_a_value_that_only_moves_keeps_its_order(name):
    before, after = CASES[name]
    assert rewrite(document(before), sorted_clone(document(after).root.value)) == after


def test_when_an_anchor_goes_the_document_is_written_anew_with_its_comments():
    text = rewrite(document("gone: &x [1] # why\nb: *x\nc: 1\n"), {"b": [1], "c": 2})
    assert (document(text).root.value, list(comments(text).values())) == ({"b": [1], "c": 2}, ["# why"])


def test_a_unicode_line_break_does_not_confuse_the_comments():
    assert rewrite(document("old: 1 # a\u2028z: 2 # b\n"), {"new": 1, "z": 2}) == "# a\n# b\nnew: 1\nz: 2\n"


KEYS = st.sampled_from(["a", "ab", "abc", "on", "x y", "1"])
LEAVES = st.sampled_from([None, True, 1, 2, 0.5, "", "a", "8.0", "a # b", "- a", "two\nlines\n", " x\n# y", {}, []])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=8
)
OBJECTS = st.dictionaries(KEYS, VALUES, min_size=1)


@pytest.mark.long
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(OBJECTS, OBJECTS, st.booleans())
def test_any_edit_reads_back_and_keeps_every_comment(old, new, related):
    new = old | new if related else new
    lines = dump(old).splitlines()
    commented = [f"{line} # c{n}" if re.search(r"(:|[:-] [0-9a-z.]+)$", line) else line for n, line in enumerate(lines)]
    before = "# top\n" + "\n".join(commented) + "\n# end\n"
    after = rewrite(document(before), new)
    assert same(document(after).root.value, new)
    assert sorted(comments(after).values()) == sorted(comments(before).values())
    assert after.endswith("# end\n")  # so the lines were edited, and the document was not written anew
