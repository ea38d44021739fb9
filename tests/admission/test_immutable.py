import copy

import pytest

from crdhook import DefinitionError, Problem, Resource, immutable
from crdhook.testing import Client
from support.apps.fleets import fleet
from support.apps.kinds import allowed, as_dicts, as_model, checked, item, verdict
from support.sketch import thing

A, B = item("a", 1), item("b", 2)


@pytest.fixture(params=[as_model, as_dicts])
def make(request):
    return request.param


def group(*items):
    return {"groups": [{"name": "g", "items": list(items)}]}


@pytest.mark.parametrize(
    ("path", "old", "new", "refused"),
    [
        ("spec.n", {"n": 1}, {"n": 1, "m": 2}, []),
        ("spec.n", {"n": 1}, {"n": 2}, ["spec.n"]),
        ("spec.n", {}, {"n": 0}, ["spec.n"]),
        ("spec.inner.size", {"inner": A}, {}, ["spec.inner.size"]),
        ("spec.free.x", {"free": {"x": 1}}, {"free": {"x": True}}, ["spec.free.x"]),
        ("spec.free", {"free": {"x": [1]}}, {"free": {"x": [1.0]}, "n": 1}, []),
        ("spec.keyed[*].size", {"keyed": [A, B]}, {"keyed": [B, item("c", 3), A | {"note": "x"}]}, []),
        ("spec.keyed[*].size", {"keyed": [A, B]}, {"keyed": [B]}, []),
        ("spec.keyed[*].size", {"keyed": [A, B]}, {"keyed": [item("b", 1), A]}, ["spec.keyed[0].size"]),
        ("spec.keyed[*].size", {"keyed": [A]}, {"keyed": [{"name": "a"}]}, ["spec.keyed[0].size"]),
        ("spec.keyed[*].size", {"keyed": [A]}, {"keyed": [A, item("a", 2)]}, ["spec.keyed[1].size"]),
        ("spec.keyed[*]", {"keyed": [A]}, {"keyed": [B, A | {"note": "x"}]}, ["spec.keyed[1]"]),
        ("spec.groups[*].items", group(A), group(A, B), ["spec.groups[0].items"]),
        ("spec.quotas.*", {"quotas": {"a": 1, "b": 1}}, {"quotas": {"a": 2, "c": 1}}, ["spec.quotas.a"]),
    ],
)
def test_declared(make, path, old, new, refused):
    resource = make()
    resource.immutable("v1", path)
    denials = verdict(resource, old, new).denials
    assert denials == [f"{field}: is immutable" for field in refused]


@pytest.mark.parametrize(
    ("paths", "text"),
    [
        (["spec.n", "spec.noet"], r"Thing: immutable\('spec.noet'\): v1 has no spec.noet; did you mean spec.note\?"),
        (["metadata.lables.a"], "did you mean metadata.labels.a"),
        (["spec.keyed.size"], r"whose items are spec.keyed\[\*\]"),
        (["spec.plain[*].size"], "spec.plain has no keys"),
        (["spec.keyed[0].size"], "position can change"),
        (["spec.n.x"], "name spec.n itself"),
        (["spec.inner.*"], "the fields there are name, size, note"),
        (["spec..n"], "is not a path"),
        ([], "needs paths"),
    ],
)
def test_a_wrong_path_fails_at_load(make, paths, text):
    with pytest.raises(DefinitionError, match=text):
        make().immutable("v1", *paths)


def test_it_holds_through_other_versions_and_subresources_beside_a_check_on_the_model():
    resource: Resource = fleet("Thing", "v1")
    resource.check("v2")(lambda obj: Problem("spec.tier", "no") if obj.spec.tier else None)
    resource.immutable("v2", "spec.replicas", "status.phase", "metadata.labels.team")
    client, old = Client(resource), thing("v1", {"size": 1})
    assert client.update(thing("v1", {"size": 2}), old=old).problems == [Problem("spec.size", "is immutable")]
    assert client.scale(old, 2).problems == [Problem("spec.size", "is immutable")]
    assert not client.update_status(old | {"status": {"phase": "Up"}}, old=old).allowed
    assert not client.update(thing("v1", {"size": 1}, labels={"team": "a"}), old=old).allowed
    assert client.update(thing("v1", {"size": 1, "legacy": "x"}), old=old).allowed


@pytest.mark.parametrize("path", ["spec.noet", "spec.inner.sise", "spec.n.x", "spec.keyed.size", "metadata.lables.a"])
@pytest.mark.parametrize("options", [{}, {"on": "UPDATE"}, {"ratchet": True}])
def test_the_helper_never_passes_a_path_that_the_schema_lacks(make, path, options):
    resource = checked(make, lambda obj, old: immutable(obj, old, path), **options)
    [denial] = verdict(resource, {"n": 1}, {"n": 1, "m": 1}).denials
    assert f"DefinitionError: immutable('{path}')" in denial


async def awaited(obj, old):
    return list(immutable(obj, old, "spec.noet"))


@pytest.mark.parametrize(
    "check",
    [
        awaited,
        lambda obj, old: immutable(obj["spec"], old["spec"], "noet"),
        lambda obj, old: immutable(copy.deepcopy(obj), old, "spec.noet"),
    ],
)
def test_nor_for_a_part_or_a_copy_of_a_dict(check):
    assert "did you mean spec.note?" in verdict(checked(as_dicts, check), {}, {"n": 1}).denials[0]


@pytest.mark.parametrize("path", ["spec", "spec.free", "spec.free.x"])
def test_the_helper_tells_one_from_true(make, path):
    resource = checked(make, lambda obj, old: immutable(obj, old, path))
    assert not allowed(resource, {"free": {"x": 1}}, {"free": {"x": True}})
    assert allowed(resource, {"free": {"x": 1}}, {"free": {"x": 1.0}}, labels={"a": "b"})
