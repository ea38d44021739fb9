"""Finding the faults that a check never reaches, because it stops at an earlier one.

The reported faults are taken out of a copy of the object, and the check runs again, until it has nothing more to say.
"""

from typing import Any

from crdhook.admission.ratchet.traces import Fault, Trace, Tracer
from crdhook.jsontree.edit import Draft, without_paths
from crdhook.jsontree.paths import Path, get
from crdhook.schema.structural import ANY, Schema

_MOST_ROUNDS = 100

_PLAIN_VALUES: dict[str, tuple[Any, Any]] = {
    "boolean": (False, True),
    "integer": (0, 1),
    "number": (0, 1),
    "int-or-string": (0, 1),
    "string": ("", "x"),
    "array": ([], []),
    "object": ({}, {}),
}


def masked_faults(tracer: Tracer, first: Trace) -> list[Fault] | None:
    """The faults behind those of `first`. None if there are too many to find them all."""
    read = first.reads.patterns()
    lists = {fault.items[0][:-1] for fault in first.faults if fault.items}

    def was_out_of_sight(fault: Fault) -> bool:
        """False for a fault that comes of the repair itself, such as a list that is now too short."""
        if fault.complaint.raised:
            return True
        if fault.items and fault.items[0][:-1] in lists:  # another item of a list in which the check stopped
            return True
        return not fault.trace.reads.patterns(fault.moment) <= read

    found: list[Fault] = []
    trace, replaced = first, set[Path]()
    for _ in range(_MOST_ROUNDS):
        behind = _with_empty_lists(tracer, trace)
        if behind is None:
            # A field gets one replacement, or two rules that pull it in opposite directions would never settle.
            named = {fault.complaint.path for fault in trace.faults}
            behind = _with_other_values(tracer, trace, named - replaced) or _without_items(tracer, trace)
            replaced |= named
        if behind is None:
            return found
        trace = behind
        found += filter(was_out_of_sight, trace.faults)
    return None


def _with_empty_lists(tracer: Tracer, trace: Trace) -> Trace | None:
    """The trace with the lists and maps that the check looped over emptied. None if there is nothing to empty.

    This is for a fault that names no item or value, and so may lie in any of them.
    """
    schema, draft = tracer.check.version.schema, Draft(trace.obj)
    vague = [fault for fault in trace.faults if not fault.items and _names_no_value(schema, fault.complaint.path)]
    last_moment = max((fault.moment for fault in vague), default=0)
    for path in trace.reads.looped(last_moment):
        value = get(draft.root, path)
        is_struct = bool((schema.at(path) or ANY).properties)
        if type(value) in (list, dict) and value and not is_struct:
            draft.set(path, type(value)())
    if draft.root == trace.obj:
        return None
    return tracer.trace(draft.root)


def _names_no_value(schema: Schema, path: Path) -> bool:
    node = schema.at(path)
    return node is None or bool(node.properties)


def _with_other_values(tracer: Tracer, trace: Trace, paths: set[Path]) -> Trace | None:
    """The trace with a value that the check accepts in each of these fields, if a few guesses find one."""
    if not paths or () in paths:
        return None
    schema = tracer.check.version.schema
    for attempt in range(3):
        draft = Draft(trace.obj)
        for path in paths:
            draft.set(path, _guesses(schema.at(path) or ANY)[attempt])
        found = tracer.run(draft.root)
        if not any(complaint.raised or complaint.path in paths for complaint in found):
            return tracer.trace(draft.root, found)
    return None


def _guesses(schema: Schema) -> tuple[Any, ...]:
    """Two plain values, and then the field left out, which gives its default."""
    choices = schema.openapi.get("enum") or _PLAIN_VALUES.get(schema.type, (0, ""))
    return choices[0], choices[-1], schema.default


def _without_items(tracer: Tracer, trace: Trace) -> Trace | None:
    """The trace without the items that the faults are about. None if they are about no item."""
    items = {fault.items[-1] for fault in trace.faults if fault.items}
    if not items:
        return None
    return tracer.trace(without_paths(trace.obj, items))
