"""A check counts on every update, unless its author says otherwise."""

import pytest

from crdhook import DefinitionError, Problem
from crdhook.testing import Client, assert_allowed, assert_denied
from support.apps.fleets import fleet
from support.apps.kinds import as_dicts, as_model, checked, field, item
from support.sketch import thing

LABEL = {"labels": {"team": "a"}}
A, B = item("a", 1), item("b", 2)


@pytest.fixture(params=[as_model, as_dicts])
def make(request):
    return request.param


def spec(obj, name):
    return field(field(obj, "spec"), name)


def always(obj):
    yield Problem("spec", "no")


def frozen_namespace(obj):
    if field(field(obj, "metadata"), "namespace") == "frozen":
        yield Problem("", "the namespace is frozen")


def approved_image(obj):
    if spec(obj, "note") not in ("new",):
        yield Problem("spec.note", "is not approved")


def stops_at_the_first(obj):
    if spec(obj, "note") == "old":
        return Problem("spec.note", "is bad")
    return Problem("spec.n", "is too large") if spec(obj, "n") > 10 else None


@pytest.mark.parametrize(
    ("check", "change"),
    [(frozen_namespace, {"note": "new"}), (approved_image, {"n": 500}), (stops_at_the_first, {"n": 500})],
)
def test_an_old_fault_lets_nothing_else_in(make, check, change):
    stored = {"note": "old", "n": 1}
    old, new = (thing("v1", each, namespace="frozen") for each in (stored, stored | change))
    assert not Client(checked(make, check)).update(new, old=old).allowed


@pytest.mark.parametrize("options", [{}, {"ratchet": True}, {"ratchet": ["spec.n"]}])
def test_a_check_runs_once_for_a_write(make, options):
    seen = []
    resource = checked(make, lambda obj: seen.append(spec(obj, "n")) or Problem("spec.n", "no"), **options)
    resource.mutate("v1")(lambda obj: None)
    assert_denied(Client(resource).update(thing("v1", {"n": 2}), old=thing("v1", {"n": 1})), "spec.n")
    assert seen == [2]


@pytest.mark.parametrize(
    ("paths", "old", "new", "skipped"),
    [
        (["spec.n"], {"n": 1}, {"n": 1, "m": 2}, True),
        (["spec.n"], {}, {"m": 2}, True),
        (["spec.n"], {"n": 1}, {"n": 2}, False),
        (["spec.n"], {"n": 1}, {}, False),
        (["spec.n", "spec.m"], {"n": 1}, {"n": 1, "m": 2}, False),
        (["spec.numbers"], {}, {"numbers": []}, False),
        (["spec.free"], {"free": {"x": 1}}, {"free": {"x": True}}, False),
        (["spec.keyed[*].size"], {"keyed": [A, B]}, {"keyed": [B | {"note": "x"}, A]}, True),
        (["spec.keyed[*].size"], {"keyed": [A, B]}, {"keyed": [item("a", 2), item("b", 1)]}, False),
        (["spec.keyed[*].size"], {"keyed": [A]}, {"keyed": [A, {"name": "b"}]}, False),
        (["spec.plain[*].size"], {"plain": [A, B]}, {"plain": [A, B | {"note": "x"}]}, True),
        (["spec.plain[*].size"], {"plain": [A, B]}, {"plain": [B, A]}, False),
        (["spec.quotas.*"], {"quotas": {"a": 1}}, {"quotas": {"a": 1, "b": 1}}, False),
    ],
)
def test_paths_skip_it_while_they_are_unchanged(make, paths, old, new, skipped):
    client = Client(checked(make, always, ratchet=paths))
    assert client.update(thing("v1", new, **LABEL), old=thing("v1", old)).allowed == skipped
    assert not client.create(thing("v1", new)).allowed


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_paths_are_those_of_the_checks_version_whoever_writes(storage):
    resource = fleet("Thing", storage)
    resource.check("v2", ratchet=["spec.replicas", "spec.priority"])(always)
    client, old = Client(resource), thing("v2", {"replicas": 1, "priority": 1})
    assert_allowed(client.update(thing("v1", {"size": 1, "legacy": "x"}), old=old))
    assert_denied(client.update(thing("v1", {"size": 2}), old=old), "spec")
    assert_denied(client.scale(resource.convert(old, "v1"), 2), "spec")


def test_true_skips_it_for_metadata_but_not_for_a_field_that_its_version_lacks():
    resource = fleet("Thing", "v2")
    resource.check("v2", ratchet=True)(always)
    client, old = Client(resource), thing("v1", {"size": 1})
    assert_allowed(client.update(thing("v1", {"size": 1}, **LABEL), old=old))
    assert_denied(client.update(thing("v1", {"size": 1, "legacy": "x"}), old=old), "spec")


def test_a_check_of_status_is_skipped_by_its_paths_alone():
    old = thing("v2", {}) | {"status": {"phase": "Up"}}
    for ratchet, phase, allowed in ((True, "Down", False), (["status.phase"], "Down", False), (["spec"], "Down", True)):
        resource = fleet("Thing", "v2")
        resource.check("v2", on="STATUS", ratchet=ratchet)(always)
        assert Client(resource).update_status(old | {"status": {"phase": phase}}, old=old).allowed == allowed


def test_the_refusal_of_a_label_names_the_check_and_the_way_out(make):
    old, labelled = thing("v1", {"n": 1}), thing("v1", {"n": 1}, **LABEL)
    assert_denied(Client(checked(make, always)).update(labelled, old=old), "spec", "give check always ratchet=")
    about_labels = checked(make, lambda obj: Problem("metadata.labels.team", "no"))
    assert Client(about_labels).update(labelled, old=old).problems == [Problem("metadata.labels.team", "no")]


@pytest.mark.parametrize(
    ("ratchet", "text"),
    [
        (["spec.noet"], r"check always: ratchet=: v1 has no spec.noet; did you mean spec.note\?"),
        ("spec.n", "a list of paths"),
        ([], "a list of paths"),
        (1, "a list of paths"),
    ],
)
def test_a_wrong_ratchet_fails_at_load(make, ratchet, text):
    with pytest.raises(DefinitionError, match=text):
        checked(make, always, ratchet=ratchet)
