import pytest

from crdhook import added, function, rename
from sketch import edited, stepped

UNKEYED = stepped({"l": [{"n": str}]}, {"l": [{"n": str, "h": int}]}, added("spec.l[*].h"))
KEYED = stepped(
    {"l": [{"id": str, "v": int}, "id"]},
    {"l": [{"n": str, "v": int, "h": int}]},
    rename("spec.l[*].id", "spec.l[*].n"),
    added("spec.l[*].h"),
)


def hidden(names):
    return {"l": [{"n": name, "h": index} for index, name in enumerate(names)]}


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        ("abc", "cab", [2, 0, 1]),
        ("abc", "xabc", [None, 0, 1, 2]),
        ("abc", "ac", [0, 2]),
        ("abc", "axc", [0, None, 2]),
        ("abc", "xyc", [None, None, 2]),
        ("aab", "baa", [2, 0, 1]),
        ("aab", "ab", [None, 2]),
        ("abc", "", []),
    ],
)
def test_items_without_keys_match_by_content(before, after, kept):
    result = edited(UNKEYED, "v2", hidden(before), {"l": [{"n": name} for name in after]})
    assert [(item["n"], item.get("h")) for item in result["l"]] == list(zip(after, kept, strict=True))


@pytest.mark.parametrize(("after", "kept"), [("cab", [2, 0, 1]), ("axc", [0, None, 2]), ("xb", [None, 1])])
def test_keyed_items_match_by_the_editors_keys_whatever_else_changed(after, kept):
    result = edited(KEYED, "v2", hidden("abc"), {"l": [{"id": name, "v": 9} for name in after]})
    assert [item.get("h") for item in result["l"]] == kept


def test_numbers_that_the_api_server_respells_still_match():
    resource = stepped({"l": [{"f": float}]}, {"l": [{"f": float, "h": int}]}, added("spec.l[*].h"))
    result = edited(resource, "v2", {"l": [{"f": 1.0, "h": 0}, {"f": 1e20, "h": 1}]}, {"l": [{"f": 10**20}, {"f": 1}]})
    assert [item["h"] for item in result["l"]] == [1, 0]


def test_stale_entries_are_sorted_out_in_a_few_conversions_however_long_the_list():
    calls = []

    def down(obj):
        calls.append(None)
        for item in obj["spec"]["l"]:
            if item.get("fast"):
                item["mode"] = "fast"

    older, newer = {"l": [{"n": int, "mode": str}, "n"]}, {"l": [{"n": int, "mode": str, "fast": bool, "h": int}, "n"]}
    resource = stepped(older, newer, function(lambda _: None, down, ["spec.l[*].fast"]), added("spec.l[*].h"))
    before = [{"n": n, "mode": "fast", "fast": True, "h": n} for n in range(600)]
    after = [{"n": n, "mode": "slow" if n % 2 else "fast"} for n in range(600)]
    result = edited(resource, "v2", {"l": before}, {"l": after})
    assert result["l"] == [after[n] | {"h": n} if n % 2 else before[n] for n in range(600)]
    assert len(calls) < 15
