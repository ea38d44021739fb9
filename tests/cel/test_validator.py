"""Transition rules, ratcheting and messages, on creates and updates, against the real API server."""

import random

import pytest

from crdhook.app.resource import kind_of
from crdhook.check.cases import edit
from crdhook.check.generate import Generator
from crdhook.jsontree.values import clone
from support.agreement import offline
from support.apps.zoo import install
from support.cel import (
    ANYTHING,
    INT_OR_STRING,
    INTEGER,
    STRING,
    Comparison,
    array,
    crd_of,
    formatted,
    mapping,
    probe,
    resource_of,
    ruled,
    struct,
    without_rules,
)

SMALL = INTEGER | {"minimum": 0, "maximum": 3}
NAME = STRING | {"enum": ["a", "b", "c"]}
LOW = ruled(SMALL, "self < 2")
FROZEN = "self == oldSelf"
RISING = {"rule": "self >= oldSelf", "messageExpression": "'fell from %d to %d'.format([oldSelf, self])"}
STARTS_LOW = {"rule": "oldSelf.hasValue() ? self >= oldSelf.value() : self < 2", "optionalOldSelf": True}

SPEC = struct(
    low=LOW,
    frozen=ruled(SMALL | {"default": 1}, FROZEN),
    nullable=ruled(SMALL | {"nullable": True}, RISING, STARTS_LOW, "self != 3"),
    optional=ruled(
        struct(a=SMALL, tags=array(NAME, "set")),
        {"rule": "oldSelf.?a.orValue(0) <= self.?a.orValue(0)", "optionalOldSelf": True},
        "!has(self.tags) || self.tags == oldSelf.?tags.orValue([])",
    ),
    range=ruled(struct(min=SMALL, max=SMALL, note=NAME), {"rule": "self.min <= self.max", "fieldPath": ".max"}),
    plain=ruled(array(struct(n=LOW)), "size(self) != 2"),
    set=ruled(array(ruled(NAME, "self != 'c'"), "set"), FROZEN),
    keyed=ruled(
        array(ruled(struct(name=NAME, n=ruled(SMALL, RISING, STARTS_LOW), low=LOW), "has(self.n)"), keys=["name"]),
        "size(self) < 3",
        "oldSelf.all(item, item in self)",
    ),
    twoKeys=ruled(array(struct(name=NAME, namespace=NAME, n=ruled(SMALL, FROZEN)), keys=["name", "namespace"]), FROZEN),
    map=mapping(ruled(struct(n=ruled(SMALL, RISING), low=LOW), "has(self.low)")),
    loose=ruled(struct(n=SMALL) | ANYTHING, "self.?n.orValue(0) < 2", FROZEN),
    embedded=ruled(
        struct(n=SMALL) | ANYTHING | {"x-kubernetes-embedded-resource": True},
        "self.kind == 'Example' && self.metadata.name == 'a' && has(self.n)",
        FROZEN,
    ),
)
HISTORY = ruled(struct(spec=SPEC), "!has(self.spec) || !has(self.spec.low) || self.spec.low != 3")


@pytest.fixture
def compare(api_server, tmp_path):
    """Installs a schema. Objects given as `stored` are created first, with no rules in force."""

    def start(schema, stored=(), earlier=None):
        crd = crd_of(schema)
        comparison = Comparison(api_server, resource_of(crd, tmp_path))
        install(api_server, crd_of(earlier or without_rules(schema)) if stored else crd)
        names = [comparison.store(obj)["metadata"]["name"] for obj in stored]
        if stored:
            api_server.kubectl("apply", "--server-side", "--force-conflicts", "-f-", stdin=crd)
            api_server.settle(crd["metadata"]["name"])
        return comparison, [api_server.request("GET", f"{comparison.path}/{name}").body for name in names]

    yield start
    api_server.remove("probes.example.com")


@pytest.mark.long
def test_generated_creates_and_updates(compare, tmp_path):
    crd = kind_of(resource_of(crd_of(without_rules(HISTORY)), tmp_path)).crd
    schema, generator = crd.version("v1").schema, Generator(random.Random(0).randrange, size=8)
    objects = []
    for number, name in enumerate([*SPEC["properties"]] * 5):
        value = generator.value(schema.at(("spec", name)), 8, name)
        objects.append(probe(f"o{number}", spec={name: value}))
    comparison, stored = compare(HISTORY, objects)
    for obj, old in zip(objects, stored, strict=True):
        comparison.create(obj | {"metadata": {"name": "new"}})
        comparison.update(old, old)
        for _ in range(6):
            comparison.update(edit(generator, schema, old, [("spec", *obj["spec"])]).apply(old), old)
    comparison.assert_agreement()
    assert min(comparison.verdicts["accepted"], comparison.verdicts["refused by a rule"]) > 100


def test_what_is_unchanged_is_excused_with_a_warning(compare, tmp_path, api_server):
    keyed = [{"name": "a", "n": 0, "low": 3}, {"name": "b", "n": 0}, {"name": "c", "n": 0}]
    spec = {"low": 2, "keyed": keyed, "plain": [{"n": 3}], "map": {"x.y": {"n": 0}}}
    comparison, [old] = compare(HISTORY, [probe(spec=spec)])
    new = clone(old)
    new["spec"]["keyed"].reverse()
    assert comparison.update(new, old)
    comparison.assert_agreement()
    sent = api_server.kubectl("replace", "--dry-run=server", "-f-", stdin=new).stderr.splitlines()
    warnings = offline(resource_of(crd_of(HISTORY), tmp_path), new, old).warnings
    assert sorted(line.split(": ", 4)[4] for line in sent) == sorted(warning.message for warning in warnings)
    assert len(warnings) == 5

    new["spec"]["plain"].append({"n": 0})  # the items of a plain list have no past, so all of them are new
    assert not comparison.update(new, old)
    comparison.assert_agreement()


def test_messages_paths_and_reasons(compare):
    rules = [
        {"rule": " self.n > 0 "},
        {"rule": "self.n > 1", "message": " padded "},
        {"rule": "self.n > 2", "message": "fallback", "messageExpression": "self.text"},
        {"rule": "self.n > 3", "messageExpression": "self.text"},
        {"rule": "self.n > 4", "message": "no", "reason": "FieldValueForbidden", "fieldPath": ".n"},
        {"rule": "self.n > 5", "message": "no", "reason": "FieldValueRequired", "fieldPath": ".m['a.b']"},
        {"rule": "self.n > 6", "message": "no", "reason": "FieldValueDuplicate", "fieldPath": "['m'].k"},
        {"rule": "self.n > 7", "reason": "FieldValueInvalid", "fieldPath": r".m['it\'s']"},
        {"rule": "self.n >\n8", "message": "two lines", "messageExpression": "'was %d'.format([oldSelf.n])"},
        {"rule": "oldSelf.hasValue()", "optionalOldSelf": True, "messageExpression": "oldSelf.hasValue() ? 'a' : 'b'"},
        {"rule": "!oldSelf.hasValue()", "optionalOldSelf": True, "messageExpression": "oldSelf.hasValue() ? 'a' : 'b'"},
        {
            "rule": "oldSelf.n == self.?n && 1 > 2",
            "optionalOldSelf": True,
            "messageExpression": "oldSelf.?text.orValue('c')",
        },
        {
            "rule": "oldSelf.n == self.?n && 2 > 3",
            "optionalOldSelf": True,
            "messageExpression": "oldSelf.orValue(self).text",
        },
        {"rule": "oldSelf.n == self.?n && false", "optionalOldSelf": True, "messageExpression": "oldSelf.value().text"},
    ]
    spec = struct(n=INTEGER, text=STRING | {"maxLength": 6000}, m=mapping(INTEGER))
    alone = ruled(spec, {"rule": "self.n > 0", "messageExpression": "oldSelf.text"})
    first = {"n": -1, "text": "old"}
    comparison, [old] = compare(struct(spec=ruled(spec, *rules), alone=alone), [probe(spec=first, alone=first)])
    for value in ({}, {"n": 0}, *({"n": 0, "text": t} for t in ("", " ", " a\n", "a\nb", "é" * 2560, "é" * 2561))):
        assert not comparison.create(probe("new", spec=value, alone=value))
        assert not comparison.update(probe(spec=value, alone=value), old)
    comparison.assert_agreement()


def test_the_envelope(compare):
    metadata = struct(name=ruled(STRING, "self != 'bad'"))
    schema = ruled(
        struct(metadata=metadata, kind=ruled(STRING, "self == 'Probe'"), n=INTEGER),
        "self.apiVersion == 'example.com/v1' && self.metadata.name.size() < 8",
        "!has(self.metadata.generateName) || self.metadata.name.startsWith(self.metadata.generateName)",
        "self.?n.orValue(0) < 2",
    )
    comparison, [bad, large] = compare(schema, [probe("bad"), probe("large", n=2)])
    names = [{"name": "a"}, {"name": "bad"}, {"name": "very-long"}, {"generateName": "a-"}, {"generateName": "ab-"}]
    assert [comparison.create(probe() | {"metadata": name}) for name in names] == [True, False, False, True, False]
    assert comparison.update(bad | {"n": 1}, bad)
    assert not comparison.update(large, large)  # a rule on the object itself is never excused
    comparison.assert_agreement()


def test_only_some_faults_keep_the_rules_from_running(compare):
    fields = {
        "enum": NAME,
        "long": STRING | {"maxLength": 1},
        "short": STRING | {"minLength": 2, "pattern": "^a"},
        "small": SMALL,
        "day": formatted("date"),
        "list": array(INTEGER, "set") | {"maxItems": 2, "minItems": 1},
        "map": mapping(INTEGER) | {"maxProperties": 1, "minProperties": 1},
        "needy": struct(a=INTEGER) | {"required": ["a"]},
        "either": struct(a=INTEGER, b=INTEGER) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        "some": struct(a=SMALL) | {"anyOf": [{"properties": {"a": {"enum": [1]}}}]},
        "port": INT_OR_STRING,
        "inner": {"type": "object", "x-kubernetes-embedded-resource": True} | ANYTHING,
    }
    comparison, _ = compare(ruled(struct(**fields), "false"))
    for name, values in {
        "enum": ["z", 1],
        "long": ["aa"],
        "short": ["a", "bb"],
        "small": [4, 0.5],
        "day": ["x"],
        "list": [[], [1, 1], [1, 2, 3], [None]],
        "map": [{}, {"a": 1, "b": 1}],
        "needy": [{}],
        "either": [{}, {"a": 1, "b": 1}],
        "some": [{"a": 2}],
        "port": [True, 1.5],
        "inner": [{"apiVersion": "v1"}, {"apiVersion": "v1", "kind": "a b"}],
    }.items():
        for value in values:
            comparison.create(probe(**{name: value}))
    for metadata in ({}, {"name": "A"}, {"name": "a", "annotations": {"a": "a" * 2**18}}):
        comparison.create(probe() | {"metadata": metadata})
    comparison.assert_agreement()


def test_an_old_value_of_another_type_is_an_error_only_where_it_is_read(compare):
    spec = ruled(struct(n=INTEGER, m=INTEGER), "self.m >= oldSelf.m", "self.n >= oldSelf.n", FROZEN)
    earlier = struct(spec=struct(n=STRING, m=INTEGER))
    comparison, [old] = compare(struct(spec=spec), [probe(spec={"n": "x", "m": 1})], earlier)
    assert not comparison.update(probe(spec={"n": 1, "m": 1}), old)
    comparison.assert_agreement()


@pytest.mark.parametrize(("size", "skipped"), [(90, False), (150, True)])
def test_a_rule_that_loops_too_often_is_skipped_and_the_others_still_count(tmp_path, size, skipped):
    unique = ruled(array(INTEGER) | {"maxItems": 200}, "self.all(a, self.exists_one(b, a == b))", "self[0] > 0")
    outcome = offline(resource_of(crd_of(struct(items=unique)), tmp_path), probe(items=[*range(size), size - 1]))
    assert ["10,000" in rule.why for rule in outcome.skipped_rules] == [True] * skipped
    assert len(outcome.errors) == 2 - skipped


def test_a_rule_that_may_be_too_costly_is_skipped(compare, tmp_path):
    numbers = array(INTEGER) | {"maxItems": 2000}
    schema = ruled(struct(a=numbers, b=numbers), "self.a.all(x, x in self.b)", "self.a.all(x, !(x in [-1]))")
    comparison, _ = compare(schema)
    assert comparison.create(probe(a=list(range(700)), b=list(range(700))))
    comparison.assert_agreement()
    large = probe(a=list(range(1500)), b=list(range(1500)))
    assert not comparison.create(large)
    [skipped] = offline(resource_of(crd_of(schema), tmp_path), large).skipped_rules
    assert skipped.rule == "self.a.all(x, x in self.b)"


@pytest.mark.parametrize(
    "rule",
    [
        "[self.?a].indexOf(self.?a) == 0",
        "dyn(self.?a).lowerAscii() == ''",
        "'%s'.format([dyn([self.?a, 1])]) == ''",
        "(true ? self.?a : dyn(1)).trim() == ''",
        "[1].transformMap(i, v, self.?a).size() == 1",
        "(" * 40 + "true" + ")" * 40,
    ],
)
def test_what_the_engine_cannot_take_is_skipped(tmp_path, rule):
    outcome = offline(resource_of(crd_of(ruled(struct(a=STRING), rule)), tmp_path), probe(a="x"))
    assert (outcome.errors, len(outcome.skipped_rules)) == ([], 1)
