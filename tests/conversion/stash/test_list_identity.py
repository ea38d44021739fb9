import pytest

from crdhook import DefinitionError, added, function, keyed_by, list_to_map, rename
from crdhook.app.resource import kind_of
from crdhook.testing import assert_laws
from support.sketch import STASH, edited, stash_of, stepped, there, thing, things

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


def listed(fields, *rules):
    """A list without keys, whose items have `secret` in v2 only."""
    return stepped({"l": [fields]}, {"l": [fields | {"secret": int}]}, *rules, added("spec.l[*].secret"))


def followed(resource, before, after):
    """For each item after a v1 client's edit, the earlier item whose secret it has; and what became of the others."""
    spec = {"l": [item | {"secret": index} for index, item in enumerate(before)]}
    written, events = there(resource, "v2", spec) | {"spec": {"l": after}}, []
    result = kind_of(resource).converter.convert(written, "v2", events)["spec"]["l"]
    assert [{key: value for key, value in item.items() if key != "secret"} for item in result] == after
    fates = [event.kind for event in events if event.kind in ("replaced", "dropped")]
    return [item.get("secret") for item in result], fates


@pytest.mark.parametrize("key", ["name", "id", "key", "type"])
def test_a_natural_key_holds_through_any_number_of_edits(key):
    before = [{key: name, "x": f"old {name}"} for name in "abc"]
    after = [{key: name, "x": "new", "y": name} for name in "czab"]
    assert followed(listed({key: str, "x": str, "y": str}), before, after) == ([2, None, 0, 1], [])


def test_a_natural_key_may_have_that_name_in_the_editors_version_only():
    rules = rename("spec.l[*].name", "spec.l[*].task"), added("spec.l[*].h")
    resource = stepped({"l": [{"name": str, "x": int}]}, {"l": [{"task": str, "x": int, "h": int}]}, *rules)
    before = [{"task": name, "x": 0, "h": index} for index, name in enumerate("ab")]
    result = edited(resource, "v2", {"l": before}, {"l": [{"name": "b", "x": 1}, {"name": "a", "x": 2}]})
    assert [item["h"] for item in result["l"]] == [1, 0]


NAMED = listed({"name": str, "type": str, "image": str, "resources": {"cpu": int}})
A, B = {"name": "a", "image": "one"}, {"name": "b", "image": "two"}


@pytest.mark.parametrize(
    ("before", "after", "kept", "fates"),
    [
        ([A, B], [A, {"name": "z", "image": "other"}], [0, None], ["dropped"]),
        ([A, B], [A, B | {"name": "z"}], [0, None], ["dropped"]),
        ([A], [{"name": "z"}], [None], ["dropped"]),
        ([A, B], [B | {"image": "new"}], [1], ["replaced"]),
        ([A, B], [A | {"resources": {}}, B | {"resources": {}}], [0, 1], []),
        ([A, B], [A | {"image": "new"}, B, A], [None, 1, 0], []),
        (
            [{"type": "t", "image": "one"}],
            [{"type": "t", "image": "two"}, {"type": "t", "image": "one"}],
            [None, 0],
            [],
        ),
        ([A, A | {"image": "two"}, B], [B | {"image": "new"}, A | {"image": "two"}, A], [2, 1, 0], []),
    ],
    ids=["replaced?", "renamed?", "the only one?", "removed", "Go client", "copied", "type repeats", "name repeats"],
)
def test_items_with_a_natural_key(before, after, kept, fates):
    assert followed(NAMED, before, after) == (kept, fates)


TRIES = ({"type": "integer", "default": 3},)
PLAIN = listed({"host": str, "port": int, "tls": bool, "tries": TRIES, "more": {"path": str}})
X, Y = {"host": "x", "port": 80}, {"host": "y", "port": 80}


@pytest.mark.parametrize(
    ("before", "after", "kept", "fates"),
    [
        ([X, Y], [Y | {"port": 1}, X | {"port": 2}], [None, None], ["dropped"] * 2),
        ([X, Y], [Y, {"host": "z"}, X], [1, None, 0], []),
        ([X, Y], [X | {"more": {}, "tls": False}, Y | {"more": {}, "tls": False}], [0, 1], []),
        ([X, X], [X | {"more": {}}, X | {"more": {}}], [0, 1], []),
        ([X | {"tls": False}, Y | {"tls": False}], [X, Y], [0, 1], []),
        ([X, Y], [X], [0], ["replaced"]),
        ([X, Y], [X, {"host": "z", "port": 80}], [0, None], ["dropped"]),
        ([{"host": "x", "tries": 3, "tls": True}], [{"host": "z", "tries": 3, "tls": True}], [None], ["dropped"]),
        ([X, {"host": "y", "port": 81}], [X | {"port": 81}, {"host": "y", "port": 80}], [None, None], ["dropped"] * 2),
        ([X], [X | {"port": 1}, X | {"port": 2}], [None, None], ["dropped"]),
    ],
    ids=[
        "all edited and moved",
        "moved and inserted",
        "a Go client adds empty values",
        "to equal items too",
        "and leaves out others",
        "removed",
        "shares only what all share",
        "shares only a default and a flag",
        "values swapped",
        "two could be it",
    ],
)
def test_items_with_no_key_are_found_unedited_or_are_in_doubt(before, after, kept, fates):
    assert followed(PLAIN, before, after) == (kept, fates)


def test_keyed_by_declares_the_key():
    resource = listed({"name": str, "host": str, "port": int}, keyed_by("spec.l", "host", "port"))
    before = [{"name": "a"} | X, {"name": "b"} | X | {"port": 81}]
    after = [{"name": "a"} | X | {"port": 81}, {"name": "c"} | X, {"name": "b"} | Y]
    assert followed(resource, before, after) == ([1, 0, None], [])
    assert_laws(resource, count=100)


def test_keyed_by_in_one_step_holds_in_the_others_by_their_names():
    resource = things(
        {"l": [{"n": int, "x": int}]}, {"m": [{"o": int, "x": int}]}, {"m": [{"o": int, "x": int, "h": int}]}
    )
    resource.step("v2", "v3", added("spec.m[*].h"))
    resource.step("v1", "v2", keyed_by("spec.l", "n"), rename("spec.l", "spec.m"), rename("spec.m[*].n", "spec.m[*].o"))
    old = there(resource, "v3", {"m": [{"o": 1, "x": 1, "h": 1}, {"o": 2, "x": 2, "h": 2}]}, "v1")
    result = resource.convert(old | {"spec": {"l": [{"n": 2, "x": 1}, {"n": 1, "x": 2}]}}, "v3")
    assert [item["h"] for item in result["spec"]["m"]] == [2, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("spec.l",), "needs each key as its own string"),
        (("spec.l", ["host"]), "needs each key as its own string"),
        (("spec.m", "host"), "spec.m does not exist in v1"),
        (("spec.l[*].host", "x"), r"spec.l\[\*\].host is not a list in v1"),
        (("spec.l", "hots"), "the items have no field hots in v1; they have host"),
        (("spec.l", "secret"), "the items have no field secret in v1"),
    ],
)
def test_a_wrong_keyed_by_is_an_error_at_load(arguments, message):
    with pytest.raises(DefinitionError, match=message):
        listed({"host": str}, keyed_by(*arguments))


@pytest.mark.parametrize("names", ["x", "xx", "zxzx"])
def test_an_entry_outlives_unrelated_hidden_items_of_its_list(names):
    older = {"routes": [{"name": str, "far": {"host": str}, "login": {"host": str}}]}
    newer = {"routes": {"*": {"remote": {"host": str, "url": str, "auth": {"host": str, "id": str}}}}}
    door = stepped(
        older,
        newer,
        list_to_map("spec.routes", key="name", value=None),
        rename("spec.routes.*.far", "spec.routes.*.remote"),
        rename("spec.routes.*.login", "spec.routes.*.remote.auth"),
        added("spec.routes.*.remote.url", "spec.routes.*.remote.auth.id"),
    )
    new = door.convert(thing("v1", {"routes": [{"name": name} for name in names]}), "v2")
    new["spec"]["routes"]["k"] = {"remote": {"url": "A", "auth": {"id": "c"}}}
    old = door.convert(new, "v1")
    assert door.convert(old, "v2")["spec"] == new["spec"]
    old["spec"]["routes"].append({"name": "a"})
    assert door.convert(old, "v2")["spec"]["routes"] == new["spec"]["routes"] | {"a": {}}


def test_what_only_helps_to_match_items_makes_way_when_room_is_short():
    spec = {"l": [{"host": f"host-{n}", "port": n, "secret": n} for n in range(1, 20)]}
    full = len(stash_of(there(PLAIN, "v2", spec)))
    tight = thing("v2", spec, annotations={"big": "x" * (262_144 - len(STASH) - full)})
    assert "traits" not in stash_of(PLAIN.convert(tight, "v1"))
    assert PLAIN.convert(PLAIN.convert(tight, "v1"), "v2") == tight
