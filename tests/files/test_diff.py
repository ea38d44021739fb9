import re

from hypothesis import given, settings
from hypothesis import strategies as st

from crdhook.files.rewrite import unified_diff


def patched(old, diff):
    lines, result, copied = old.splitlines(keepends=True), [], 0
    for line in diff.replace("\n\\ No newline at end of file\n", "\0").replace("\0", "\0\n").splitlines()[2:]:
        text = line[1:-1] if line.endswith("\0") else f"{line[1:]}\n"
        if hunk := re.match(r"@@ -(\d+)", line):
            result += lines[copied : int(hunk[1]) - 1]
            copied = int(hunk[1]) - 1
            continue
        if line[0] in " -":
            assert lines[copied] == text
            copied += 1
        if line[0] in " +":
            result.append(text)
    return "".join(result + lines[copied:])


TEXTS = st.lists(st.sampled_from(["a", "b", "c", "d", "---", " "]), min_size=1, max_size=30).map("\n".join)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(TEXTS, TEXTS, TEXTS)
def test_the_diff_turns_the_old_text_into_the_new(shared, old, new):
    old, new = f"{old}\n{shared}\n{old}", f"{new}\n{shared}\n{new}"
    assert patched(old, unified_diff(old, new, "f")) == new


def test_among_many_equal_documents_only_the_changed_lines_show():
    document = "---\nkind: Job\nspec:\n  old: 1\n  image: a\n"
    diff = unified_diff(document * 500, document.replace("  old: 1\n", "  new:\n    size: 1\n") * 500, "f")
    changed = [line for line in diff.splitlines()[2:] if line[0] in "+-"]
    assert changed == ["-  old: 1", "+  new:", "+    size: 1"] * 500
