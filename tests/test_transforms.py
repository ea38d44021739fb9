from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdhook import Unconvertible, quantity
from crdhook.transforms import duration_to_seconds, integer_to_quantity, quantity_to_integer, seconds_to_duration


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("1h30m", 5400), ("-1.5h", -5400), (".5m", 30), ("1500ms", 1), ("+2000000µs", 2)]
)
def test_durations(text, seconds):
    assert duration_to_seconds(text) == seconds


@pytest.mark.parametrize(("seconds", "text"), [(0, "0s"), (90, "1m30s"), (86400, "24h0m0s"), (-5.0, "-5s")])
def test_seconds_are_printed_as_go_prints_them(seconds, text):
    assert seconds_to_duration(seconds) == text


@pytest.mark.parametrize(
    ("text", "amount"),
    [("100Gi", 100 * 2**30), ("500m", Fraction(1, 2)), ("1e3", 1000), ("1E", 10**18), (2, 2), (0.1, Fraction(1, 10))],
)
def test_quantities(text, amount):
    assert quantity(text) == amount


def test_integers_and_quantities():
    assert [quantity_to_integer(text) for text in ("1500m", "-1500m", "1Ki")] == [2, -2, 1024]
    assert [integer_to_quantity(amount) for amount in (0, 2**30, 2000, 1001)] == ["0", "1Gi", "2k", "1001"]


@pytest.mark.parametrize(
    ("function", "value"),
    [
        *(
            (duration_to_seconds, value)
            for value in ("", "5", "1d", "1s\n", "3000000h", 5, "1" * 9999 + "s", "1s" * 65)
        ),
        *((seconds_to_duration, value) for value in (1.5, True, "5", 2**40)),
        *((quantity, value) for value in ("", "1GB", "1K", "1e99999", None, True, float("inf"))),
        (quantity_to_integer, "8Ei"),
    ],
    ids=lambda value: getattr(value, "__name__", repr(value)[:30]),
)
def test_what_is_declined(function, value):
    with pytest.raises(Unconvertible, match="must be"):
        function(value)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(-(9 * 10**9), 9 * 10**9), st.integers(1 - 2**63, 2**63 - 1))
def test_integers_come_back(seconds, amount):
    assert duration_to_seconds(seconds_to_duration(seconds)) == seconds
    assert quantity_to_integer(integer_to_quantity(amount)) == amount
