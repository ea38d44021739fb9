"""The ready-made transforms need no wrapper for a bounded field."""

import pytest

from crdhook import transform
from crdhook.testing import Client, assert_allowed, assert_denied
from crdhook.transforms import duration_to_seconds, seconds_to_duration
from support.app_files import at_level, checked
from support.shapes import Raw, seconds, step, thing

SECONDS = Raw(int, format="int32", minimum=0)


def bounded(rule=None):
    return step({"timeout": str, "n": int}, {"timeout": SECONDS, "n": int}, rule or seconds("spec.timeout"))


def reversed_():
    return step(
        {"timeout": SECONDS}, {"timeout": str}, transform("spec.timeout", seconds_to_duration, duration_to_seconds)
    )


@pytest.mark.parametrize(("make", "version"), [(bounded, "v1"), (reversed_, "v2")])
def test_check_passes_with_a_note(make, version):
    findings = checked(make(), 200)
    assert at_level("error", findings) == []
    assert [each["subject"] for each in findings if each["check"] == "unfit"] == [f"spec.timeout in {version}"]


def test_a_function_of_the_users_own_is_still_at_fault():
    rule = transform("spec.timeout", lambda text: duration_to_seconds(text), seconds_to_duration)
    assert [each["check"] for each in at_level("error", checked(bounded(rule), 200))] == ["rejected"]


@pytest.mark.parametrize(
    ("text", "count", "why"), [("-5s", -5, "at least 0"), ("2000000h0m0s", 7_200_000_000, "range of int32")]
)
def test_a_new_value_is_refused_and_a_stored_one_reads_as_ever(text, count, why):
    made = bounded()
    stored = thing("v1", timeout=text)
    assert made.convert(stored, "v2") == thing("v2", timeout=count)
    client = Client(made)
    assert_denied(client.create(stored), "spec.timeout", why)
    assert_allowed(client.update(thing("v1", timeout=text, n=1), old=stored))
    assert_allowed(client.create(thing("v1", timeout="0s")))
