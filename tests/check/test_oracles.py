"""The law check must be able to fail: each of these breaks the engine in one place."""

import itertools

import pytest

from crdhook.app.resource import kind_of
from crdhook.check.search import search
from crdhook.conversion import routes
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash import list_identity, locate, save, trials
from crdhook.conversion.stash.list_identity import Alignment, ListShape
from crdhook.conversion.step.direction import Direction
from support.apps.small_apis import APIS


def by_position(table, items, shape, **_):
    return Alignment({index: index for index in range(min(len(table.ids), len(items)))})


def only_unedited_lists(table, items, shape, align=locate.align, **_):
    found = align(table, items, shape)
    return found if all(old == new for old, new in found.pairs.items()) else Alignment()


def guessing(table, items, shape, align=locate.align, **_):
    return align(table, items, shape, is_first_format=True)


def by_content_alone(table, items, shape, **_):
    now = [f".{locate.fingerprint(item)}" for item in items]
    return Alignment({index: now.index(text) for index, text in enumerate(table.ids) if text in now})


def only_unedited_objects(record, before, way, events, restore=routes.restore):
    return restore(record, before, way, events) if before.obj.get("spec", {}).get("a") != 5 else (before, [])


class Anything(str):
    def __eq__(self, other):
        return True


def stamped(records, later="", lost=None, write=stash_format.write, clock=itertools.count()):  # noqa: B008
    return write(records, later, lost) + " " * (next(clock) % 2 * bool(records))


def defaulting(self, obj, events, run=Direction.run):
    result, lossy = run(self, obj, events)
    return self.target.schema.defaulted(result), lossy


def failing(self, obj, events, run=Direction.run):
    obj.get("spec", {}).get("a")
    return run(self, obj, events)


UNCONTRADICTED = trials, "contradictions", lambda *_: []
BREAKS = {
    "nothing is saved": ("both_sides_lose", "round-trip", [(routes, "find_losses", lambda *_: [])]),
    "order is not saved": (
        "maps_and_lists",
        "round-trip",
        [(locate, "_reshaped", lambda items, pairs, entries: items)],
    ),
    "defaulting counts as an edit": (
        "defaults",
        "round-trip",
        [
            *((module, "as_stored", lambda _, obj, plain: plain) for module in (save, routes)),
            (locate, "align", by_content_alone),
        ],
    ),
    "items match by position": ("hidden_in_lists_and_maps", "edits-win", [(locate, "align", by_position)]),
    "moved items lose their data": ("key_renamed", "edits-win", [(locate, "align", only_unedited_lists)]),
    "list keys are ignored": (
        "key_renamed",
        "edits-win",
        [(list_identity, "_shape", lambda *_: ListShape(natural=()))],
    ),
    "an unrelated item inherits": ("hub", "edits-win", [(locate, "align", guessing)]),
    "an edit loses unrelated data": (
        "both_sides_lose",
        "edits-win",
        [(routes, "restore", only_unedited_objects)],
    ),
    "fingerprints alone decide": ("function_writes_other_paths", "edits-win", [UNCONTRADICTED]),
    "stale values win": (
        "transforms",
        "edits-win",
        [UNCONTRADICTED, (locate, "fingerprint", lambda value: Anything())],
    ),
    "defaults are applied": ("defaults", "absent", [(Direction, "run", defaulting)]),
    "odd values raise": ("both_sides_lose", "total", [(Direction, "run", failing)]),
    "the stash varies": ("both_sides_lose", "deterministic", [(stash_format, "write", stamped)]),
}


@pytest.mark.long
@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_engine_is_caught(name, monkeypatch):
    api, law, patches = BREAKS[name]
    engine = kind_of(APIS[api]()).converter
    for patch in patches:
        monkeypatch.setattr(*patch)
    monkeypatch.setattr("crdhook.check.search._SHRINK_TRIALS", 0)
    found = (fault.finding.kind for seed in range(20) for fault in search(engine, 40, seed).faults)
    assert law in found
