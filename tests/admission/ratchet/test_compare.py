"""Only an old fault of the object is excused."""

import copy
import dataclasses
import json
import marshal
import pickle
import time

import msgspec
import pytest
import yaml
from pydantic import TypeAdapter

from crdhook import DefinitionError, Problem
from support.apps.kinds import Spec, allowed, as_dicts, as_model, checked, field, item, verdict

TEAM = {"team": "a"}
BAD, WORSE, GOOD = item("a", 8), item("b", 9), item("c", 1)


@pytest.fixture(params=[as_model, as_dicts])
def make(request):
    return request.param


def spec(obj, name):
    return field(field(obj, "spec"), name)


def limit(obj):
    if (spec(obj, "n") or 0) > 1:
        yield Problem("spec.n", "big")


def freeze(obj):
    yield Problem("spec", "frozen")


def admins_only(obj, request):
    if spec(obj, "n") and "admins" not in request.groups:
        yield Problem("spec.n", "admins only")


def once_stored(obj, old):
    if old and spec(obj, "n"):
        yield Problem("spec", "frozen")


def by_operation(obj, request):
    if request.operation == "UPDATE" and spec(obj, "n"):
        yield Problem("spec", "frozen")


def writer_in(text):
    return lambda obj, request: Problem("spec.n", "not you") if spec(obj, "n") and "dev" in text(request) else None


NOT_RATCHETED = [
    (limit, {"on": "UPDATE"}),
    (freeze, {}),
    (admins_only, {}),
    (once_stored, {}),
    (by_operation, {}),
    *(
        (writer_in(text), {})
        for text in (
            lambda request: request.user,
            str,
            dataclasses.astuple,
            lambda request: vars(request)["user"],
            lambda request: copy.copy(request).user,
            lambda request: msgspec.json.encode(request).decode(),
        )
    ),
]


@pytest.mark.parametrize(("check", "options"), NOT_RATCHETED)
def test_what_is_no_fault_of_the_object_passes_only_an_update_that_changes_nothing(make, check, options):
    resource, stored = checked(make, check, **options), {"n": 5}
    assert not allowed(resource, stored, stored | {"note": "x"}, user="dev")
    assert not allowed(resource, stored, stored, labels=TEAM, user="dev")
    unchanged = verdict(resource, stored, stored, user="dev")
    assert (unchanged.allowed, [finding.source for finding in unchanged.excused]) == (True, [check.__name__])


@pytest.mark.parametrize(("check", "options"), NOT_RATCHETED[:6])
def test_ratchet_true_excuses_it(make, check, options):
    assert allowed(checked(make, check, ratchet=True, **options), {"n": 5}, {"n": 5, "note": "x"}, user="dev")


def test_ratchet_true_excuses_nothing_worse_and_false_nothing_but_no_change(make):
    assert not allowed(checked(make, admins_only, ratchet=True), {"n": 5}, {"n": 6})
    strict = checked(make, limit, ratchet=False)
    assert not allowed(strict, {"n": 5}, {"n": 5}, labels=TEAM)
    assert allowed(strict, {"n": 5}, {"n": 5})
    with pytest.raises(DefinitionError, match="True or False"):
        checked(make, limit, ratchet="no")


def test_a_fault_reported_before_the_writer_is_asked_for_is_the_objects(make):
    def check(obj, old, request):
        yield from limit(obj)
        if spec(obj, "m") and request.user != "admin":
            yield Problem("spec.m", "admins only")

    result = verdict(checked(make, check), {"n": 5, "m": 1}, {"n": 5, "m": 1, "note": "x"})
    assert ([f.field for f in result.excused], [f.field for f in result.denials]) == (["spec.n"], ["spec.m"])


def test_a_check_against_scaling_is_not_excused(make):
    def check(obj, request):
        if request.subresource == "scale" and spec(obj, "m"):
            yield Problem("spec", "is scaled automatically")

    assert not allowed(checked(make, check), {"n": 1, "m": 1}, {"n": 2, "m": 1}, subresource="scale")


@pytest.mark.parametrize("options", [{}, {"ratchet": True}])
def test_a_check_that_raises_is_excused_only_a_change_of_metadata_that_it_did_not_read(make, options):
    def check(obj):
        if spec(obj, "n") and (field(field(obj, "metadata"), "labels") or {}).get("tier") != "free":
            raise TimeoutError(f"no answer at {time.monotonic_ns()}")

    resource, stored = checked(make, check, **options), {"n": 1}
    assert allowed(resource, stored, stored, labels=TEAM)
    assert not allowed(resource, stored, stored | {"note": "x"})
    assert not allowed(resource, stored, stored, labels={"tier": "gold"})
    assert not allowed(resource, stored, stored, old_labels={"tier": "free"})


def test_nothing_is_excused_or_run_again_once_time_is_up(make):
    calls = []
    resource = checked(make, lambda obj: calls.append(obj) or limit(obj))
    assert not allowed(resource, {"n": 5}, {"n": 5, "note": "x"}, deadline=time.monotonic() - 1)
    assert len(calls) == 1


class Limits(msgspec.Struct):
    n: int = 0


def matched(node):
    match node:
        case {"n": n} | Spec(n=n):
            return n
    return 0


def swallowed(node):
    try:
        return json.loads(json.dumps(node)).get("n", 0)
    except TypeError:
        return 99


EITHER = [
    matched,
    lambda s: field(copy.copy(s), "n"),
    lambda s: field(copy.deepcopy(s), "n"),
    lambda s: field(pickle.loads(pickle.dumps(s)), "n"),
    lambda s: dict(s).get("n"),
    lambda s: 500 if "500" in f"{s}" else 5 if "5" in repr(s) else 0,
    lambda s: TypeAdapter(Spec).validate_python(s).n,
    lambda s: msgspec.convert(s, Limits, from_attributes=True).n,
]
DICTS = [
    swallowed,
    lambda s: s.setdefault("n", 0),
    lambda s: s.copy().pop("n", 0),
    lambda s: {**s}.get("n"),
    lambda s: (lambda n=0, **_: n)(**s),
    lambda s: (s | {}).get("n"),
    lambda s: ({"n": 0} | s)["n"],
    lambda s: dict.get(s, "n"),
    lambda s: dict(dict.items(s)).get("n"),
    lambda s: s.get("n") if type(s) is dict else 99,
    lambda s: max((value for value in s.values() if type(value) is int), default=0),
    lambda s: json.loads(json.dumps(s)).get("n"),
    lambda s: json.loads(json.dumps(s, indent=1)).get("n"),
    lambda s: msgspec.convert(s, Limits).n,
    lambda s: msgspec.json.decode(msgspec.json.encode(s), type=Limits).n,
    lambda s: marshal.loads(marshal.dumps(s)).get("n"),
    lambda s: yaml.safe_load(yaml.safe_dump(s)).get("n"),
]
MODELS = [
    lambda s: vars(s)["n"],
    lambda s: s.__dict__["n"],
    lambda s: object.__getattribute__(s, "n"),
    lambda s: s.model_copy().n,
    lambda s: Spec.model_dump(s)["n"],
    lambda s: json.loads(TypeAdapter(Spec).dump_json(s))["n"],
]


@pytest.mark.parametrize(
    ("make", "read"), [*((as_dicts, read) for read in EITHER + DICTS), *((as_model, read) for read in EITHER + MODELS)]
)
def test_no_way_of_reading_hides_a_change(make, read):
    # The path does not give the field away.
    resource = checked(make, lambda obj: Problem("spec", "big") if (read(field(obj, "spec")) or 0) > 1 else None)
    assert not allowed(resource, {"n": 5}, {"n": 500})
    assert not allowed(resource, {"n": 1}, {"n": 5})
    assert allowed(resource, {"n": 5}, {"n": 5}, labels=TEAM)


@pytest.mark.parametrize(
    ("make", "plain"),
    [
        (as_dicts, copy.deepcopy),
        (as_dicts, dict),
        (as_dicts, lambda obj: json.loads(json.dumps(obj))),
        (as_model, lambda obj: obj.model_dump()),
        (as_model, lambda obj: json.loads(obj.model_dump_json())),
    ],
)
def test_reading_everything_includes_the_labels(make, plain):
    resource = checked(make, lambda obj: Problem("", "big") if int(plain(obj)["metadata"]["labels"]["n"]) > 1 else None)
    assert not allowed(resource, {}, {}, old_labels={"n": "5"}, labels={"n": "500"})


def test_one_is_not_true(make):
    resource = checked(make, lambda obj: Problem("spec", "set") if spec(obj, "free")["x"] else None)
    assert not allowed(resource, {"free": {"x": 1}}, {"free": {"x": True}})


def test_what_must_not_be_there_cannot_grow(make):
    resource = checked(make, lambda obj: Problem("spec.plain", "is forbidden") if spec(obj, "plain") else None)
    assert not allowed(resource, {"plain": [GOOD]}, {"plain": [GOOD, BAD]})
    assert allowed(resource, {"plain": [GOOD]}, {"plain": [GOOD], "note": "x"})


def big_items(obj):
    """The path of each, lazily, for every shape."""
    for name in ("keyed", "plain"):
        yield from (f"spec.{name}[{i}].size" for i, x in enumerate(spec(obj, name) or ()) if field(x, "size") > 5)
    yield from (f"spec.numbers[{i}]" for i, number in enumerate(spec(obj, "numbers") or ()) if number > 5)
    yield from (f"spec.quotas.{key}" for key, size in (spec(obj, "quotas") or {}).items() if size > 5)
    for g, group in enumerate(spec(obj, "groups") or ()):
        items = enumerate(field(group, "items"))
        yield from (f"spec.groups[{g}].items[{i}]" for i, x in items if field(x, "size") > 5)


def each(obj):
    return (Problem(path, f"{path} is big") for path in big_items(obj))


def each_in_a_list(obj):
    return list(each(obj))


def first(obj):
    return next(each(obj), None)


def first_of_all(obj):
    return list(each(obj))[:1]


async def first_awaited(obj):
    return first(obj)


def unnamed(obj):
    return Problem("spec", "has a big item") if any(big_items(obj)) else None


SHAPES = {
    "keyed": lambda *items: {"keyed": list(items)},
    "plain": lambda *items: {"plain": list(items)},
    "numbers": lambda *items: {"numbers": [each["size"] for each in items]},
    "map": lambda *items: {"quotas": {each["name"]: each["size"] for each in items}},
    "nested": lambda *items: {"groups": [{"name": "g", "items": list(items)}]},
    "groups": lambda *items: {"groups": [{"name": each["name"], "items": [each]} for each in items]},
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("check", [each, each_in_a_list, first, first_of_all, first_awaited, unnamed])
def test_no_bad_item_gets_in_behind_an_old_one(make, check, shape):
    resource = checked(make, check)
    assert not allowed(resource, shape(BAD), shape(BAD, WORSE))
    assert not allowed(resource, shape(BAD, GOOD), shape(BAD, item("c", 8)))
    assert not allowed(resource, shape(BAD, WORSE), shape(BAD, item("b", 10)))
    assert allowed(resource, shape(BAD, WORSE, GOOD), shape(BAD, WORSE, GOOD) | {"note": "x"})
    if check is not unnamed:
        assert allowed(resource, shape(BAD), shape(BAD, GOOD))
        assert allowed(resource, shape(BAD, WORSE), shape(GOOD, BAD, WORSE))
        assert allowed(resource, shape(BAD, WORSE), shape(BAD))


@pytest.mark.parametrize("check", [first, unnamed])
def test_nor_in_a_later_list(make, check):
    resource = checked(make, check)
    assert not allowed(resource, {"keyed": [BAD]}, {"keyed": [BAD], "numbers": [9]})
    assert allowed(resource, {"keyed": [BAD]}, {"keyed": [BAD], "numbers": [1]})


def test_nor_in_a_sorted_copy(make):
    def check(obj):
        items = sorted(spec(obj, "plain"), key=lambda x: field(x, "name"))
        return Problem("spec.plain", "big") if any(field(x, "size") > 5 for x in items) else None

    resource = checked(make, check)
    assert not allowed(resource, {"plain": [GOOD, BAD]}, {"plain": [item("c", 9), BAD]})
    assert allowed(resource, {"plain": [GOOD, BAD]}, {"plain": [GOOD | {"note": "x"}, BAD]})


def test_nor_a_bad_field_behind_an_old_one(make):
    def check(obj):
        return next((Problem(f"spec.{name}", "big") for name in ("n", "m") if spec(obj, name) > 1), None)

    resource = checked(make, check)
    assert not allowed(resource, {"n": 5, "m": 0}, {"n": 5, "m": 5})
    assert not allowed(resource, {"n": 5, "m": 5}, {"n": 5, "m": 6})
    assert allowed(resource, {"n": 5, "m": 0}, {"n": 5, "m": 1})
    assert allowed(resource, {"n": 5, "m": 5}, {"n": 5, "m": 5, "note": "x"})


def test_looking_behind_a_fault_ends_where_two_rules_conflict(make):
    def check(obj):
        if spec(obj, "n") != 0:
            yield Problem("spec.n" if spec(obj, "m") else "spec.m", "no")
        elif spec(obj, "m") != 0:
            yield Problem("spec.m", "no")
        else:
            yield Problem("spec.n", "no")

    assert allowed(checked(make, check), {"n": 5, "m": 5}, {"n": 5, "m": 5, "note": "x"})


def test_too_many_faults_to_look_behind_excuse_nothing():
    many, resource = {"keyed": [item(f"i{n}", 9) for n in range(101)]}, checked(as_dicts, first)
    assert not allowed(resource, many, many | {"note": "x"})
    assert allowed(checked(as_dicts, each), many, many | {"note": "x"})


def test_a_bad_item_under_another_key_is_a_new_fault(make):
    resource = checked(make, each)
    assert not allowed(resource, {"keyed": [BAD]}, {"keyed": [BAD | {"name": "z"}]})
    assert allowed(resource, {"keyed": [BAD]}, {"keyed": [BAD | {"note": "x"}]})


def running_total(obj):
    total = 0
    for index, number in enumerate(spec(obj, "numbers")):
        if (total := total + number) > 10:
            yield Problem(f"spec.numbers[{index}]", "is over the budget")


def beside_the_others(obj):
    workers = sum(field(x, "size") for x in spec(obj, "keyed") if field(x, "name") == "c")
    for index, x in enumerate(spec(obj, "keyed")):
        if field(x, "size") > workers:
            yield Problem(f"spec.keyed[{index}].size", "exceeds the workers")


def by_counting(obj):
    items = spec(obj, "keyed")
    workers = sum(field(items[i], "size") for i in range(len(items)) if field(items[i], "name") == "c")
    yield from (Problem(f"spec.keyed[{i}]", "big") for i in range(len(items)) if field(items[i], "size") > workers)


def beside_an_entry(obj):
    quotas = spec(obj, "quotas")
    yield from (Problem(f"spec.quotas.{key}", "big") for key in quotas if quotas[key] > quotas.get("most", 0))


@pytest.mark.parametrize(
    ("check", "stored", "worse"),
    [
        (running_total, {"numbers": [5, 6]}, {"numbers": [10, 6]}),
        (beside_the_others, {"keyed": [BAD, item("c", 2)]}, {"keyed": [BAD, item("c", 1)]}),
        (by_counting, {"keyed": [BAD, item("c", 2)]}, {"keyed": [BAD, item("c", 1)]}),
        (beside_an_entry, {"quotas": {"a": 9, "most": 2}}, {"quotas": {"a": 9, "most": 1}}),
    ],
)
def test_other_items_count_where_they_have_a_part_in_the_fault(make, check, stored, worse):
    resource = checked(make, check)
    assert not allowed(resource, stored, worse)
    assert allowed(resource, stored, stored | {"note": "x"})


def test_an_old_duplicate_leaves_room_for_other_items(make):
    def check(obj):
        seen = set()
        for index, x in enumerate(spec(obj, "plain")):
            if field(x, "name") in seen:
                yield Problem(f"spec.plain[{index}].name", "is a duplicate")
            seen.add(field(x, "name"))

    resource = checked(make, check)
    assert allowed(resource, {"plain": [BAD, BAD]}, {"plain": [BAD, BAD, GOOD]})
    assert not allowed(resource, {"plain": [BAD, BAD]}, {"plain": [BAD, BAD, BAD]})


def test_a_required_field_that_a_check_trips_over_is_named(make):
    resource = checked(make, lambda obj: field(spec(obj, "inner"), "name").upper() and None)
    [denial] = verdict(resource, {"inner": GOOD}, {"inner": {"size": 1}}).denials
    assert str(denial).startswith("spec.inner.name: is required (check <lambda> raised AttributeError")
