"""`crdhook diff --old-app`: rules that give another result than they did."""

from crdhook import added, function, keyed_by, rename, todo, transform
from crdhook.transforms import duration_to_seconds, seconds_to_duration
from support.app_files import app_file, at_level, printed
from support.sketch import stepped, thing


def changes(old, new, given=None):
    """The message of each error, by its check and subject."""
    [report] = printed("diff", new, "--old-app", app_file(old), *(["-"] if given else []), stdin=given)["resources"]
    return {f"{each['check']} {each['subject']}": each["message"] for each in at_level("error", report["findings"])}


def test_a_draft_in_place_of_a_rule_shows_the_smallest_object_each_way():
    older, newer = {"size": int, "tags": [str]}, {"replicas": int, "tags": [str]}
    old = stepped(older, newer, rename("spec.size", "spec.replicas"))
    new = stepped(older, newer, todo("spec.size", "?"), todo("spec.replicas", "?"))
    assert changes(old, new) == {
        "output v1 spec.size": 'was 1 and is now absent, for v2 {"spec": {"replicas": 1}}',
        "output v2 spec.replicas": 'was 1 and is now absent, for v1 {"spec": {"size": 1}}',
    }


def test_a_field_that_goes_whole_is_one_finding_each_way():
    spec = {"pods": [{"limits": {"cpu": int, "memory": int}, "name": str}]}
    found = changes(stepped(spec, spec), stepped(spec, spec, todo("spec.pods[*].limits", "?")))
    assert list(found) == ["output v1 spec.pods[*].limits", "output v2 spec.pods[*].limits"]


def test_hidden_data_that_the_new_app_would_not_restore():
    older, newer = {"tasks": [{"name": str}]}, {"tasks": [{"name": str, "retries": int}]}
    old = stepped(older, newer, keyed_by("spec.tasks", "name"), added("spec.tasks[*].retries"))
    new = stepped(older, newer, todo("spec.tasks", "?"))
    obj = thing("v2", {"tasks": [{"name": "a", "retries": 3}, {"name": "b"}]})
    assert changes(old, new, obj)["hidden v2 spec.tasks"] == (
        'was [{"retries": 1}] and is now absent, for v2 {"spec": {"tasks": [{"retries": 1}]}} '
        "that the old app converted to v1"
    )


def test_a_changed_unit_shows_on_values_that_the_rule_takes():
    def ttl(factor):
        up, down = lambda text: duration_to_seconds(text) * factor, lambda count: seconds_to_duration(count // factor)
        return stepped({"ttl": str}, {"ttl": int}, transform("spec.ttl", up=up, down=down))

    found = changes(ttl(1), ttl(1000))
    assert found["output v1 spec.ttl"] == 'was "1s" and is now "0s", for v2 {"spec": {"ttl": 1}}'
    assert "output v2 spec.ttl" in found
    assert changes(ttl(1000), ttl(1000)) == {}


def test_a_label_that_a_function_no_longer_sets():
    def label(obj):
        obj["metadata"].setdefault("labels", {})["example.com/converted"] = "yes"

    def nothing(obj):
        pass

    old, new = (stepped({"a": int}, {"a": int}, function(up, nothing, covers=[])) for up in (label, nothing))
    assert changes(old, new, thing("v1", {"a": 2})) == {
        'output v2 metadata.labels["example.com/converted"]': 'was "yes" and is now absent, for v1 {}'
    }


def test_a_field_that_an_old_version_gains_breaks_nothing():
    old = stepped({"a": int}, {"a": int, "b": int}, added("spec.b"))
    assert changes(old, stepped({"a": int, "b": int}, {"a": int, "b": int})) == {}
