"""Models become the CRD that controller-gen would write, and the API server acts on it."""

import json
import subprocess
import sys

import pytest

import crdhook.fields
from support.apps.zoo import install, zoo

SCHEMA = zoo.crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
SPEC = SCHEMA["properties"]["spec"]["properties"]
PRESERVE = {"x-kubernetes-preserve-unknown-fields": True}
INT_OR_STRING = {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
STRING, INTEGER = {"type": "string"}, {"type": "integer"}

EXPECTED = {
    "replicas": INTEGER | {"format": "int32", "minimum": 0, "maximum": 9, "default": 1},
    "big": INTEGER | {"format": "int64", "description": "Deprecated."},
    "between": INTEGER
    | {"minimum": 0, "exclusiveMinimum": True, "maximum": 100, "exclusiveMaximum": True, "multipleOf": 5},
    "word": STRING | {"minLength": 2, "maxLength": 4, "pattern": r"^\pL+$|^\d+$"},
    "flag": {"type": "boolean", "default": False},
    "colour": STRING | {"enum": ["red", "blue"], "default": "red"},
    "level": INTEGER | {"enum": [1, 2]},
    "fixed": STRING | {"enum": ["only"]},
    "mixed": INT_OR_STRING | {"enum": ["auto", 1, 2]},
    "from": STRING,
    "tlsCA": STRING,
    "when": STRING | {"format": "date-time", "default": "2030-01-01T00:00:00Z"},
    "port": INT_OR_STRING,
    "nothing": STRING | {"nullable": True},
    "holes": {"type": "array", "items": INTEGER | {"nullable": True}},
    "tags": {"type": "array", "items": STRING, "maxItems": 3, "x-kubernetes-list-type": "set"},
    "pair": {"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 2},
    "many": {"type": "array", "items": STRING, "default": ["a"]},
    "limits": {
        "type": "object",
        "additionalProperties": INTEGER | {"format": "int32"},
        "minProperties": 1,
        "maxProperties": 2,
        "x-kubernetes-map-type": "atomic",
    },
    "range": {
        "type": "object",
        "description": "Two ends.",
        "properties": {"low": INTEGER | {"default": 0}, "high": INTEGER | {"default": 10}},
        "default": {"low": 0, "high": 5},
        "x-kubernetes-validations": [
            {"rule": "self.low <= self.high", "message": "must not be below low", "fieldPath": ".high"}
        ],
    },
    "anything": PRESERVE,
    "things": {"type": "array", "items": PRESERVE},
    "config": {"type": "object"} | PRESERVE,
    "open": {"type": "object", "properties": {"known": INTEGER}} | PRESERVE,
    "inner": {"type": "object", "x-kubernetes-embedded-resource": True} | PRESERVE,
}


@pytest.mark.parametrize("field", EXPECTED)
def test_a_field_has_exactly_these_keywords(field):
    assert SPEC[field] == EXPECTED[field]


def test_the_root_has_bare_metadata_and_never_requires_status():
    assert SCHEMA["properties"]["metadata"] == {"type": "object"}
    assert SCHEMA["required"] == ["spec"]


def test_there_is_no_noise():
    text = json.dumps(zoo.crd())
    for noise in ("title", "$ref", "$defs", "null", "examples", "readOnly", "const", '"additionalProperties": false'):
        assert noise not in text.replace("nullable", "")


def test_the_public_names():
    assert " ".join(crdhook.fields.__all__) == (
        "Cel Column Condition Conditions EmbeddedResource Format Int32 Int64 ListMap ListType MapType Nullable "
        "ObjectMeta OwnerReference PreserveUnknown Quantity Scale"
    )


def test_importing_the_package_leaves_pydantic_alone():
    subprocess.run([sys.executable, "-c", "import sys, crdhook; assert 'pydantic' not in sys.modules"], check=True)


@pytest.fixture(scope="module")
def served(api_server):
    assert install(api_server, zoo.crd()) == ""
    yield api_server
    api_server.remove("zoos.test.example.com")


def manifest(name, **spec):
    metadata = {"name": name, "labels": {"example.com/team": "keepers"}}
    return {"apiVersion": "test.example.com/v1", "kind": "Zoo", "metadata": metadata, "spec": spec}


def test_the_api_server_keeps_every_keyword(served):
    stored = json.loads(served.kubectl("get", "crd", "zoos.test.example.com", "-ojson").stdout)
    assert stored["spec"]["versions"] == zoo.crd()["spec"]["versions"]


def test_names_columns_selectors_and_scale_work(served):
    served.kubectl("create", "-f-", stdin=manifest("blue", colour="blue", tlsCA="ca"))
    served.kubectl("create", "-f-", stdin=manifest("red"))
    served.kubectl("scale", "zo", "blue", "--replicas=4")
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Up",
        "message": "",
        "lastTransitionTime": "2030-01-01T00:00:00Z",
    }
    served.kubectl(
        "patch",
        "zo",
        "blue",
        "--subresource=status",
        "--type=merge",
        "-p",
        json.dumps({"status": {"conditions": [ready]}}),
    )
    table = served.kubectl("get", "animals", "--field-selector=spec.colour=blue").stdout
    assert table.split() == ["NAME", "REPLICAS", "READY", "TEAM", "EITHER", "blue", "4", "True", "keepers", "ca"]
    assert "WHEN" in served.kubectl("get", "zoos", "-owide").stdout


def test_cel_rules_are_enforced(served):
    refused = served.kubectl("create", "-f-", stdin=manifest("cel", range={"low": 11}), check=False)
    assert "spec.range.high" in refused.stderr
    assert "must not be below low" in refused.stderr


def test_keyed_lists_merge_and_nested_metadata_survives(served):
    template = {"metadata": {"labels": {"a": "b"}}}
    for manager, port in (("one", 80), ("two", 443)):
        applied = manifest("keyed", ports=[{"containerPort": port}], template=template)
        result = served.kubectl("apply", "--server-side", f"--field-manager={manager}", "-ojson", "-f-", stdin=applied)
    spec = json.loads(result.stdout)["spec"]
    assert [port["containerPort"] for port in spec["ports"]] == [80, 443]
    assert spec["template"] == template
