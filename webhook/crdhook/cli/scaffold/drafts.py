"""Steps guessed from the differences between a CRD's schemas."""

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
_UNWRITTEN = '''

def unwritten(value):
    """Declines every value: a stored one is kept in the stash, and a new one that must go up is refused."""
    raise Unconvertible("the conversion of this field is not written yet")

'''


class _Guess(NamedTuple):
    rule: rules.Rule
    code: str
    doubt: str


def steps(definition: Definition) -> tuple[str, str]:
    """The names to import from crdhook, and the code of a chain of steps from the oldest version to the newest."""
    versions = sorted(definition.versions.values(), key=_age)
    code, names = "", {"Resource"}
    for older, newer in pairwise(versions):
        guesses = _guesses(older, newer, moves=True)
        try:
            compile_step(definition.kind, older, newer, [guess.rule for guess in guesses])
        except DefinitionError:
            guesses = _guesses(older, newer, moves=False)
        names |= {guess.code.partition("(")[0] for guess in guesses}
        lines = [f"{_literal(older.name)},", f"{_literal(newer.name)},"]
        lines += [line for guess in guesses for line in (f"# REVIEW: {guess.doubt}", f"{guess.code},")]
        body = "".join(f"\n    {line}" for line in lines) + "\n" if guesses else " ".join(lines).removesuffix(",")
        code += f"\nresource.step({body})\n"
    if "transform" in names:
        return ", ".join(sorted(names | {"Unconvertible"})), _UNWRITTEN + code
    return ", ".join(sorted(names)), code


def _age(version: VersionInfo) -> tuple[int, int, int]:
    found = re.fullmatch(r"v([0-9]+)(?:(alpha|beta)([0-9]+))?", version.name)
    return (int(found[1]), ("alpha", "beta", None).index(found[2]), int(found[3] or 0)) if found else (0, 0, 0)


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if str(value).isascii() else repr(value)


def _guess(make: Callable[..., rules.Rule], doubt: str, *arguments: Any, **options: Any) -> _Guess:
    def text(value: Any) -> str:
        return "unwritten" if callable(value) else "None" if value is None else _literal(value)

    listed = [*map(text, arguments), *(f"{name}={text(value)}" for name, value in options.items())]
    return _Guess(make(*arguments, **options), f"{make.__name__}({', '.join(listed)})", doubt)


def _guesses(older: VersionInfo, newer: VersionInfo, *, moves: bool) -> list[_Guess]:
    """In rounds, since a move can uncover differences inside what it moved."""
    guesses: list[_Guess] = []
    for remaining in reversed(range(_ROUNDS)):
        up = Analysis(older, newer, [guess.rule for guess in guesses], up=True)
        lacking = Gaps()
        lacking.compare(newer.schema, up.outcome)
        found = [_retyped(*change) for change in up.gaps.retyped]
        if not found and moves and remaining:
            found = list(_moves(up, lacking))
        if not found:
            break
        guesses += found
    doubt = "is it gone, or did it move?"
    guesses += [_guess(rules.removed, doubt, show(path)) for path, _ in up.gaps.only_here]
    guesses += [_guess(rules.added, "is it new, or did it move?", show(path)) for path, _ in lacking.only_here]
    return guesses + list(_respelled(up.outcome, newer.schema, ()))


def _retyped(path: Path, older: Schema, newer: Schema) -> _Guess:
    make = {("map", "array"): rules.map_to_list, ("array", "map"): rules.list_to_map}.get((shape(older), shape(newer)))
    listed, mapped = (older, newer) if older.items else (newer, older)
    fields = listed.items.properties if listed.items else {}
    key = next((name for name in (*listed.keys, "name", "key") if name in fields and fields[name].type == "string"), "")
    if make and key and mapped.values:
        others = [name for name in fields if name != key]
        if mapped.values.properties or len(others) == 1:
            value = None if mapped.values.properties else others[0]
            return _guess(make, f"does {key!r} hold the map's keys?", show(path), key=key, value=value)
    return _transform(path, older, newer)


def _transform(path: Path, older: Schema, newer: Schema, **to: str) -> _Guess:
    doubt = f"write the functions from {shape(older)} to {shape(newer)} and back"
    if (older.type, newer.type) == ("string", "integer"):
        doubt += "; crdhook.transforms has durations and quantities"
    return _guess(rules.transform, doubt, show(path), up=str, down=str, **to)


def _moves(up: Analysis, lacking: Gaps) -> Iterator[_Guess]:
    taken: list[Path] = []
    nodes = dict(up.gaps.only_here)
    for old, (new, _) in likely_moves(up.gaps.only_here, lacking.only_here).items():
        target = up.target.schema.at(new)
        if target is None or any(overlap(new, other) for other in taken):
            continue
        taken.append(new)
        if shape(nodes[old]) == shape(target):
            yield _guess(rules.rename, "is this the same field? Only the names are alike", show(old), show(new))
        else:
            yield _transform(old, nodes[old], target, to=show(new))


def _respelled(older: Schema, newer: Schema | None, path: Path) -> Iterator[_Guess]:
    if newer is None:
        return
    before, after = ([v for v in node.openapi.get("enum") or () if type(v) is str] for node in (older, newer))
    folded = {value.lower(): value for value in after}
    if table := {value: folded[value.lower()] for value in before if value not in after and value.lower() in folded}:
        yield _guess(rules.values, "do these mean the same? Only their case differs", show(path), table)
    for step, child in flow.children(older):
        yield from _respelled(child, newer.child(step[0]), path + step)
