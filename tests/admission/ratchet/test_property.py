"""Over generated checks and edits, no allowed update makes a violation new or worse."""

import copy
import json
import pickle
import random
from collections import Counter

import msgspec
import pytest

from crdhook import Problem
from support.apps.kinds import allowed, as_dicts, as_model, checked, field

LIMIT = 5
PLACES = ["n", "m", "keyed", "plain", "numbers", "quotas", "groups"]
READERS = {
    as_dicts: [
        copy.deepcopy,
        lambda spec: {**spec},
        lambda spec: {} | spec,
        lambda spec: json.loads(json.dumps(spec)),
        msgspec.to_builtins,
    ],
    as_model: [copy.copy, vars, lambda spec: spec.model_dump(), lambda spec: pickle.loads(pickle.dumps(spec))],
}
REPORTERS = {
    "each": lambda problems: problems,
    "listed": list,
    "first": lambda problems: next(problems, None),
    "first of all": lambda problems: list(problems)[:1],
    "unnamed": lambda problems: Problem("spec", "big") if any(problems) else None,
    "last": lambda problems: list(problems)[-1:],
}


def sizes(spec, place):
    """Each size in one place, with its path and with what identifies it wherever it moves."""
    value = field(spec, place)
    if place in ("n", "m"):
        yield f"spec.{place}", (), value
    elif place == "numbers":
        yield from ((f"spec.numbers[{i}]", (), size) for i, size in enumerate(value))
    elif place == "quotas":
        yield from ((f"spec.quotas.{key}", key, size) for key, size in value.items())
    elif place == "groups":
        for g, group in enumerate(value):
            for i, x in enumerate(field(group, "items")):
                yield f"spec.groups[{g}].items[{i}].size", field(group, "name"), field(x, "size")
    else:
        for i, x in enumerate(value):
            yield f"spec.{place}[{i}].size", place == "keyed" and field(x, "name"), field(x, "size")


def faults(spec, places):
    """The truth, which a check may tell only part of."""
    return Counter((place, who, size) for place in places for _, who, size in sizes(spec, place) if size > LIMIT)


def generated_check(rng, make):
    places = rng.sample(PLACES, rng.randint(1, 3))
    read = rng.choice(READERS[make]) if rng.random() < 0.3 else lambda spec: spec
    report = REPORTERS[rng.choice(list(REPORTERS))]

    def check(obj):
        spec = read(field(obj, "spec"))
        found = (each for place in places for each in sizes(spec, place))
        return report(Problem(path, "big") for path, _, size in found if size > LIMIT)

    return check, places


def generated(rng, place):
    def size():
        return rng.choice([1, 2, 3, 7, 8])

    def items():
        return [{"name": name, "size": size()} for name in rng.sample("abcd", rng.randint(0, 3))]

    if place in ("n", "m"):
        return size()
    if place == "numbers":
        return [each["size"] for each in items()]
    if place == "quotas":
        return {each["name"]: each["size"] for each in items()}
    if place == "groups":
        return [{"name": name, "items": items()} for name in rng.sample("gh", rng.randint(0, 2))]
    return items()


def edited(rng, spec, place):
    """Mostly a small edit, since one that keeps the first fault is the kind that could slip through."""
    value, other = copy.deepcopy(spec[place]), generated(rng, place)
    if type(value) is dict:
        value |= other
    elif type(value) is not list or not value:
        value = other
    elif place == "groups":
        rng.choice(value)["items"] += generated(rng, "plain")[:1]
    elif rng.random() < 0.3:
        rng.shuffle(value)
    else:
        at = rng.randint(0, len(value))
        value[at : at + rng.randint(0, 1)] = other[:1]
    return spec | {place: value}


@pytest.mark.parametrize("make", [as_model, as_dicts])
def test_no_allowed_update_makes_a_violation_new_or_worse(make):
    outcomes = Counter()
    for seed in range(100):
        rng = random.Random(seed)
        check, places = generated_check(rng, make)
        resource = checked(make, check)
        for _ in range(5):
            old = {place: generated(rng, place) for place in PLACES}
            new = edited(rng, old, rng.choice(places))
            passed = allowed(resource, old, new)
            assert not (passed and faults(new, places) - faults(old, places)), (seed, old, new)
            assert allowed(resource, old, old, labels={"team": "a"}), (seed, old)
            outcomes[passed, bool(faults(new, places))] += 1
    # Refusing everything would satisfy the property too.
    assert min(outcomes[True, True], outcomes[False, True]) > 50
