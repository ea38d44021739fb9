"""Steps drafted from the differences between a CRD's schemas, as Python code. Whatever is a guess has a `todo`."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from crdhook.conversion import rules
from crdhook.conversion.step import flow
from crdhook.conversion.step.compile import Analysis, compile_step
from crdhook.conversion.step.coverage import Gaps, LikelyRule, likely_moves, likely_rule, shape
from crdhook.conversion.step.ops import Rule
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, overlap, show
from crdhook.schema.crd import Crd, VersionInfo, newness
from crdhook.schema.structural import Schema

_ROUNDS = 32
_CONFIRM = "If so, delete this todo."
_QUESTIONS = {
    "rename": "Is this {0}?",
    "list_to_item": "Is this the first item of {0}?",
    "item_to_list": "Is {0} the first item of this?",
    "split": "Is this a part of {0}, between {by!r}?",
    "number_to_quantity": "Is this {0}, and is that counted in {unit!r}?",
}


class _Call(NamedTuple):
    """One rule of a draft."""

    rule: Rule
    function: str
    """The name to import for it, such as `rename`."""
    arguments: list[str]
    """As code."""


class DraftedSteps(NamedTuple):
    """A chain of steps from a kind's oldest version to its newest."""

    imports: str
    """The names that the code needs from crdhook."""
    code: str
    todos: int


def draft(crd: Crd) -> DraftedSteps:
    versions = [crd.versions[name] for name in sorted(crd.versions, key=newness)]
    code = ""
    functions = []
    for older, newer in pairwise(versions):
        calls = _calls(older, newer, moves=True)
        try:
            compile_step(crd.kind, older, newer, [call.rule for call in calls])
        except DefinitionError:  # the draft must load, so do without the moves
            calls = _calls(older, newer, moves=False)
        functions += [call.function for call in calls]
        code += f"\n{_step_code(older.name, newer.name, calls)}\n"
    return DraftedSteps(", ".join(sorted({"Resource", *functions})), code, functions.count("todo"))


def _step_code(older: str, newer: str, calls: list[_Call]) -> str:
    if not calls:
        return f"resource.step({_literal(older)}, {_literal(newer)})"
    lines = [_literal(older), _literal(newer)]
    lines += [f"{call.function}({', '.join(call.arguments)})" for call in calls]
    body = "".join(f"    {line},\n" for line in lines)
    return f"resource.step(\n{body})"


def _literal(value: Any) -> str:
    """An argument as Python code."""
    if value is None or not str(value).isascii():
        return repr(value)
    return json.dumps(value, ensure_ascii=False)  # for its double quotes


def _call(make: Callable[..., Rule], *arguments: Any, **options: Any) -> _Call:
    """The rule `make(*arguments, **options)`, together with that call as code."""
    written = [_literal(argument) for argument in arguments]
    written += [f"{name}={_literal(value)}" for name, value in options.items()]
    return _Call(make(*arguments, **options), make.__name__, written)


def _todo(path: Path, why: str) -> _Call:
    return _call(rules.todo, show(path), why)


class _Guess(NamedTuple):
    """The rule for a difference, and the todos that ask the user to confirm it."""

    call: _Call
    questions: Sequence[_Call] = ()


def _calls(older: VersionInfo, newer: VersionInfo, *, moves: bool) -> list[_Call]:
    """The rules of one step. With `moves`, a field that goes and a like one that comes are taken to be one.

    It works in rounds, since a move can uncover differences inside what it moved.
    """
    guesses: list[_Guess] = []
    for rounds_left in reversed(range(_ROUNDS)):
        up = Analysis(older, newer, [guess.call.rule for guess in guesses], up=True)
        new_fields = Gaps()
        new_fields.compare(newer.schema, up.outcome)
        found = [_retyped(*change) for change in up.gaps.retyped]
        if not found:  # a field that the older version has only as an entry of a map shows from the newer side alone
            found = [_retyped(path, was, now) for path, now, was in new_fields.retyped]
        if not found and moves and rounds_left:
            found = list(_moves(up, new_fields))
        if not found:
            break
        guesses += found
    has_loose_ends = bool(up.gaps.only_here) or any(guess.call.function == "todo" for guess in guesses)
    guesses += map(_Guess, _gone(up, new_fields))
    guesses += [_Guess(_new(path, newer.name, has_loose_ends)) for path, _ in new_fields.only_here]
    guesses += _enum_changes(up.outcome, newer.schema, newer.name, ())
    return [call for guess in guesses for call in (guess.call, *guess.questions)]


def _likely_moves(up: Analysis, new_fields: Gaps) -> dict[Path, LikelyRule]:
    return likely_moves(up.gaps.only_here, new_fields.only_here, (up.source.replicas, up.target.replicas))


def _gone(up: Analysis, new_fields: Gaps) -> Iterator[_Call]:
    """A todo for each field that the newer version lacks. No schema says whether its data still matters."""
    moves = _likely_moves(up, new_fields)
    for path, _ in up.gaps.only_here:
        removed = f"removed({show(path)!r})"
        if path in moves:
            yield _todo(path, f"{up.target.name} lacks it. Likely {moves[path]}, or else {removed}.")
        else:
            yield _todo(path, f"{up.target.name} lacks it. Say where it went, or write {removed}.")


def _new(path: Path, version: str, has_loose_ends: bool) -> _Call:
    """A field is surely new if every field of the older version has its place."""
    if has_loose_ends:
        return _todo(path, f"New in {version}. Say where it comes from, or write added({show(path)!r}).")
    return _call(rules.added, show(path))


def _retyped(path: Path, older: Schema, newer: Schema) -> _Guess:
    """The rule for a field that keeps its place and changes its type."""
    shapes = shape(older), shape(newer)
    guess = None
    if shapes == ("map", "array"):
        guess = _map_and_list(rules.map_to_list, path, as_map=older, as_list=newer)
    elif shapes == ("array", "map"):
        guess = _map_and_list(rules.list_to_map, path, as_map=newer, as_list=older)
    if guess:
        return guess
    rule = likely_rule(path, older, path, newer)
    if rule.is_complete:
        # Only for a list of one object is there no other reading. A list of strings may have been joined with commas.
        is_sure = (older.items or older).properties.keys() & (newer.items or newer).properties.keys()
        return _Guess(_drafted(rule), [] if is_sure else _questions(rule))
    why = f"Changes from {shape(older)} to {shape(newer)}. Write {rule}."
    if shapes == ("string", "integer"):
        why += " crdhook.transforms has durations and quantities."
    return _Guess(_todo(path, why))


def _map_and_list(make: Callable[..., Rule], path: Path, *, as_map: Schema, as_list: Schema) -> _Guess | None:
    """The rule between `{a: 1}` and `[{name: a, value: 1}]`. None if it is unclear where a key or a value goes."""
    if not as_list.items or not as_map.values:
        return None
    fields = as_list.items.properties
    keys = [name for name in (*as_list.keys, "name", "key") if name in fields and fields[name].type == "string"]
    if not keys:
        return None
    key = keys[0]
    question = [_todo(path, f"Does {key!r} hold the map's keys? {_CONFIRM}")]
    if as_map.values.properties:  # each value is an object, whose fields go beside the key
        return _Guess(_call(make, show(path), key=key, value=None), question)
    others = [name for name in fields if name != key]
    if len(others) == 1:
        return _Guess(_call(make, show(path), key=key, value=others[0]), question)
    return None


def _moves(up: Analysis, new_fields: Gaps) -> Iterator[_Guess]:
    """A rule for each field that seems to have moved, unless it needs code. No two of them lead to the same place."""
    taken: list[Path] = []
    for rule in _likely_moves(up, new_fields).values():
        if rule.is_complete and not any(overlap(new, other) for new in rule.targets for other in taken):
            taken += rule.targets
            yield _Guess(_drafted(rule), _questions(rule))


def _drafted(rule: LikelyRule) -> _Call:
    return _call(getattr(rules, rule.name), *rule.arguments, **rule.options)


def _questions(rule: LikelyRule) -> list[_Call]:
    question = _QUESTIONS[rule.name].format(rule.arguments[0], **rule.options)
    return [_todo(target, f"{question} {_CONFIRM}") for target in rule.targets]


def _enum_changes(older: Schema, newer: Schema | None, version: str, path: Path) -> Iterator[_Guess]:
    """A guess for each enum that loses values. One that changes only its case, as `tcp` to `TCP`, is mapped."""
    if newer is None:
        return
    new_values = _enum_strings(newer)
    by_lower_case = {value.lower(): value for value in new_values}
    dropped = [value for value in _enum_strings(older) if new_values and value not in new_values]
    table = {value: by_lower_case[value.lower()] for value in dropped if value.lower() in by_lower_case}
    unmatched = ", ".join(repr(value) for value in dropped if value not in table)
    why = f"Only the case differs. Do they mean the same? {_CONFIRM}"
    if unmatched:
        why = f"{version} does not allow {unmatched}. Map what has a successor with values(), and delete this todo."
    if table:
        yield _Guess(_call(rules.values, show(path), table), [_todo(path, why)])
    elif unmatched:
        yield _Guess(_todo(path, why))
    for step, child in flow.children(older):
        yield from _enum_changes(child, newer.child(step[0]), version, path + step)


def _enum_strings(schema: Schema) -> list[str]:
    return [value for value in schema.openapi.get("enum") or () if type(value) is str]
