"""Offline verdicts are the real API server's, and so are the objects that it would store."""

import platform
import random

import pytest

from crdhook import Resource
from crdhook.jsontree.values import encode
from crdhook.schema.formats import FORMATS
from support.agreement import STRICT, assert_agreement, disagreement, offline
from support.apps.zoo import install, zoo
from support.shapes import Raw, keyed

ZOOS = "/apis/test.example.com/v1/namespaces/default/zoos"

TEXTS = {
    "date": "2024-02-29|2023-02-29|0000-01-01|2024-1-2|2024-13-01",
    "date-time": "2024-01-02T03:04:05Z|2024-01-02t23:59:59.123+99:00|2024-01-02T24:00:00Z"
    "|2024-01-02T03:04:05|2024-01-02 03:04:05Z",
    "duration": "1h30m|-1.5s|0|5|3 days|1 wk|P1D|2 months|1y|h|1µs",
    "byte": "aGk=|aGk|aGVsbG8h|a===|-_-_",
    "uri": "https://u:p@example.com:80/a%20b?c#d|/path|example.com|mailto:a@b|http://a b|http://[::1]:x|/%zz|*|file:///a|//a",
    "email": 'a@example.com|A B <a@b>|a|a@|a..b@c|"a b"@c|é@é|a@b (c)|a b@c',
    "hostname": "example.com|a|a-b|ab-c|a.b|-a.com|a_b.com|münchen.de|a.c0m|example.com.",
    "ipv4": "1.2.3.4|01.2.3.004|256.1.1.1|1.2.3|::ffff:1.2.3.4|::1",
    "ipv6": "::1|1::2::3|fe80::1%eth0|::ffff:1.2.3.4|1.2.3.4|2001:DB8:0:0:0:0:0:1",
    "cidr": "10.0.0.1/8|10.0.0.0/33|10.0.0.0|::/128|::/129|010.0.0.0/08",
    "mac": "00:1a:2b:3c:4d:5e|00-1A-2B-3C-4D-5E|001a.2b3c.4d5e|00:1a:2b:3c:4d|00:1a-2b:3c:4d:5e",
    **dict.fromkeys(
        ("uuid", "uuid3", "uuid4", "uuid5"),
        "123e4567-e89b-32d3-c456-426614174000|123E4567E89B42D3A456426614174000|123e4567-e89b-52d3-8456-426614174000",
    ),
    **dict.fromkeys(("isbn", "isbn10", "isbn13"), "0321751043|0321751044|978-0321751041|978-0321751042|097522980X"),
    "password": "x",
    "bsonobjectid": "507f1f77bcf86cd799439011|507f1f77bcf86cd79943901",
    "creditcard": "4111 1111 1111 1111|4111 1111 1111 1112",
    "ssn": "000-00-0000|000000000",
    "hexcolor": "#fff|A0B1C2|#ffff",
    "rgbcolor": "rgb(0, 10,255)|rgb(0,0,256)|rgb(01,0,0)",
}
OWNER = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1", "controller": True}
METADATA = [
    *({"name": name} for name in ("A", "a_b", "a.b", "a" * 253, "a" * 254, "", 5, None)),
    *({"name": None, "generateName": prefix} for prefix in ("a-", "a.", "A-", "-")),
    *({"labels": {key: "a"}} for key in ("a.b/c", "A/c", "a/b/c", "/a", "", "a" * 64, "A_b")),
    *({"labels": {"a": value}} for value in ("", "a b", "a" * 64, 1, True, None)),
    *({"annotations": {key: "a b"}} for key in ("A.b/c", "a b")),
    *({"annotations": {"a": "x" * size}} for size in (262_143, 262_144)),
    *({"finalizers": names} for names in (["a/b"], ["a b"], ["orphan", "foregroundDeletion"], "a")),
    *({"ownerReferences": owners} for owners in ([OWNER], [OWNER, OWNER | {"uid": "2"}], [{"name": "p"}])),
    *({"creationTimestamp": time} for time in (None, "yesterday")),
    *({"ownerReferences": [OWNER | {"apiVersion": version}]} for version in ("apps/", "a/b/c", "/v1")),
    *({"ownerReferences": [OWNER | {"apiVersion": version, "kind": "Event"}]} for version in ("v1", "a/v1")),
    {"generation": -1},
    {"lables": {}},
    {"labels": None},
]
MANAGERS = [
    {},
    {"operation": "Patch"},
    {"fieldsType": "FieldsV2"},
    *({"manager": name} for name in ("a b", "a\n", "a" * 128, "a" * 129)),
    *({"subresource": "a" * size} for size in (256, 257)),
]
SPECS = [
    *({"ratio": value} for value in (0, 1, 0.5, 0.6, 2, 2.5, 2.6, 3)),
    *({"step": value} for value in (0.3, 0.35, 1, 0)),
    *({"between": value} for value in (0, 5, 7, 100, 5.5)),
    *({"big": value} for value in (2**63 - 1, 2**63, -(2**63), True)),
    *({"word": value} for value in ("éé", "ééééé", "12\n", "١٢", "a")),
    *({"memory": value} for value in (1, "1.5Gi", "1e3", "1GB", 1.5, "")),
    *({"mixed": value} for value in ("auto", 1, "1", True)),
    *({"holes": [None]}, {"ordered": [None]}, {"nothing": None}, {"colour": None}, {"limits": {"a": None}}),
    *({"ports": [{"containerPort": 1}, {"containerPort": 1, "protocol": protocol}]} for protocol in ("TCP", "UDP")),
    *(
        {"tags": ["a", "a"]},
        {"ordered": [1, 2, 1]},
        {"pair": [1]},
        {"open": {"x": {"y": None}}},
        {"open": {"known": "a"}},
    ),
    *(
        {"inner": {"apiVersion": "v1", "kind": "Pod"} | more}
        for more in (
            {},
            {"kind": None},
            {"kind": "a b"},
            {"apiVersion": "a/b/c"},
            {"metadata": {"name": "A:b"}},
            {"metadata": {"name": "a/b"}},
            {"metadata": {"x": 1}},
            *({"metadata": {"generateName": prefix}} for prefix in ("a/b", "a%", "..", "A:")),
            *({"metadata": {"generation": number}} for number in (-1, 0, 1.5)),
            *({"metadata": {"namespace": name}} for name in ("a", "A")),
            *({"metadata": {"ownerReferences": [OWNER | {"kind": kind}]}} for kind in ("Pod", "Event", "")),
            *({"metadata": {"managedFields": [{"operation": "Apply"} | entry]}} for entry in MANAGERS),
            {"metadata": {"labels": {"a": "a b"}}},
        )
    ),
]


@pytest.fixture(scope="module")
def served(api_server):
    install(api_server, zoo.crd())
    yield api_server
    api_server.remove("zoos.test.example.com")


def manifest(spec, **metadata):
    return {"apiVersion": "test.example.com/v1", "kind": "Zoo", "metadata": {"name": "a"} | metadata, "spec": spec}


def test_formats(served):
    assert TEXTS.keys() == FORMATS.keys() - {"k8s-short-name", "k8s-long-name"}
    texts = [(name, text) for name, texts in TEXTS.items() for text in [*texts.split("|"), "", "x"]]
    assert_agreement(served, zoo, ZOOS, [manifest({"formats": {name: text}}) for name, text in texts])


def test_metadata(served):
    assert_agreement(served, zoo, ZOOS, [manifest({}, **metadata) for metadata in METADATA])


def test_edges_of_the_schema(served):
    assert_agreement(served, zoo, ZOOS, [manifest(spec) for spec in SPECS])


def test_int32_is_held_to_its_range_as_from_kubernetes_1_36():
    assert not offline(zoo, manifest({"limits": {"a": 2**31 - 1}})).errors
    assert [error.path for error in offline(zoo, manifest({"limits": {"a": 2**31}})).errors] == [
        ("spec", "limits", "a")
    ]


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("k8s-short-name", ["a", "0-a", "a" * 63], ["", "A", "a.b", "a-", "a\n", "a" * 64]),
        ("k8s-long-name", ["a", "a.b-c", "a" * 253], ["", "A", "a..b", "a-.b", "a" * 254]),
    ],
)
def test_names_are_held_to_their_formats_as_from_kubernetes_1_35(tmp_path, name, valid, invalid):
    cage = adopted(tmp_path, {"a": {"type": "string", "format": name}})
    refused = [text for text in valid + invalid if offline(cage, manifest({"a": text}) | {"kind": "Cage"}).errors]
    assert refused == invalid


def adopted(tmp_path, spec):
    crd = zoo.crd()
    crd["metadata"]["name"] = "cages.test.example.com"
    crd["spec"]["names"] = {"kind": "Cage", "plural": "cages"}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": spec}}}
    crd["spec"]["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}]
    (tmp_path / "crd.json").write_bytes(encode(crd))
    return Resource.from_crd(tmp_path / "crd.json")


def test_keywords_that_models_do_not_make(api_server, tmp_path):
    pair = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
    either = [{"required": ["a"]}, {"required": ["b"]}]
    spec = {keyword: pair | {keyword: either} for keyword in ("oneOf", "anyOf", "allOf")} | {
        "not": pair | {"not": either[0]},
        "loose": {"type": "object", "additionalProperties": True},
        "closed": {"type": "object", "additionalProperties": False},
        "bare": {"type": "object"},
        "enum": {"type": "object", "nullable": True, "enum": [{}]},
    }
    values = [{}, {"a": 1}, {"a": 1, "b": 2}, {"a": {"b": 1}}, {"a": [{"b": 1}]}, {"a": None}, None]
    install(api_server, (cage := adopted(tmp_path, spec)).crd())
    objects = [manifest({name: value}) | {"kind": "Cage"} for name in spec for value in values]
    assert_agreement(api_server, cage, ZOOS.replace("zoos", "cages"), objects)
    api_server.remove("cages.test.example.com")


def test_float_is_held_to_its_range_as_from_kubernetes_1_36(tmp_path):
    cage = adopted(tmp_path, {"ratio": {"type": "number", "format": "float"}})
    errors = [offline(cage, manifest({"ratio": ratio}) | {"kind": "Cage"}).errors for ratio in (3.4e38, -3.5e38)]
    assert list(map(len, errors)) == [0, 1]


def test_bounds_are_float64_and_sets_compare_numbers_as_go_does(api_server, tmp_path, run):
    as_set = {"x-kubernetes-list-type": "set"}
    point = Raw({"a": float}, **{"x-kubernetes-map-type": "atomic"})
    fields = {
        "rounded": (Raw(int, maximum=2**53 + 1), [2**53, 2**53 + 1]),
        "negative": (Raw(int, multipleOf=-2), [4]),
        "zero": (Raw(float, multipleOf=0), [1, 1.5]),
        "numbers": (Raw([float], **as_set), [[1, 1.0], [1, 1], [0.0, -0.0], [1e20, 10**20], [1, 2]]),
        "points": (Raw([point], **as_set), [[{"a": 1}, {"a": other}] for other in (1.0, 1.5)]),
        "oneKey": (keyed({"a": float}, "a"), [[{"a": 1}, {"a": other}] for other in (1, 1.0)]),
        "twoKeys": (keyed({"a": float, "b": int}, "a", "b"), [[{"a": 1, "b": 1}, {"a": 1.0, "b": 1}]]),
    }
    if platform.machine() == "x86_64":  # Go leaves the result of an overflow to the processor
        fields["overflowing"] = Raw(int, maximum=2**63 - 1), [0, -1]
        fields["huge"] = Raw(float, maximum=1e300), [1, 1.5]
    cage = adopted(tmp_path, {name: shape.schema for name, (shape, _) in fields.items()})
    install(api_server, cage.crd())
    objects = [manifest({name: value}) | {"kind": "Cage"} for name, (_, values) in fields.items() for value in values]
    assert_agreement(api_server, cage, ZOOS.replace("zoos", "cages"), objects)

    # In a file, 1.0 is 1, because kubectl sends it so.
    (file := tmp_path / "cage.json").write_bytes(encode(manifest({"numbers": [1, 1.0]}) | {"kind": "Cage"}))
    (app := tmp_path / "app.py").write_text(f"import crdhook\nr = crdhook.Resource.from_crd('{tmp_path}/crd.json')")
    assert "spec.numbers[1]: Duplicate" in api_server.kubectl("create", "-f", str(file), check=False).stderr
    assert "spec.numbers[1]: repeats" in run("validate", "--app", app, file).stdout
    api_server.remove("cages.test.example.com")


def test_updates_are_ratcheted_alike(api_server, tmp_path):
    def schema(strict):
        number = {"type": "integer"} | ({"maximum": 5} if strict else {})
        item = {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}, "size": number}}
        keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
        return {
            "size": number,
            "atomic": {"type": "array", "items": number},
            "keyed": {"type": "array", "items": item} | keyed,
            "set": {"type": "array", "items": {"type": "integer"}}
            | ({"x-kubernetes-list-type": "set"} if strict else {}),
            "nested": item | {"required": ["name"] if strict else []},
        }

    spec = {"size": 9, "atomic": [9], "keyed": [{"name": "a", "size": 9}], "set": [1, 1], "nested": {"size": 1}}
    changes = {
        "size": [9, 8, 1],
        "atomic": [[9], [9, 1], [1]],
        "keyed": [[{"name": "b"}, {"name": "a", "size": 9}], [{"name": "b", "size": 9}], [{"name": "a", "size": 9}]],
        "set": [[1, 1], [2, 2]],
        "nested": [{"size": 1}, {"size": 2}, {"size": 2, "name": "a"}],
    }
    cages = ZOOS.replace("zoos", "cages")
    install(api_server, adopted(tmp_path, schema(strict=False)).crd())
    old = api_server.request("POST", cages, manifest(spec) | {"kind": "Cage"}).body
    cage = adopted(tmp_path, schema(strict=True))
    api_server.kubectl("patch", "crd", "cages.test.example.com", "--type=merge", "-p", encode(cage.crd()).decode())
    api_server.settle("cages.test.example.com")
    choose, verdicts = random.Random(0).choice, set()
    for _ in range(60):
        new = old | {"spec": {name: choose([spec[name], *options]) for name, options in changes.items()}}
        response = api_server.request("PUT", f"{cages}/a", new, query=STRICT, check=False)
        assert not disagreement(offline(cage, new, old), response), new["spec"]
        verdicts.add(response.status)
    assert verdicts == {200, 422}
    api_server.remove("cages.test.example.com")
