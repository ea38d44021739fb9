"""The lint refuses the CRDs that the real API server refuses, and accepts the others."""

import os
import random
import re

import pytest

from crdhook import DefinitionError
from support.agreement import STRICT
from support.app_files import at_level, checked
from support.kube import CRDS
from support.shapes import Raw, crd, keyed, schema
from support.sketch import from_crd

RANDOM_SCHEMAS = int(os.environ.get("CRDHOOK_LINT_SCHEMAS", "200"))
TYPE_CHOICE = [{"type": "integer"}, {"type": "string"}]
POD = {"apiVersion": "v1", "kind": "Pod"}
SCALE = {"specReplicasPath": ".spec.a", "statusReplicasPath": ".status.a"}
EXTENSIONS = {
    "embedded": "embedded-resource",
    "preserve": "preserve-unknown-fields",
    "either": "int-or-string",
    "list_type": "list-type",
    "keys": "list-map-keys",
    "map_type": "map-type",
    "rules": "validations",
}


def node(shape=None, **keywords):
    """A `Raw` that takes the x-kubernetes extensions by short names."""
    return Raw(shape, **{f"x-kubernetes-{EXTENSIONS[k]}" if k in EXTENSIONS else k: v for k, v in keywords.items()})


def field(shape=None, **keywords):
    return crd(v1={"a": node(shape, **keywords)})


def version(**entry):
    made = crd(v1={"a": int, "b": str, "c": [int], "d": {str: str}})
    made["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = schema({"a": int})
    made["spec"]["versions"][0] |= entry
    return made


def root(shape=None, status=False, **keywords):
    return version(
        schema={"openAPIV3Schema": node(shape, **keywords).schema}, subresources={"status": {}} if status else {}
    )


def named(name="things.example.com", annotations=None, **spec):
    return version() | {"metadata": {"name": name, "annotations": annotations}, "spec": version()["spec"] | spec}


def names(**given):
    return named(names={"kind": "Thing", "plural": "things"} | given)


def approved(text):
    return named("things.a.k8s.io", {"api-approved.kubernetes.io": text}, group="a.k8s.io")


def column(**given):
    return version(additionalPrinterColumns=[{"name": "A", "type": "integer", "jsonPath": ".spec.a"} | given])


def selectable(*paths):
    return version(selectableFields=[{"jsonPath": path} for path in paths])


def rule(**entry):
    return field({"b": {str: str}, "c": [int]}, rules=[{"rule": "true"} | entry])


def in_metadata(**fields):
    return field({"metadata": fields}, embedded=True)


REFUSED = [
    # Names
    ("metadata.name must be", named("thing.example.com")),
    ("domain name", named("things.example", group="example")),
    ("'T' in shortNames", names(shortNames=["T"])),
    ("'a b' in listKind", names(listKind="A b")),
    ("listKind must differ", names(listKind="Thing")),
    ("'V1' in versions", version(name="V1")),
    ("belongs to Kubernetes", named("things.k8s.io", group="k8s.io")),
    ("belongs to Kubernetes", approved("yes")),
    ("preserveUnknownFields must be false", named(preserveUnknownFields=True)),
    # A version's options
    ("deprecationWarning", version(deprecationWarning="old")),
    ("deprecationWarning", version(deprecated=True, deprecationWarning="")),
    ("deprecationWarning", version(deprecated=True, deprecationWarning="a\nb")),
    ("starts with a dot", column(jsonPath="spec.a")),
    ("needs a name", column(name="")),
    ("needs a format", column(format="uuid")),
    ("priority: must be of type integer", column(priority="1")),
    ("statusReplicasPath needs", version(subresources={"scale": {"specReplicasPath": ".spec.a"}})),
    ("specReplicasPath needs", version(subresources={"scale": SCALE | {"specReplicasPath": "spec.a"}})),
    ("labelSelectorPath needs", version(subresources={"scale": SCALE | {"labelSelectorPath": ".metadata.a"}})),
    *(("selectable field", selectable(path)) for path in ("", "spec.a", ".spec.x", ".spec.c", ".spec['a']")),
    ("selectable field", selectable(".metadata.name")),
    ("different paths", selectable(".spec.a", ".spec.a")),
    ("different paths", selectable(*(f".spec.d.k{number}" for number in range(9)))),
    # The root
    ("must have type: object", root(str)),
    ("must have type: object", root({"a": int}, nullable=True)),
    ("must have type: object", root({str: int})),
    ("only name and generateName", root({"metadata": {"labels": {str: str}}})),
    ("only name and generateName", root({"metadata": node({}, description="Standard.")})),
    ("its kind needs type: string", root({"kind": int})),
    ("its metadata needs type: object", root({"metadata": str})),
    ("cannot have a default", root({"kind": node(str, default="Thing")})),
    ("cannot have a default", root({"metadata": {"name": node(str, default="a")}})),
    ("apiVersion is required", root({"a": int}, default={})),
    ("cannot have anyOf at its root", root({"a": int}, status=True, anyOf=[{"required": ["a"]}])),
    ("cannot have minProperties at its root", root({"a": int}, status=True, minProperties=0)),
    ("names b only inside", root({"a": int}, anyOf=[{"properties": {"b": {"minimum": 1}}}])),
    # Types and objects
    ("spec.a needs a type", field(minimum=1)),
    ("must be one of object", field(type="null")),
    ("not a keyword", field(str, patternProperties={"a": {}})),
    ("leave it out", field({}, preserve=False)),
    ("cannot have both", field(either=True, preserve=True)),
    ("both properties and", field({"b": int}, additionalProperties={"type": "string"})),
    ("both properties and", field({"b": int}, additionalProperties=False)),
    ("needs type: object", field(str, map_type="atomic")),
    ("the map type 'whole'", field({}, map_type="whole")),
    *(("is not RE2", field(str, pattern=pattern)) for pattern in ("(?=a)", r"\C", "(?P<é>a)", "a{1001}")),
    # Embedded resources
    ("with no fields", field({}, embedded=True)),
    ("needs type: object", field(embedded=True, preserve=True)),
    ("cannot have additionalProperties", field({"b": int}, embedded=True, additionalProperties=True)),
    ("its apiVersion needs type: string", field({"apiVersion": int}, embedded=True)),
    ("cannot be an embedded resource", in_metadata(b=node({}, embedded=True, preserve=True))),
    ("cannot have a default", in_metadata(labels={str: node(str, default="a")})),
    ("has a default with which metadata.name", in_metadata(name=node(str, default="a/b"))),
    ("has a default with which metadata.labels", in_metadata(labels=node({str: str}, default={"a": "b c"}))),
    # Lists
    ("needs items", field(type="array")),
    ("items: must be a dict", field(type="array", items=[{"type": "string"}])),
    ("uniqueItems", field([int], uniqueItems=True)),
    ("needs type: array", field(str, list_type="atomic")),
    ("the list type 'bag'", field([int], list_type="bag")),
    ("has list keys", field([{"b": int}], keys=["b"])),
    ("cannot be nullable", field([node(int, nullable=True)], list_type="set")),
    ("objects in it must be atomic", field([{"b": int}], list_type="set")),
    ("lists in it must be atomic", field([node([int], list_type="set")], list_type="set")),
    ("names each key once", field([{"b": int}], list_type="map")),
    ("names each key once", field(keyed({"b": int}, "b", "b"))),
    ("needs objects as items", field([int], list_type="map", keys=["b"])),
    ("not a field of the items", field(keyed({"a": int}, "b"))),
    ("must be a string, number or boolean", field(keyed({"b": [int]}, "b"))),
    ("must be required or have a default", field([{"b": int}], list_type="map", keys=["b"])),
    # Branches
    ("type inside allOf", field(int, anyOf=[{"type": "integer"}])),
    ("type inside allOf", field(either=True, anyOf=TYPE_CHOICE[::-1])),
    ("type inside allOf", field(either=True, allOf=[{}, {"anyOf": TYPE_CHOICE}])),
    ("default inside allOf", field({"b": int}, oneOf=[{"properties": {"b": {"default": 0}}}])),
    ("additionalProperties inside", field({}, allOf=[{"additionalProperties": True}])),
    ("x-kubernetes-validations inside", field(int, allOf=[node(rules=[{"rule": "true"}]).schema])),
    ("uniqueItems", field([int], **{"not": {"uniqueItems": True}})),
    ("cannot name metadata", field({"metadata": {}}, anyOf=[{"properties": {"metadata": {}}}])),
    # Defaults
    ("must be at least 1", field(int, default=0, minimum=1)),
    ("c is an unknown field", field({"b": int}, default={"c": 1})),
    ("b is required", field({"b": node(int, default=1)}, required=["b"], default={})),
    ("kind is required", field({}, embedded=True, preserve=True, default={"apiVersion": "v1"})),
    # CEL rules, before they are compiled
    ("not well formed", rule(rule="")),
    ("not well formed", rule(mesage="a")),
    ("rule is blank", rule(rule=" ")),
    ("message is blank", rule(message=" ")),
    ("messageExpression is blank", rule(messageExpression=" ")),
    ("must be one line", rule(message="a\nb")),
    ("needs a message", rule(rule="true &&\ntrue")),
    ("reason must be one of", rule(reason="Wrong")),
    *(("fieldPath", rule(fieldPath=path)) for path in (" ", "b", ".x", ".c[0]", ".b.", ".b.x.y")),
]
ACCEPTED = [
    approved("unapproved, for now"),
    approved("https://example.com/review/1"),
    version(deprecated=True, deprecationWarning="old"),
    version(subresources={"scale": SCALE | {"labelSelectorPath": ".spec.b"}}),
    selectable(".spec.a", ".spec.d.any"),
    root(preserve=True),
    root({"a": int}, anyOf=[{"properties": {"a": {"minimum": 1}}}]),
    root({"metadata": node({"name": node(str, maxLength=9)}, description="")}, status=True, nullable=False),
    field(either=True, anyOf=TYPE_CHOICE),
    field(either=True, allOf=[{"anyOf": TYPE_CHOICE}, {"maximum": 1}]),
    field({"b": int}, additionalProperties=True),
    field({}, preserve=True, anyOf=[{"properties": {"b": {"minimum": 1}}, "nullable": False}]),
    field({}, embedded=True, preserve=True, default=POD),
    in_metadata(labels=node({str: str}, default={"a": "b"})),
    field(str, format="unheard-of"),
    field(int, maximum=2**53 + 1),
    *(field(str, pattern=pattern) for pattern in (r"^\pL{1,500}$", r"\\C", r"\Q\C\E")),
    rule(rule="true &&\ntrue", message="a\n"),
    *(rule(fieldPath=path) for path in (".b", ".b.any", ".b['x.y/z']", "['c']")),
]


def faults(crd):
    try:
        resource = from_crd(crd)
    except DefinitionError as error:
        return [str(error)]
    return [each["message"] for each in at_level("error", checked(resource, 1))]


def refusal(api_server, crd):
    response = api_server.request("POST", CRDS, crd, query=STRICT, check=False)
    return None if response.status in (201, 409) else response.body["message"]  # 409: valid, and the name is taken


@pytest.mark.parametrize(("message", "crd"), REFUSED, ids=[message for message, _ in REFUSED])
def test_refused(api_server, message, crd):
    assert refusal(api_server, crd)
    assert message in "\n".join(faults(crd))


@pytest.mark.parametrize("crd", ACCEPTED)
def test_accepted(api_server, crd):
    assert (refusal(api_server, crd), faults(crd)) == (None, [])


@pytest.mark.parametrize(
    ("message", "crd"),
    [
        ("refuses every whole number", field(int, maximum=2**63 - 1)),
        ("refuses every value; make it positive", field(float, multipleOf=0)),
        ("not an int32, so from Kubernetes 1.36", field(int, format="int32", maximum=2**32 - 1)),
        ("not an integer, so from Kubernetes 1.36", field(int, minimum=0.5)),
        ("not an int64 once it is rounded", field(int, minimum=-(2**63))),
        ("not a float32", field(float, format="float", minimum=-1e39)),
    ],
)
def test_a_bound_that_refuses_every_value_is_a_fault_though_the_crd_is_accepted(api_server, message, crd):
    assert refusal(api_server, crd) is None
    assert message in "\n".join(faults(crd))


def random_node(choose, depth):
    """A valid node of any type, to which a third of the time one keyword is added that may not suit it."""

    def child():
        return random_node(choose, depth - 1)

    def fields():
        return {choose(["a", "b", "metadata", "kind"]): child() for _ in range(choose([1, 2]))}

    def branch():
        inner = node(**dict([choose(plain)])).schema
        return choose([inner, {"properties": {choose(["a", "metadata"]): inner}}, {"items": inner}, {"not": inner}])

    plain = [
        *(("type", name) for name in ("string", "object", "array", "")),
        *((name, flag) for name in ("embedded", "preserve", "either", "nullable") for flag in (True, False)),
        *(("additionalProperties", value) for value in (True, False, {"type": "string"})),
        *(("default", value) for value in ("a", 0, {}, [], {"a": "b"}, POD)),
        *(("list_type", name) for name in ("atomic", "set", "map")),
        *(("map_type", name) for name in ("atomic", "granular")),
        *(("keys", ["a"]), ("required", ["a"]), ("enum", ["a"]), ("description", "a"), ("title", "a")),
        *(("minProperties", 0), ("maxLength", 0), ("example", 1), ("uniqueItems", False), ("format", "date")),
    ]
    shapes = [lambda: str, lambda: int, lambda: node(either=True), lambda: node(preserve=True)]
    if depth:
        shapes = [fields, fields, lambda: [child()], lambda: {str: child()}, lambda: node(fields(), embedded=True)]
        shapes += [lambda: keyed({"a": child()}, "a"), lambda: str]
    odd = [choose(plain), choose(plain), (choose(["allOf", "anyOf", "oneOf"]), choose([[branch()], TYPE_CHOICE]))]
    return node(choose(shapes)(), **choose([{}, {}, dict([choose(odd)])]))


@pytest.mark.long
def test_random_schemas(api_server):
    choose, verdicts = random.Random(0).choice, set()
    for _ in range(RANDOM_SCHEMAS):
        crd = root(random_node(choose, choose([1, 2, 3])), status=choose([True, False]))
        crd = choose([crd, field(random_node(choose, choose([0, 1, 2])))])
        live, offline = refusal(api_server, crd), faults(crd)
        if not live:
            # The API server overlooks bad defaults in a map's values and for an int-or-string, until they are used.
            offline = [fault for fault in offline if not re.search(r"\.\*\S* .*default|integer or string, not", fault)]
        assert bool(live) == bool(offline), (crd["spec"]["versions"], live, offline)
        verdicts.add(bool(live))
    assert verdicts == {True, False}
