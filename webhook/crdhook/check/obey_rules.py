"""Mending a generated object until its schema's CEL rules accept it.

This is a blind search. It takes a rule that fails, changes a field that the rule names, and keeps the change unless
more rules fail after it. Its best guesses are the rule's own literals. A rule that it cannot meet stays broken.
"""

import re
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from crdhook.cel.rules import CelRule, is_installed, rule_tree
from crdhook.cel.validator import evaluate_rules
from crdhook.check.texts import texts
from crdhook.errors import CrdhookError
from crdhook.jsontree.edit import Draft, without_paths
from crdhook.jsontree.paths import Path, get, overlap
from crdhook.jsontree.values import MISSING, Object, clone, same
from crdhook.schema.formats import compile_pattern
from crdhook.schema.structural import ENVELOPE, Schema
from crdhook.schema.validation import validate

if TYPE_CHECKING:
    from crdhook.check.generate import Generator

_Failures = list[tuple[Path, CelRule]]

_TRIES = 120
_PATIENCE = 12
"""Tries without progress, after which the optional field or the item that holds the failure may go."""
_EXAMPLES = {
    "url": ["https://example.com/a"],
    "ip": ["192.0.2.1", "2001:db8::1"],
    "cidr": ["192.0.2.0/24", "2001:db8::/32"],
    "quantity": ["1", "100m", "1Gi"],
    "semver": ["1.2.3"],
    "duration": ["1s", "5m", "1h"],
    "timestamp": ["2024-01-02T03:04:05Z"],
}
"""What a rule that calls this function, or its `is...` twin, is likely to want."""


def obey_rules(generator: "Generator", schema: Schema, obj: Object) -> Object:
    """The object, or one near it that breaks fewer rules. It is still valid by the rest of the schema."""
    if not rule_tree(schema) or not is_installed():
        return obj
    current = schema.defaulted(obj)
    failed = evaluate_rules(schema, current).failed
    if not failed:
        return obj
    stalled = 0
    for _ in range(_TRIES):
        if not failed:
            break
        stalled += 1
        path, rule = generator.pick(failed)
        if stalled > _PATIENCE and len(path) > 1 and generator.below(3) == 0:
            target, value = path[: len(path) - generator.below(len(path) - 1)], MISSING
        else:
            target, value = _some_change(generator, schema, current, path, rule)
        candidate = _with_change(schema, current, target, value)
        if candidate is None:
            continue
        # Removing an item moves those after it.
        now_failed = _failed_after(schema, candidate, target[:-1] if type(target[-1]) is int else target, failed)
        if len(now_failed) < len(failed):
            stalled = 0
        if len(now_failed) <= len(failed):
            current, failed = candidate, now_failed
    return obj if validate(schema, current) else dict(clone(current))


def _failed_after(schema: Schema, obj: Object, changed: Path, before: _Failures) -> _Failures:
    """Only the rules above and below a change are run again."""
    elsewhere = [(path, rule) for path, rule in before if not overlap(path, changed)]
    return elsewhere + evaluate_rules(schema, obj, only=lambda _, path: overlap(path, changed)).failed


def _with_change(schema: Schema, obj: Object, target: Path, value: Any) -> Object | None:
    """The defaulted object with this value set or removed. None if that changes nothing, or breaks the schema."""
    if not target or same(get(obj, target), value):
        return None
    draft = Draft(obj)
    draft.set(target, value)
    changed: Object = schema.defaulted(without_paths(obj, [target]) if value is MISSING else draft.root)
    around = target[:-2]  # far enough out to see a keyed list's duplicates
    return None if validate(schema.at(around) or schema, get(changed, around)) else changed


def _some_change(generator: "Generator", schema: Schema, obj: Object, path: Path, rule: CelRule) -> tuple[Path, Any]:
    """A place that the rule reads, and a new value for it, or MISSING."""
    target = _some_place(generator, schema, obj, path, rule)
    node = schema.at(target)
    if not target or node is None:
        return (), MISSING
    if len(target) > len(path) and get(obj, target) is not MISSING and generator.below(3) == 2:
        return target, MISSING
    guesses = _guesses(rule, node)
    if guesses and generator.below(3) < 2:
        return target, generator.pick(guesses)
    with suppress(CrdhookError):  # the schema has no value that the generator can find
        return target, generator.value(node, 3, str(target[-1]))
    return target, MISSING


def _some_place(generator: "Generator", schema: Schema, obj: Object, path: Path, rule: CelRule) -> Path:
    """A place at or below the rule's, by way of the fields that it names. Only the last step may be absent."""
    start = len(path)
    while True:
        value, node = get(obj, path), schema.at(path)
        steps: list[Any] = []
        if type(value) is list:
            steps = list(range(len(value)))
        elif type(value) is dict and node and node.values:
            steps = [*value, *_literals(rule)]
        elif type(value) is dict and node:
            steps = [name for name in node.properties if rule.names((*path[start:], name))]
        if not path:
            steps = [name for name in steps if name not in ENVELOPE]
        if not steps or generator.below(5) == 4:
            return path
        path = (*path, generator.pick(steps))


@cache
def _literals(rule: CelRule) -> list[str]:
    found = re.findall(r"""(r?)(['"]{3}|['"])(.*?)\2""", rule.text("rule"))
    return [text if raw else text.replace("\\\\", "\\") for raw, _, text in found]


@cache
def _guesses(rule: CelRule, node: Schema) -> list[Any]:
    """Scalars that the rule's text suggests, and that the field's schema accepts."""
    literals = _literals(rule)
    guesses: list[Any] = [*literals, *(f"{text}a" for text in literals), *(f"a{text}" for text in literals)]
    if len(literals) > 1:
        guesses.append("a".join(literals))
    for word in sorted(rule.words):
        guesses += _EXAMPLES.get(word.lower().removeprefix("is"), ())
        if word.isascii() and word.isdigit() and len(word) < 19:
            guesses += (int(word), int(word) + 1, int(word) - 1, "a" * min(int(word) + 1, 300))
    for pattern in literals if "matches" in rule.words else ():
        with suppress(ValueError):
            compile_pattern(pattern)
            guesses += texts("", pattern, "", 0, None)
    return [guess for guess in guesses if not validate(node, guess)]
