import pytest

from crdhook.jsontree.paths import ITEMS
from crdhook.jsontree.values import MISSING
from crdhook.schema import managed_fields
from crdhook.schema.structural import Schema

HTTP = 'k:{"name":"http"}'
PORTS = [{"name": "dns", "port": 53}, {"name": "http", "port": 80}]


def entry(manager="a", operation="Apply", version="v1", **more):
    return {"manager": manager, "operation": operation, "apiVersion": f"example.com/{version}", "fieldsV1": {}} | more


def managed(entries):
    return {"metadata": {"managedFields": entries}}


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (None, []),
        ({"metadata": None}, []),
        (managed({"fieldsV1": {}}), []),
        (managed([None, {}, entry(fieldsV1=[]), entry()]), [entry()]),
    ],
)
def test_damaged_entries_are_left_out(obj, expected):
    assert managed_fields.entries(obj) == expected


def test_an_apply_entry_is_found_by_manager_and_subresource():
    obj = managed([entry(operation="Update"), entry(subresource="status"), entry()])
    assert managed_fields.applied(obj, "a", "") == entry()
    assert managed_fields.applied(obj, "a", "status") == entry(subresource="status")
    assert managed_fields.applied(obj, "b", "") is None


@pytest.mark.parametrize(
    ("left", "right", "is_one"),
    [
        (entry(), entry(version="v2", time="later"), True),
        (entry(), entry(subresource=""), True),
        (entry(operation="Update"), entry(operation="Update", time="later"), True),
        (entry(operation="Update"), entry(operation="Update", version="v2"), False),
        (entry(), entry(operation="Update"), False),
        (entry(), entry(subresource="status"), False),
        (entry(), entry("b"), False),
    ],
)
def test_identity(left, right, is_one):
    assert (managed_fields.identity(left) == managed_fields.identity(right)) is is_one


def test_entries_sort_by_operation_then_time_then_manager():
    ordered = [entry("z"), entry("b", time="1"), entry("c", time="1"), entry("a", time="2"), entry("a", "Update")]
    backwards = ordered[::-1]
    assert sorted(backwards, key=managed_fields.sort_key) == ordered


@pytest.mark.parametrize(("found", "name"), [(entry(), "v1"), ({"apiVersion": "v2"}, "v2"), ({}, "")])
def test_version_name(found, name):
    assert managed_fields.version_name(found) == name


@pytest.mark.parametrize("name", ["spec", "f:spec", ".", '{"v":1}'])
def test_any_name_survives_being_a_key(name):
    key = managed_fields.field_key(name)
    assert (key, managed_fields.field_name(key)) == (f"f:{name}", name)


@pytest.mark.parametrize(("names", "node"), [(["a"], {"f:b": {}}), (["a", "b"], {}), (["a", "c"], None)])
def test_below(names, node):
    assert managed_fields.below({"f:a": {"f:b": {}}}, *names) == node


@pytest.mark.parametrize(("node", "owned"), [({}, True), ({".": {}, "f:a": {}}, True), ({"f:a": {}}, False)])
def test_owning_a_node_itself(node, owned):
    assert managed_fields.owns_itself(node) is owned
    assert (managed_fields.with_itself(node) == node) is owned
    assert managed_fields.owns_itself(managed_fields.with_itself(node))


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ({}, {"f:a": {}}, {"f:a": {}}),
        ({"f:a": {}}, {"f:a": {}}, {"f:a": {}}),
        ({"f:a": {"f:b": {}}}, {"f:a": {"f:c": {}}}, {"f:a": {"f:b": {}, "f:c": {}}}),
        ({"f:a": {}}, {"f:a": {"f:b": {}}}, {"f:a": {".": {}, "f:b": {}}}),
        ({"f:a": {".": {}, "f:b": {}}}, {"f:a": {"f:c": {}}}, {"f:a": {".": {}, "f:b": {}, "f:c": {}}}),
        ({"f:a": 7}, {}, {"f:a": {}}),
    ],
)
def test_union(left, right, expected):
    assert managed_fields.union([left, right]) == managed_fields.union([right, left]) == expected


@pytest.mark.parametrize(
    ("fields", "members"),
    [
        ({}, []),
        ({"f:a": {"f:b": {}}, "f:c": {}}, [("f:a", "f:b"), ("f:c",)]),
        ({HTTP: {".": {}, "f:port": {}}}, [(HTTP,), (HTTP, "f:port")]),
    ],
)
def test_members_and_back(fields, members):
    assert list(managed_fields.members(fields)) == members
    assert managed_fields.from_members(members[::-1] * 2) == fields


@pytest.mark.parametrize(
    ("key", "expected"),
    [(HTTP, {"f:port"}), ('v:{"name":"http"}', {"f:name", "f:port"}), ("f:a", {"f:name", "f:port"})],
)
def test_without_item_keys(key, expected):
    assert managed_fields.without_item_keys(key, {"f:name": {}, "f:port": {}}).keys() == expected


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"f:annotations": {".": {}, "f:x": {}, "f:y": {}}}, {"f:metadata": {"f:annotations": {".": {}, "f:y": {}}}}),
        ({"f:annotations": {".": {}, "f:x": {}}, "f:labels": {}}, {"f:metadata": {"f:labels": {}}}),
        ({"f:annotations": {"f:x": {}}}, {}),
        ({"f:annotations": {}}, {}),
        ({"f:labels": {"f:x": {}}}, {"f:metadata": {"f:labels": {"f:x": {}}}}),
    ],
)
def test_without_annotations(metadata, expected):
    fields = {"f:metadata": metadata, "f:spec": {}}
    assert managed_fields.without_annotations(fields, ["x"]) == expected | {"f:spec": {}}


@pytest.mark.parametrize(
    ("key", "value", "selected"),
    [
        ("f:a", {"a": 1}, [("a", 1)]),
        ("f:a", {}, [("a", MISSING)]),
        (HTTP, PORTS, [(1, PORTS[1])]),
        ('k:{"port": 53, "name": "dns"}', PORTS, [(0, PORTS[0])]),
        (HTTP, PORTS[:1], [(ITEMS, MISSING)]),
        (HTTP, "no list", [(ITEMS, MISSING)]),
        ('v:"b"', ["a", "b"], [(1, "b")]),
        ('v:{"name":"http"}', PORTS, [(ITEMS, MISSING)]),
        ("i:1", ["a", "b"], [(1, "b")]),
        ("i:2", ["a", "b"], [(2, MISSING)]),
        ("k:{", PORTS, [(ITEMS, MISSING)]),
        ("i:x", ["a"], []),
        (".", {".": 1}, []),
    ],
)
def test_what_a_key_selects(key, value, selected):
    assert list(managed_fields.children({key: {}}, value)) == [(key, *each) for each in selected]


def test_leaves():
    fields = {"f:ports": {HTTP: {".": {}, "f:port": {}}}, "f:gone": {"f:a": {}, "f:b": {}}, "f:bare": {".": {}}}
    assert list(managed_fields.leaves(fields, {"ports": PORTS, "bare": {"a": 1}})) == [
        (("ports", 1, "port"), 80),
        (("gone",), MISSING),
        (("bare",), {"a": 1}),
    ]


KEYED = {
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["protocol", "port"],
    "items": {"type": "object", "properties": {"protocol": {"type": "string", "default": "TCP"}}},
}


@pytest.mark.parametrize(
    ("value", "openapi", "keys"),
    [
        ({"a": 1}, {}, ["f:a"]),
        ({"a": 1}, {"x-kubernetes-map-type": "atomic"}, []),
        (["a"], {}, []),
        (["a", 2], {"x-kubernetes-list-type": "set"}, ['v:"a"', "v:2"]),
        ([{"port": 80, "name": "http"}], KEYED, ['k:{"port":80,"protocol":"TCP"}']),
        ("text", {}, []),
    ],
)
def test_parts(value, openapi, keys):
    schema = Schema.read(openapi)
    assert [key for key, _, _ in managed_fields.parts(value, schema)] == keys
    assert managed_fields.is_granular(value, schema) is bool(keys)
