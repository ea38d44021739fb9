import pytest

from crdhook.schema.objectmeta import parse_selector, selects

LABELS = {"ml": {"team": "ml"}, "web": {"team": "web", "legacy": ""}, "bare": {}}


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        ("", "ml web bare"),
        ("team=ml", "ml"),
        ("team!=ml", "web bare"),
        ("team", "ml web"),
        ("!legacy", "ml bare"),
        ("legacy=", "web"),
        ("team in (ml, web),!legacy", "ml"),
        ("team notin (ml,web)", "bare"),
        ("team=ml,team=web", ""),
    ],
)
def test_what_a_selector_matches(text, selected):
    assert [name for name, labels in LABELS.items() if selects(parse_selector(text), labels)] == selected.split()
