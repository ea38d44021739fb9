"""`Resource.hidden`."""

import pytest

from crdhook import ConversionError, added, list_to_map
from crdhook.conversion.stash.annotation import note_entry
from crdhook.jsontree.values import clone
from support.shapes import PAIR, keyed, resource, seconds, step, thing

STASH = "things.example.com/stash"


@pytest.fixture
def made():
    older = {"t": str, "tasks": keyed({"name": str}, "name")}
    newer = {"t": int, "tasks": keyed({"name": str, "secret": str}, "name"), "priority": int}
    return step(older, newer, seconds("spec.t"), added("spec.priority", "spec.tasks[*].secret"))


def test_values_by_version_and_path(made):
    assert made.hidden(made.convert(thing("v2", priority=7), "v1")) == {"v2": {"spec.priority": 7}}
    assert made.hidden(made.convert(thing("v1", t="90s"), "v2")) == {"v1": {"spec.t": "90s"}}
    assert made.hidden(thing("v2", priority=7)) == {}


def test_paths_follow_edits_of_a_list(made):
    old = made.convert(thing("v2", tasks=[{"name": name, "secret": name * 2} for name in "abc"]), "v1")
    old["spec"]["tasks"] = [{"name": name} for name in "cza"]
    given = clone(old)
    assert made.hidden(old) == {"v2": {"spec.tasks[0].secret": "cc", "spec.tasks[2].secret": "aa"}}
    assert old == given


def test_a_value_that_an_edit_has_overtaken_is_left_out(made):
    new = made.convert(thing("v1", t="90s"), "v2")
    assert made.hidden(new | {"spec": {"t": 5}}) == {}


def test_a_whole_item():
    made = step({"env": [PAIR]}, {"env": {str: str}}, list_to_map("spec.env"))
    first, last = {"name": "a", "value": "1"}, {"name": "a", "value": "2"}
    assert made.hidden(made.convert(thing("v1", env=[first, last]), "v2")) == {"v1": {"spec.env[0]": first}}


def test_a_compressed_stash(made):
    old = made.convert(thing("v2", tasks=[{"name": "a", "secret": "x" * 9000}]), "v1")
    assert '"zlib"' in old["metadata"]["annotations"][STASH]
    assert made.hidden(old) == {"v2": {"spec.tasks[0].secret": "x" * 9000}}


def test_several_versions_and_one_that_the_app_lacks():
    made = resource(v1={"a": int}, v2={"a": int, "b": int}, v3={"a": int, "b": int, "c": int})
    made.step("v1", "v2", added("spec.b"))
    made.step("v2", "v3", added("spec.c"))
    old = made.convert(thing("v3", a=1, b=2, c=3), "v1")
    earlier = step({"a": int}, {"a": int, "b": int}, added("spec.b"))
    assert made.hidden(old) == earlier.hidden(old) == {"v2": {"spec.b": 2}, "v3": {"spec.c": 3}}


def test_the_status_note_overrides_the_annotation():
    from conversions.trainjob import trainjob

    def old(epoch):
        job = {"apiVersion": "ml.example.com/v1beta1", "kind": "TrainJob", "spec": {"priority": 7}}
        return trainjob.convert(job | {"status": {"epoch": epoch}}, "v1alpha1")

    key = "trainjobs.ml.example.com/stash"
    job = old(1)
    job["metadata"]["managedFields"] = [note_entry(job, key, old(2)["metadata"]["annotations"][key])]
    assert trainjob.hidden(job) == {"v1beta1": {"spec.priority": 7, "status.epoch": 2}}


@pytest.mark.parametrize(
    "rest", [{}, {"metadata": None}, {"metadata": {"annotations": {STASH: "junk"}}}, {"spec": None}, {"spec": 7}]
)
def test_partial_objects_and_junk(made, rest):
    assert made.hidden({"apiVersion": "example.com/v1", "kind": "Thing", **rest}) == {}


def test_a_kind_with_one_version():
    assert resource(v1={"a": int}).hidden(thing("v1", a=1)) == {}


def test_another_kind_is_an_error(made):
    with pytest.raises(ConversionError, match="has the versions v1, v2"):
        made.hidden({"apiVersion": "v1", "kind": "Pod"})
