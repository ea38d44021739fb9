"""Comparing an offline verdict with the real API server's."""

from crdhook.admission.simulate import submit
from crdhook.app.resource import kind_of
from crdhook.jsontree.paths import get, show
from crdhook.jsontree.values import clone

STRICT = {"dryRun": "All", "fieldValidation": "Strict"}


def offline(resource, obj, old=None):
    kind = kind_of(resource)
    return submit(kind.admission, clone(obj), old)


def _on_purpose(error, stored):
    """The two documented cases where we are stricter: int32 before 1.36, and a list for a string that has a format."""
    return "range of int32" in error.message or (
        error.message == "must be of type string, not array" and type(get(stored, error.path)) is list
    )


def _content(value):
    """Without the metadata of embedded objects, which the API server re-encodes."""
    if type(value) is not dict:
        return value
    return {key: _content(child) for key, child in value.items() if key != "metadata" or "kind" not in value}


def disagreement(outcome, response):
    """What differs: the verdict, or the spec that would be stored."""
    accepted = response.status < 300
    if accepted and outcome.errors and all(_on_purpose(error, response.body) for error in outcome.errors):
        return None
    if accepted != (not outcome.errors):
        return [f"{show(error.path)}: {error.message}" for error in outcome.errors] or response.body["message"]
    if accepted and _content(outcome.object.get("spec")) != _content(response.body.get("spec")):
        return outcome.object.get("spec"), response.body.get("spec")
    return None


def assert_agreement(cluster, resource, path, objects):
    responses = [cluster.request("POST", path, obj, query=STRICT, check=False) for obj in objects]
    found = [(obj, disagreement(offline(resource, obj), r)) for obj, r in zip(objects, responses, strict=True)]
    report = "\n".join(f"{why}: {str(obj)[-300:]}" for obj, why in found if why)
    assert not report, report
    assert {response.status < 300 for response in responses} == {True, False}
