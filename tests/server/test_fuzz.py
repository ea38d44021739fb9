"""Our parsers on hostile input. FUZZ_EXAMPLES=100000 makes this a long, randomly seeded run."""

import json
import os
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from conversions.trainjob import trainjob
from crdhook import DefinitionError, Unconvertible, quantity
from crdhook.app.loading import App
from crdhook.jsontree.paths import parse, show
from crdhook.server.envelopes import Rejected
from crdhook.server.reviews import Reviews
from crdhook.transforms import duration_to_seconds, quantity_to_integer
from support.sketch import STASH, every_op
from support.wire import admission

EXAMPLES = os.environ.get("FUZZ_EXAMPLES")
fuzz = settings(
    max_examples=int(EXAMPLES or 300),
    derandomize=not EXAMPLES,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
TESTS = Path(__file__).parent.parent
THINGS = every_op()
REVIEWS = Reviews(App([trainjob, THINGS]))
CAPTURED = [json.loads(path.read_text()) for path in sorted((TESTS / "server/reviews").glob("*.json"))]
STASHED = [sample["stored"] for sample in json.loads((TESTS / "conversion/stash/stash-v1.json").read_text())[:2]]

WORDS = ["", "spec", "status", "metadata", "l", "m", "n", "h", "b", "v1", "v2", "move", "insert", "order", "delete"]
WORDS += [
    "f:spec",
    "k:{",
    'k:{"name":1}',
    "v:1",
    "i:0",
    "Apply",
    "UPDATE",
    "DELETE",
    "scale",
    "ml.example.com/v1alpha1",
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from([2**70, 1.5, *WORDS]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=6,
)


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@st.composite
def damaged(draw, document):
    document = json.loads(json.dumps(document))
    for _ in range(draw(st.integers(1, 3))):
        if found := list(places(document)):
            node, key = found[draw(st.integers(0, len(found) - 1))]
            if draw(st.integers(0, 3)):
                node[key] = draw(JSON)
            else:
                del node[key]
    return document


def assert_answered(body):
    for answer in (REVIEWS.convert, REVIEWS.validate, REVIEWS.mutate):
        try:
            reply = answer(body)
        except Rejected as rejected:
            assert rejected.status == 400
        else:
            assert "uid" in json.loads(reply.decode(errors="replace"))["response"]
            assert b"crdhook failed" not in reply


@fuzz
@given(st.sampled_from(CAPTURED).flatmap(damaged), st.sampled_from([0, 3000, 70_000]))
def test_damaged_reviews(review, padding):
    assert_answered(json.dumps(review).encode() + b" " * padding)


@fuzz
@given(st.sampled_from(CAPTURED), st.integers(0, 2000), st.binary(max_size=4), st.sampled_from([0, 3000, 70_000]))
def test_damaged_bytes(review, position, junk, padding):
    body = json.dumps(review).encode()
    assert_answered(body[:position] + junk + body[position + 1 :] + b" " * padding)


@fuzz
@given(st.data(), st.sampled_from([review for review in CAPTURED if review["request"].get("operation") == "UPDATE"]))
def test_damaged_managed_fields(data, review):
    review = json.loads(json.dumps(review))
    fields = {"f:spec": {"f:priority": {}, "f:env": {'k:{"name":"a"}': {".": {}, "f:name": {}}}}}
    ours = {
        "manager": "kubectl-patch",
        "operation": "Apply",
        "apiVersion": "ml.example.com/v1beta1",
        "fieldsV1": fields,
    }
    theirs = ours | {"manager": "other", "apiVersion": "ml.example.com/v1alpha1"}
    for name, entries in (("oldObject", [ours, theirs]), ("object", [theirs])):
        obj = review["request"][name]
        obj["spec"] |= {"priority": 1, "env": [{"name": "a"}]}
        obj["metadata"]["managedFields"] = data.draw(damaged(entries) | st.just(entries))
    assert_answered(json.dumps(review).encode())


@fuzz
@given(st.data(), st.sampled_from(STASHED))
def test_a_damaged_stash_never_changes_what_the_client_sees(data, obj):
    text = json.dumps(data.draw(damaged(json.loads(obj["metadata"]["annotations"][STASH]))))
    obj = obj | {"metadata": {"name": "t", "annotations": {STASH: text}}}
    other = "v1" if obj["apiVersion"].endswith("v2") else "v2"
    converted = THINGS.convert(obj, other)
    assert converted["metadata"].keys() <= {"name", "annotations"}
    assert THINGS.convert(converted, obj["apiVersion"])["spec"] == obj["spec"]
    assert_answered(admission(obj))


@fuzz
@given(st.text('ab.*[]"\\0u \n', max_size=12) | st.text())
def test_a_path_is_refused_or_survives_printing(text):
    with suppress(DefinitionError):
        path = parse(text)
        assert parse(show(path)) == path


@fuzz
@given(st.text("0123456789.+-eEinumshKMGµ", max_size=30) | st.text() | JSON | st.floats())
def test_durations_and_quantities_give_a_number_or_decline(value):
    for function in (duration_to_seconds, quantity, quantity_to_integer):
        with suppress(Unconvertible):
            assert function(value).denominator >= 1
