"""Telling a Go webhook's annotation from the others."""

import json

import pytest

from crdhook.app.resource import kind_of
from crdhook.conversion.legacy import LegacyFinder
from support.sketch import thing, things

DEFINITION = kind_of(things({"a": int}, {"a": int, "b": int, "c": int}, {"a": int, "b": int})).crd


def sightings(*annotations):
    finder = LegacyFinder(DEFINITION)
    for each in annotations:
        finder.note(thing("v1", {}, annotations={key: json.dumps(value) for key, value in each.items()}))
    return finder.sightings()


@pytest.mark.parametrize(
    ("key", "value", "version"),
    [
        ("x/data", {"spec": {"b": 1}}, "v3"),
        ("x/data", {"spec": {"c": 1, "creationTimestamp": None}, "status": {}}, "v2"),
        ("x/data", {"apiVersion": "example.com/v2", "kind": "Thing", "spec": {"a": 1}}, "v2"),
        ("x/conversion-data", {"spec": {"a": 1}}, "v3"),
    ],
)
def test_it_names_the_version(key, value, version):
    assert sightings({key: value}) == [(key, version)]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("kubectl.kubernetes.io/last-applied-configuration", {"apiVersion": "example.com/v2", "spec": {"b": 1}}),
        ("kopf.zalando.org/last-handled-configuration", {"spec": {"b": 1}}),
        ("x/copy", {"spec": {"a": 1}}),
        ("x/conversion-data", {"kind": "Parent", "spec": {"b": 1}}),
        ("x/conversion-data", {"colour": "red"}),
        ("x/conversion-data", {}),
        ("x/conversion-data", "text"),
        ("things.example.com/stash", {"v": 1, "records": []}),
    ],
)
def test_other_annotations_are_passed_over(key, value):
    assert sightings({key: value}) == []


def test_all_objects_decide_the_version_and_the_line_declares_it():
    [sighting] = sightings({"x/data": {"spec": {"b": 1}}}, {"x/data": {"spec": {"c": 1}}})
    assert sighting.line("thing") == 'thing.legacy_annotation("x/data", version="v2", write=True)'
