"""Pairing the faults of an update with the same faults of the stored object."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial
from itertools import chain

from crdhook.admission.ratchet.traces import Fault, Tracer
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.fingerprints import key_of
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, encode

_NUMBER = re.compile(r"([0-9]{1,9})")


def unpaired(tracer: Tracer, faults: list[Fault], known: list[Fault]) -> list[Fault]:
    """The faults that are not among `known`. Each known one excuses one fault at most.

    Faults pair first where they are. Those about a list item get a second try without the other items.
    """
    for identify in (_identity_in_place, _identity_alone):
        if faults and known:
            faults, known = _pair_off(faults, known, partial(identify, tracer))
    return faults


def _pair_off(
    faults: list[Fault], known: list[Fault], identify: Callable[[Fault], Hashable | None]
) -> tuple[list[Fault], list[Fault]]:
    """What is left of both lists once faults of equal identity have cancelled out. None pairs with nothing."""
    waiting: dict[Hashable | None, list[Fault]] = defaultdict(list)
    for fault in known:
        waiting[identify(fault)].append(fault)
    left = []
    for fault in faults:
        identity = identify(fault)
        if identity is not None and waiting[identity]:
            waiting[identity].pop()
        else:
            left.append(fault)
    return left, list(chain.from_iterable(waiting.values()))


def _identity_in_place(tracer: Tracer, fault: Fault) -> Hashable:
    """The fault's path, the scalar there, the keys of the items on the way, and all that the check read before it."""
    obj, schema = fault.trace.obj, tracer.check.version.schema
    value = get(obj, fault.complaint.path)
    scalar = None
    if value is not MISSING and type(value) not in (dict, list):
        scalar = encode(value)
    keys = []
    for item in fault.items:
        parent = schema.at(item[:-1])
        if parent:
            keys.append(key_of(get(obj, item), parent.keys))
    return fault.complaint.path, fault.complaint.raised, scalar, tuple(keys), fault.trace.reads.digest(fault.moment)


def _identity_alone(tracer: Tracer, fault: Fault) -> Hashable | None:
    """The fault's identity once its list holds only the bad item, so that the others are free to change and move.

    None if the other items have a part in it, as in a duplicate or a running total.
    """
    if not fault.items or not all(_may_be_cut(tracer, fault, item) for item in fault.items):
        return None
    path = tuple(0 if type(segment) is int else segment for segment in fault.complaint.path)
    indexes = {segment for segment in fault.complaint.path if type(segment) is int}
    for alone in tracer.trace(_without_other_items(fault)).faults:
        if alone.complaint.path != path:
            continue
        if not _same_but_for_position(fault.complaint.message, alone.complaint.message, indexes):
            continue
        if _missed_other_items(alone, [path[: len(item)] for item in fault.items]):
            return None
        return alone.complaint.message, _identity_in_place(tracer, alone)
    return None


def _may_be_cut(tracer: Tracer, fault: Fault, item: Path) -> bool:
    """Whether the item's list or map can be cut down to that item without changing what the fault means."""
    parent = tracer.check.version.schema.at(item[:-1])
    if parent and parent.properties:  # a struct's fields are no items, even to a check that loops over them
        return False
    # A second loop can compare each item with the rest.
    return fault.trace.reads.loops_over(item[:-1], fault.moment) == 1


def _without_other_items(fault: Fault) -> Object:
    draft = Draft(fault.trace.obj)
    for item in reversed(fault.items):
        value, key = get(draft.root, item), item[-1]
        draft.set(item[:-1], [value] if type(key) is int else {key: value})
    return draft.root


def _missed_other_items(alone: Fault, items: list[Path]) -> bool:
    """Whether the check asked by key for an entry that was cut."""
    for path, _ in alone.trace.reads.log[: alone.moment]:
        if any(path[:-1] == item[:-1] and path != item for item in items):
            return True
    return False


def _same_but_for_position(message: str, alone: str, indexes: set[int]) -> bool:
    """Whether two messages differ only as "port 3 is bad" and "port 1 is bad" do, for an item that was at index 2."""
    parts, parts_alone = _NUMBER.split(message), _NUMBER.split(alone)
    if parts[::2] != parts_alone[::2]:  # the text between the numbers
        return False
    numbers = zip(parts[1::2], parts_alone[1::2], strict=True)
    return all(int(number) - int(number_alone) in {0, *indexes} for number, number_alone in numbers)
