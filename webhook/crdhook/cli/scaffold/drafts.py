"""Steps guessed from the differences between a CRD's schemas, as Python code for the user to review."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from crdhook.conversion import rules
from crdhook.conversion.step import flow
from crdhook.conversion.step.compile import Analysis, compile_step
from crdhook.conversion.step.coverage import Gaps, likely_moves, shape
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, overlap, show
from crdhook.schema.definition import Definition, VersionInfo
from crdhook.schema.structural import Schema

_ROUNDS = 8
_STAGES = ("alpha", "beta", None)  # in order of age; a stable version has no stage
_UNWRITTEN = '''

def unwritten(value):
    """Declines every value: a stored one is kept in the stash, and a new one that must go up is refused."""
    raise Unconvertible("the conversion of this field is not written yet")

'''


class _Guess(NamedTuple):
    """One guessed rule."""

    rule: rules.Rule
    function: str
    """The name to import for it, such as `rename`."""
    code: str
    """The call that makes it, such as `rename("spec.size", "spec.replicas")`."""
    doubt: str
    """What the user should check. It becomes the REVIEW comment above the code."""


def steps(definition: Definition) -> tuple[str, str]:
    """The names to import from crdhook, and the code of a chain of steps from the oldest version to the newest."""
    versions = sorted(definition.versions.values(), key=_age)
    code = ""
    names = {"Resource"}
    for older, newer in pairwise(versions):
        guesses = _guesses(older, newer, moves=True)
        try:
            compile_step(definition.kind, older, newer, [guess.rule for guess in guesses])
        except DefinitionError:  # the draft must load, so fall back on `removed` and `added`
            guesses = _guesses(older, newer, moves=False)
        names |= {guess.function for guess in guesses}
        code += f"\n{_step_code(older.name, newer.name, guesses)}\n"
    if "transform" in names:
        names.add("Unconvertible")
        code = _UNWRITTEN + code
    return ", ".join(sorted(names)), code


def _step_code(older: str, newer: str, guesses: list[_Guess]) -> str:
    if not guesses:
        return f"resource.step({_literal(older)}, {_literal(newer)})"
    lines = [f"{_literal(older)},", f"{_literal(newer)},"]
    for guess in guesses:
        lines += [f"# REVIEW: {guess.doubt}", f"{guess.code},"]
    body = "".join(f"    {line}\n" for line in lines)
    return f"resource.step(\n{body})"


def _age(version: VersionInfo) -> tuple[int, int, int]:
    """A sort key that gives v1alpha1, v1beta1, v1, v2alpha1. Names of any other form come first."""
    match = re.fullmatch(r"v([0-9]+)(?:(alpha|beta)([0-9]+))?", version.name)
    if not match:
        return 0, 0, 0
    major, stage, number = match.groups()
    return int(major), _STAGES.index(stage), int(number or 0)


def _literal(value: Any) -> str:
    """An argument as Python code. Any function stands for the draft's `unwritten`."""
    if callable(value):
        return "unwritten"
    if value is None or not str(value).isascii():
        return repr(value)
    return json.dumps(value, ensure_ascii=False)  # for its double quotes


def _guess(make: Callable[..., rules.Rule], doubt: str, *arguments: Any, **options: Any) -> _Guess:
    """The rule `make(*arguments, **options)`, together with that call as code."""
    written = [_literal(argument) for argument in arguments]
    written += [f"{name}={_literal(value)}" for name, value in options.items()]
    return _Guess(make(*arguments, **options), make.__name__, f"{make.__name__}({', '.join(written)})", doubt)


def _guesses(older: VersionInfo, newer: VersionInfo, *, moves: bool) -> list[_Guess]:
    """A rule for each difference. With `moves`, a field that goes and a like one that comes are taken to be one.

    It works in rounds, since a move can uncover differences inside what it moved.
    """
    guesses: list[_Guess] = []
    for rounds_left in reversed(range(_ROUNDS)):
        up = Analysis(older, newer, [guess.rule for guess in guesses], up=True)
        new_fields = Gaps()
        new_fields.compare(newer.schema, up.outcome)
        found = [_retyped(*change) for change in up.gaps.retyped]
        if not found and moves and rounds_left:
            found = list(_moves(up, new_fields))
        if not found:
            break
        guesses += found
    guesses += [_guess(rules.removed, "is it gone, or did it move?", show(path)) for path, _ in up.gaps.only_here]
    guesses += [_guess(rules.added, "is it new, or did it move?", show(path)) for path, _ in new_fields.only_here]
    return guesses + list(_recased_enums(up.outcome, newer.schema, ()))


def _retyped(path: Path, older: Schema, newer: Schema) -> _Guess:
    """The rule for a field that keeps its place and changes its type."""
    shapes = shape(older), shape(newer)
    guess = None
    if shapes == ("map", "array"):
        guess = _map_and_list(rules.map_to_list, path, as_map=older, as_list=newer)
    elif shapes == ("array", "map"):
        guess = _map_and_list(rules.list_to_map, path, as_map=newer, as_list=older)
    return guess or _transform(path, older, newer)


def _map_and_list(make: Callable[..., rules.Rule], path: Path, *, as_map: Schema, as_list: Schema) -> _Guess | None:
    """The rule between `{a: 1}` and `[{name: a, value: 1}]`. None if it is unclear where a key or a value goes."""
    if not as_list.items or not as_map.values:
        return None
    fields = as_list.items.properties
    keys = [name for name in (*as_list.keys, "name", "key") if name in fields and fields[name].type == "string"]
    if not keys:
        return None
    key = keys[0]
    doubt = f"does {key!r} hold the map's keys?"
    if as_map.values.properties:  # each value is an object, whose fields go beside the key
        return _guess(make, doubt, show(path), key=key, value=None)
    others = [name for name in fields if name != key]
    if len(others) == 1:
        return _guess(make, doubt, show(path), key=key, value=others[0])
    return None


def _transform(path: Path, older: Schema, newer: Schema, **to: str) -> _Guess:
    """A `transform` whose functions are left for the user to write."""
    doubt = f"write the functions from {shape(older)} to {shape(newer)} and back"
    if (older.type, newer.type) == ("string", "integer"):
        doubt += "; crdhook.transforms has durations and quantities"
    return _guess(rules.transform, doubt, show(path), up=str, down=str, **to)


def _moves(up: Analysis, new_fields: Gaps) -> Iterator[_Guess]:
    """A rule for each field that seems to have moved. No two of them lead to the same place."""
    taken: list[Path] = []
    nodes = dict(up.gaps.only_here)
    for old, (new, _) in likely_moves(up.gaps.only_here, new_fields.only_here).items():
        target = up.target.schema.at(new)
        if target is None or any(overlap(new, other) for other in taken):
            continue
        taken.append(new)
        if shape(nodes[old]) == shape(target):
            yield _guess(rules.rename, "is this the same field? Only the names are alike", show(old), show(new))
        else:
            yield _transform(old, nodes[old], target, to=show(new))


def _recased_enums(older: Schema, newer: Schema | None, path: Path) -> Iterator[_Guess]:
    """A `values` rule for each enum whose values change only their case, such as `tcp` to `TCP`."""
    if newer is None:
        return
    new_values = _enum_strings(newer)
    by_lower_case = {value.lower(): value for value in new_values}
    dropped = [value for value in _enum_strings(older) if value not in new_values]
    table = {value: by_lower_case[value.lower()] for value in dropped if value.lower() in by_lower_case}
    if table:
        yield _guess(rules.values, "do these mean the same? Only their case differs", show(path), table)
    for step, child in flow.children(older):
        yield from _recased_enums(child, newer.child(step[0]), path + step)


def _enum_strings(schema: Schema) -> list[str]:
    return [value for value in schema.openapi.get("enum") or () if type(value) is str]
