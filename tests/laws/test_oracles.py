"""The law check must be able to fail: each of these breaks the engine in one place."""

import itertools

import pytest

from crdhook.conversion import converter, restoring, saving, stash
from crdhook.conversion.leg import Leg
from crdhook.resource import kind_of
from crdhook.testing.search import search
from laws.synthetic import APIS


def by_position(table, items):
    return {index: index for index in range(min(len(table.ids), len(items)))}


def only_unedited_lists(table, items, align=restoring.align):
    pairs = align(table, items)
    return pairs if all(old == new for old, new in pairs.items()) else {}


def only_unedited_objects(self, record, restore=restoring.Restorer.restore):
    if self.result.get("spec", {}).get("a") != 5:
        restore(self, record)


class Anything(str):
    def __eq__(self, other):
        return True


def stamped(records, later="", write=stash.write, clock=itertools.count()):  # noqa: B008
    return write(records, later) + " " * (next(clock) % 2 * bool(records))


def defaulting(self, obj, events, run=Leg.run):
    result, lossy = run(self, obj, events)
    return self.target.schema.defaulted(result), lossy


def failing(self, obj, events, run=Leg.run):
    obj.get("spec", {}).get("a")
    return run(self, obj, events)


def unsifted(changes, clashes, where):
    restorer = dict(zip(clashes.__code__.co_freevars, clashes.__closure__, strict=True))["self"].cell_contents
    restorer._contradictions = lambda candidate: []
    clashes(changes)
    return changes


BREAKS = {
    "nothing is saved": ("both_sides_lose", "round-trip", [(converter, "save", lambda *_: [])]),
    "order is not saved": (
        "maps_and_lists",
        "round-trip",
        [(restoring, "_reshaped", lambda items, pairs, entries: items)],
    ),
    "defaulting counts as an edit": ("defaults", "round-trip", [(Leg, "as_stored", lambda _, obj, plain: plain)]),
    "items match by position": ("hidden_in_lists_and_maps", "edits-win", [(restoring, "align", by_position)]),
    "moved items lose their data": ("key_renamed", "edits-win", [(restoring, "align", only_unedited_lists)]),
    "list keys are ignored": ("key_renamed", "edits-win", [(saving, "_list_keys", lambda *_: ())]),
    "an edit loses unrelated data": (
        "both_sides_lose",
        "edits-win",
        [(restoring.Restorer, "restore", only_unedited_objects)],
    ),
    "fingerprints alone decide": ("function_writes_other_paths", "edits-win", [(restoring, "sift", unsifted)]),
    "stale values win": (
        "transforms",
        "edits-win",
        [(restoring, "sift", unsifted), (restoring, "fingerprint", lambda value: Anything())],
    ),
    "defaults are applied": ("defaults", "absent", [(Leg, "run", defaulting)]),
    "odd values raise": ("both_sides_lose", "total", [(Leg, "run", failing)]),
    "the stash varies": ("both_sides_lose", "deterministic", [(stash, "write", stamped)]),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_engine_is_caught(name, monkeypatch):
    api, law, patches = BREAKS[name]
    engine = kind_of(APIS[api]()).converter
    for patch in patches:
        monkeypatch.setattr(*patch)
    monkeypatch.setattr("crdhook.testing.search._SHRINK_TRIALS", 0)
    found = (fault.finding.kind for seed in range(20) for fault in search(engine, 40, seed).faults)
    assert law in found
