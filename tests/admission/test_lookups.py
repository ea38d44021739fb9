"""What a check or mutator can rely on from `cluster`, whichever reader is behind it."""

import asyncio
from contextlib import suppress

import pytest

from crdhook import CrdhookError, DefinitionError, Problem, rename
from crdhook.testing import Client, assert_allowed, assert_denied
from support.reviews import review
from support.sketch import stepped, thing, things

MAPS = ["v1/ConfigMap"]


def config_map(name, namespace="default", labels=None, **data):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def referring(**options):
    """A kind whose `ref` must name a ConfigMap. The check swallows errors, as it must not be able to."""
    resource = things({"ref": str, "size": int})

    @resource.check("v1", looks_up=MAPS, **options)
    def exists(obj, cluster):
        with suppress(Exception):
            if cluster.get("v1", "ConfigMap", obj["spec"]["ref"], namespace="default") is None:
                yield Problem("spec.ref", "names no ConfigMap")

    return resource


def seen_by(look, objects=(), kinds=MAPS, resource=None):
    """What `look` returns when a check calls it with `cluster`."""
    resource, seen = resource or things({"ref": str}), []
    resource.check("v1", looks_up=kinds)(lambda obj, cluster: seen.append(look(cluster)))
    reply = Client(resource, objects=objects).create(thing("v1", {}))
    return seen[0] if reply.allowed else reply.problems[0].message


def names(objects):
    return [f"{obj['metadata'].get('namespace')}/{obj['metadata']['name']}" for obj in objects]


class Scripted:
    """A reader whose cluster is another at each read. An exception is raised."""

    def __init__(self, *states):
        self.states = list(states)

    def is_namespaced(self, kind, deadline):
        return True

    def read(self, query, deadline):
        state = self.states.pop(0)
        if isinstance(state, Exception):
            raise state
        return [obj for obj in state if query.matches(obj)]


DOWN = CrdhookError("the cluster is down")


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda obj, cluster: None, {}, "takes cluster, so it must name kinds"),
        (lambda obj: None, {"looks_up": MAPS}, "must take a parameter named cluster"),
        (lambda obj, cluster: None, {"looks_up": "v1/ConfigMap"}, r"is a list; write \['v1/ConfigMap'\]"),
        *[
            (lambda obj, cluster: None, {"looks_up": [entry]}, "is not an apiVersion and a kind")
            for entry in ("ConfigMap", "v1/configmaps", "apps/Deployment", "v1/*", "v1/Pod/log", ("v1", "Pod"))
        ],
    ],
)
@pytest.mark.parametrize("hook", ["check", "mutate"])
def test_declarations_that_fail_at_load(hook, function, options, message):
    with pytest.raises(DefinitionError, match=message):
        getattr(things({}), hook)("v1", **options)(function)


def test_a_parameter_named_cluster_that_has_a_default_keeps_it():
    resource = things({})
    resource.check("v1")(lambda obj, cluster="prod": Problem("spec", cluster))
    assert_denied(Client(resource).create(thing("v1", {})), "spec", "prod")


def test_get_and_list():
    maps = [config_map("b", labels={"t": "1"}), config_map("a"), config_map("a", "other", {"t": "2"})]
    assert seen_by(lambda c: c.get("v1", "ConfigMap", "a", namespace="other"), maps) == maps[2]
    assert seen_by(lambda c: c.get("v1", "ConfigMap", "b", namespace="other"), maps) is None
    assert names(seen_by(lambda c: c.list("v1", "ConfigMap"), maps)) == ["default/a", "default/b", "other/a"]
    assert names(seen_by(lambda c: c.list("v1", "ConfigMap", namespace="other"), maps)) == ["other/a"]
    assert names(seen_by(lambda c: c.list("v1", "ConfigMap", selector="t,t!=2"), maps)) == ["default/b"]


@pytest.mark.parametrize(
    ("look", "message"),
    [
        (lambda c: c.get("v1", "Secret", "a", namespace="b"), "v1/Secret: looks_up has only v1/ConfigMap; add it"),
        (lambda c: c.get("v1", "ConfigMap", "a"), "it is namespaced, so cluster.get needs namespace="),
        (lambda c: c.list("v1", "ConfigMap", namespace=""), "namespace= is empty"),
        (lambda c: c.list("v1", "ConfigMap", selector="a=b=c"), "is not a label selector"),
        (lambda c: c.list("v1", "ConfigMap", selector={"a": "b"}), "takes a selector as text"),
        (lambda c: c.get("v1", "ConfigMap", None, namespace="a"), "needs the name of a ConfigMap, not None"),
    ],
)
def test_a_wrong_call_denies(look, message):
    assert message in seen_by(look, [config_map("a")])


def test_one_check_cannot_use_the_kinds_of_another():
    resource = referring()
    resource.check("v1", looks_up=["v1/Node"])(lambda obj, cluster: cluster.list("v1", "ConfigMap"))
    reply = Client(resource, objects=[config_map("a")]).create(thing("v1", {"ref": "a"}))
    assert "looks_up has only v1/Node" in reply.problems[0].message


def test_given_objects_look_as_they_would_in_a_cluster():
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "v"}}
    found = seen_by(lambda c: c.get("v1", "Secret", "s", namespace="default"), [secret], ["v1/Secret"])
    assert (found["data"], "stringData" in found, "stringData" in secret) == ({"k": "dg=="}, False, True)

    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "n"}}
    found = seen_by(lambda c: c.get("v1", "Namespace", "n"), [space], ["v1/Namespace"])
    assert found["metadata"] == {"name": "n", "labels": {"kubernetes.io/metadata.name": "n"}}

    resource = stepped({"a": int}, {"b": int}, rename("spec.a", "spec.b"))
    given, kinds = [thing("v1", {"a": 1}, name="peer")], ["example.com/v2/Thing"]
    assert seen_by(lambda c: c.list("example.com/v2", "Thing"), given, kinds, resource)[0]["spec"] == {"b": 1}


@pytest.mark.parametrize("namespace", [None, "default"])
def test_a_kind_of_unknown_scope_is_found_either_way(namespace):
    mouse = {"apiVersion": "zoo.io/v1", "kind": "Mouse", "metadata": {"name": "m"}}
    assert seen_by(lambda c: c.get("zoo.io/v1", "Mouse", "m", namespace), [mouse], ["zoo.io/v1/Mouse=mice"])


def test_an_object_that_cannot_be_converted_is_not_taken_for_absent():
    mouse = {"apiVersion": "zoo.io/v2", "kind": "Mouse", "metadata": {"name": "m"}}
    message = seen_by(lambda c: c.list("zoo.io/v1", "Mouse"), [mouse], ["zoo.io/v1/Mouse"])
    assert message.endswith("Mouse m is given in zoo.io/v2; give it in zoo.io/v1")


@pytest.mark.parametrize("objects", [[{"kind": "ConfigMap"}], config_map("a"), ["a.yaml"]])
def test_the_client_refuses_what_is_no_list_of_objects(objects):
    with pytest.raises(CrdhookError, match="objects= takes a list"):
        Client(referring(), objects=objects)


def test_the_object_being_updated_exists_and_one_being_created_does_not():
    resource, seen = things({"size": int}), []

    @resource.check("v1", on=["CREATE", "UPDATE", "DELETE"], looks_up=["example.com/v1/Thing"])
    def note(obj, cluster):
        seen.append([each["spec"]["size"] for each in cluster.list("example.com/v1", "Thing")])

    client, small = Client(resource), thing("v1", {"size": 1})
    client.create(small)
    client.update(thing("v1", {"size": 2}), old=small)
    client.delete(small)
    assert seen == [[], [1], [1]]


def test_answers_agree_although_the_cluster_changes_and_the_checks_edit_them():
    resource, seen = things({}), []

    def look(obj, cluster):
        first = cluster.get("v1", "ConfigMap", "a", namespace="default")
        absent = cluster.get("v1", "ConfigMap", "b", namespace="default")
        listed = cluster.list("v1", "ConfigMap")
        late = cluster.get("v1", "ConfigMap", "d", namespace="default")
        gone = cluster.get("v1", "ConfigMap", "c", namespace="default")
        seen.append((first["data"].copy(), absent, names(listed), listed[0]["data"].copy(), late, bool(gone)))
        first["data"].clear()
        listed.pop()["metadata"].clear()

    for _ in range(2):
        resource.check("v1", looks_up=MAPS)(look)
    a, b, c, d = map(config_map, "abcd")
    states = [config_map("a", n="1")], [], [a, b, c], [d], []
    assert review(resource, "validate", thing("v1", {}), reader=Scripted(*states)).allowed
    assert seen == [({"n": "1"}, None, ["default/a", "default/c"], {"n": "1"}, None, True)] * 2


def test_the_next_write_reads_afresh():
    resource, reader, obj = referring(), Scripted([], [config_map("a")]), thing("v1", {"ref": "a"})
    assert [review(resource, "validate", obj, reader=reader).allowed for _ in range(2)] == [False, True]


def test_a_reference_that_has_gone_refuses_updates_unless_the_check_is_ratcheted():
    old, edited = thing("v1", {"ref": "gone"}), thing("v1", {"ref": "gone", "size": 1})
    assert_denied(Client(referring()).update(edited, old=old), "spec.ref", "names no ConfigMap")
    assert_allowed(Client(referring()).update(old, old=old))
    assert_allowed(Client(referring()).update(old, old=thing("v1", {"ref": "gone"}, finalizers=["a.io/b"])))
    lenient = Client(referring(ratchet=["spec.ref"]))
    assert_allowed(lenient.update(edited, old=old))
    assert_denied(lenient.update(thing("v1", {"ref": "other"}), old=old), "spec.ref")


def test_a_failure_denies_even_if_it_is_caught():
    resource, obj = referring(), thing("v1", {"ref": "a"})
    for old in (None, thing("v1", {"ref": "a"}, labels={"a": "b"})):
        response = review(resource, "validate", obj, old, reader=Scripted(DOWN))
        assert response.denials == ["check exists could not look up ConfigMap default/a: the cluster is down"]
        assert response.code == 500
    assert review(resource, "validate", obj, obj, reader=Scripted(DOWN)).allowed


def test_a_failure_is_a_warning_from_a_check_that_only_warns():
    for resource, modes in (referring(warn=True), {}), (referring(), {"exists": "warn"}):
        response = review(resource, "validate", thing("v1", {"ref": "a"}), reader=Scripted(DOWN), modes=modes)
        assert response.allowed
        assert "the cluster is down" in response.warnings[0]


def test_a_mutator_looks_up_and_its_failure_denies_an_update_too():
    resource = things({"size": int, "tier": str})

    @resource.mutate("v1", looks_up=MAPS)
    def fill(obj, cluster):
        with suppress(Exception):
            obj["spec"]["tier"] = cluster.get("v1", "ConfigMap", "site", namespace="default")["data"]["tier"]

    reply = Client(resource, objects=[config_map("site", tier="gold")]).create(thing("v1", {}))
    assert reply.object["spec"] == {"tier": "gold"}
    old = thing("v1", {})
    [denial] = review(resource, "mutate", thing("v1", {"size": 1}), old, reader=Scripted(DOWN)).denials
    assert denial.startswith("mutator fill could not look up")
    assert review(resource, "mutate", old, old, reader=Scripted(DOWN)).allowed


def test_an_async_check_can_be_tried_from_an_async_test():
    resource = things({})

    @resource.check("v1", looks_up=MAPS)
    async def looks(obj, cluster):
        return Problem("spec", f"{len(cluster.list('v1', 'ConfigMap'))} found")

    async def test():
        return Client(resource, objects=[config_map("a")]).create(thing("v1", {}))

    assert_denied(asyncio.run(test()), "spec", "1 found")
