"""Pairing the faults of an update with the same faults of the stored object."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial

from crdhook.admission.ratchet.traces import Fault, Tracer
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.fingerprints import key_of
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, encode


def unpaired(tracer: Tracer, faults: list[Fault], known: list[Fault]) -> list[Fault]:
    """The faults that are not among `known`. Each known one excuses one fault at most."""
    for identify in (_in_place, _alone):
        if faults and known:
            faults, known = _pair_off(faults, known, partial(identify, tracer))
    return faults


def _pair_off(
    faults: list[Fault], known: list[Fault], identify: Callable[[Fault], Hashable | None]
) -> tuple[list[Fault], list[Fault]]:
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
    return left, [fault for group in waiting.values() for fault in group]


def _in_place(tracer: Tracer, fault: Fault) -> Hashable:
    """What the fault is about, and all that the check read before it."""
    obj, schema = fault.trace.obj, tracer.check.version.schema
    named = get(obj, fault.complaint.path)
    value = None if named is MISSING or type(named) in (dict, list) else encode(named)
    lists = ((item, schema.at(item[:-1])) for item in fault.items)
    keys = tuple(key_of(get(obj, item), node.keys) for item, node in lists if node)
    return fault.complaint.path, fault.complaint.raised, value, keys, fault.trace.reads.digest(fault.moment)


def _alone(tracer: Tracer, fault: Fault) -> Hashable | None:
    """The fault in an object whose list holds only the bad item, so that the others are free to change and move.

    None if the other items have a part in it, as in a duplicate or a running total.
    """
    if not fault.items or not all(_may_be_cut(tracer, fault, item) for item in fault.items):
        return None
    path = tuple(0 if type(segment) is int else segment for segment in fault.complaint.path)
    indexes = {segment for segment in fault.complaint.path if type(segment) is int}
    for alone in tracer.trace(_without_other_items(fault)).faults:
        if alone.complaint.path == path and _alike(fault.complaint.message, alone.complaint.message, indexes):
            if _missed_other_items(alone, [path[: len(item)] for item in fault.items]):
                return None
            return alone.complaint.message, _in_place(tracer, alone)
    return None


def _may_be_cut(tracer: Tracer, fault: Fault, item: Path) -> bool:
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
    read = [path for path, _ in alone.trace.reads.log[: alone.moment]]
    return any(path[:-1] == item[:-1] and path != item for path in read for item in items)


def _alike(message: str, alone: str, indexes: set[int]) -> bool:
    """Whether two messages are the same but for an item's position, which is first when it is alone."""
    parts, others = re.split(r"([0-9]{1,9})", message), re.split(r"([0-9]{1,9})", alone)
    if parts[::2] != others[::2]:
        return False
    return all(
        int(number) - int(other) in {0, *indexes} for number, other in zip(parts[1::2], others[1::2], strict=True)
    )
