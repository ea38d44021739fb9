"""Values for a schema. Every choice is one integer, lowest simplest, so that Hypothesis can drive and shrink it.

A seed stands for the sequence of those choices. Adding, dropping or reordering a call of `below` or `pick` changes
the objects of every seed.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from crdhook.cel.rules import CelRule, is_installed, rule_tree
from crdhook.cel.validator import evaluate_rules
from crdhook.check.texts import texts
from crdhook.errors import CrdhookError
from crdhook.jsontree.edit import Draft, without_paths
from crdhook.jsontree.paths import Path, get, overlap
from crdhook.jsontree.values import MISSING, Object, children, clone, encode_sorted, same
from crdhook.schema.crd import Crd
from crdhook.schema.formats import compile_pattern
from crdhook.schema.structural import ENVELOPE, Schema
from crdhook.schema.validation import validate

Below = Callable[[int], int]
"""Chooses a number from 0 up to, but not including, its argument."""

_T = TypeVar("_T")
_UNTYPED_VALUES = [0, "a", True, 1.5, {}, [], {"a": 1}, {"a": {"b": None}}, [1, "a"], [{"a": "b"}], 2**63 - 1]
_MAP_KEYS = ["a", "b", "c", "name", "x.y/z", "0", "*"]
_TRIES = 40
_BRANCHES = ("allOf", "anyOf", "oneOf", "not")


class Unsatisfiable(CrdhookError):
    """No value was found for a schema."""


class Generator:
    """Makes valid values: `Generator(Random(0).randrange).object(definition, "v1")`.

    Large schemas stay quick: `size` roughly bounds the optional fields, and the `focus` paths get most of them.
    """

    def __init__(self, below: Below, size: int = 16) -> None:
        self.below = below
        self._size = size
        self._focus: set[Schema] = set()
        self.constants: Sequence[Any] = ()
        """Strings and numbers to try often, wherever they are valid."""

    def pick(self, options: Sequence[_T]) -> _T:
        """One of the options. Put the simplest first, and repeat one to make it likelier."""
        return options[self.below(len(options))]

    def focus(self, schema: Schema, paths: Iterable[Path]) -> None:
        """From now on, favour these fields and their parents, in place of the earlier focus."""
        self._focus = set()
        for path in paths:
            nodes = (schema.at(path[: depth + 1]) for depth in range(len(path)))
            self._focus.update(filter(None, nodes))

    def object(self, crd: Crd, version: str) -> Object:
        """A valid object, with or without its defaults. It may break a CEL rule that is hard to meet."""
        info = crd.version(version)
        metadata: Object = {"name": "example"}
        if crd.namespaced:
            metadata["namespace"] = "default"
        if self.below(4) == 3:
            metadata |= {"labels": {"app": "a"}, "annotations": {"example.com/note": "a"}}
        envelope = {"apiVersion": info.api_version, "kind": crd.kind, "metadata": metadata}
        content: Object = self.value(info.schema, self._size, "")
        obj = envelope | {key: value for key, value in content.items() if key not in ENVELOPE}
        return obey_rules(self, info.schema, obj)

    def value(self, schema: Schema, size: int = 4, name: str = "") -> Any:
        """A valid value, or `Unsatisfiable`. `name` is the field's, and empty for a whole object.

        The name also hints at what a string holds: a `timeout` gets durations.
        """
        node = schema.openapi
        if node.get("enum"):
            return clone(self.pick(node["enum"]))
        if schema.nullable and self.below(6) == 5:
            return None
        if not any(key in node for key in _BRANCHES):
            return self._typed(schema, size, name)
        for attempt in range(_TRIES):
            # Grow slowly, since a branch may need optional fields that a small value lacks.
            value = self._typed(self._narrowed(schema), size + attempt // 4, name)
            if not validate(schema, schema.defaulted(value)):
                return value
        raise Unsatisfiable(f"found no value for {name or 'the object'} that fits its allOf, anyOf, oneOf or not")

    def _narrowed(self, schema: Schema) -> Schema:
        """The schema with the plain constraints of one choice of its branches."""
        node = dict(schema.openapi)
        branches = list(node.get("allOf", ()))
        branches += [self.pick(node[key]) for key in ("anyOf", "oneOf") if node.get(key)]
        for branch in branches:
            required = [*node.get("required", ()), *branch.get("required", ())]
            node |= {key: value for key, value in branch.items() if key != "properties"}
            node["required"] = required
        return Schema(schema.type, schema.properties, schema.items, schema.values, keys=schema.keys, openapi=node)

    def _typed(self, schema: Schema, size: int, name: str) -> Any:
        """A value that fits the schema's type and plain constraints. Its branches are not looked at."""
        kind, node = schema.type, schema.openapi
        if kind == "int-or-string":
            kind = self.pick(("integer", "string"))
        if kind == "object":
            return self._object(schema, size, name)
        if kind == "array":
            return self._array(schema, size, name)
        if kind == "boolean":
            return bool(self.below(2))
        if kind == "any":
            return clone(self.pick(_UNTYPED_VALUES))
        if self.constants and self.below(2):
            fitting = [each for each in self.constants if schema.admits(each) and not validate(schema, each)]
            if fitting:
                return self.pick(fitting)
        if options := _scalars(schema, kind, name):
            return self.pick(options)
        limits = {key: value for key, value in node.items() if key != "description"}
        raise Unsatisfiable(f"found no value for {name} that fits {limits}; give the field an `example`")

    def _object(self, schema: Schema, size: int, name: str) -> Object:
        embedded = schema.openapi.get("x-kubernetes-embedded-resource")
        # The envelope of a resource is not for the schema to choose.
        reserved = ENVELOPE if embedded or not name else ()
        keys = self._choose_fields(schema, size, reserved, is_root=not name)
        fields = [(key, schema.child(key) or schema) for key in keys if key not in reserved]
        containers = sum(child.type in ("object", "array") for _, child in fields)
        share = size // max(1, containers)

        value: Object = {}
        if embedded:
            value = {"apiVersion": "v1", "kind": "Example", "metadata": {"name": "a"}}
        for key, child in fields:
            child_size = max(share, 3) if child in self._focus else share
            child_name = key if schema.properties else name  # a map's keys say nothing of its values
            value[key] = self.value(child, child_size, child_name)
        return value

    def _choose_fields(self, schema: Schema, size: int, reserved: tuple[str, ...], *, is_root: bool) -> list[str]:
        """The keys of a new object: the required ones, most of the favoured ones, and a few others."""
        node = schema.openapi
        least = node.get("minProperties") or 0
        required = [key for key in node.get("required") or () if schema.child(key)]
        optional = [key for key in schema.properties if key not in required and key not in reserved]
        favoured = [key for key in optional if is_root or schema.properties[key] in self._focus]
        chosen = [key for key in favoured if self.below(5)]

        optional = [key for key in optional if key not in chosen]
        if schema.values or schema.preserve:
            optional += [key for key in _MAP_KEYS if key not in schema.properties and key not in required]
            optional += [f"key{number}" for number in range(least)]
        wanted = min(size, 6 if schema.properties else 3)
        if wanted:
            # One choice for each field, so that each can be shrunk away by itself.
            odds = 2 * max(len(optional), wanted)
            chosen += [key for key in optional if self.below(odds) >= odds - wanted]

        optional = [key for key in optional if key not in chosen]
        while optional and len(required) + len(chosen) < least:
            chosen.append(optional.pop(self.below(len(optional))))
        if "maxProperties" in node:
            chosen = chosen[: max(0, node["maxProperties"] - len(required))]
        return required + chosen

    def _array(self, schema: Schema, size: int, name: str) -> list[Any]:
        node = schema.openapi
        least = node.get("minItems") or 0
        count = least
        if size:
            count = max(least, self.pick((0, 1, 1, 2, 2, 3)))
        count = min(count, node.get("maxItems", least + 3))
        unique = node.get("x-kubernetes-list-type") in ("set", "map")

        found: dict[object, Any] = {}
        for attempt in range(count + _TRIES):
            # Duplicates are dropped, and made up for only as far as minItems demands.
            enough = count if attempt < count else least
            if len(found) >= enough:
                return list(found.values())
            item = self.value(schema.items or Schema(), max(1, size // count), name)
            if unique:
                found.setdefault(_identity(schema, item), item)
            else:
                found[attempt] = item
        raise Unsatisfiable(f"found no {least} different items for {name}")


def _identity(schema: Schema, item: Any) -> bytes:
    """What no two items of this set or keyed list may share, once the API server has defaulted them."""
    item = (schema.items or Schema()).defaulted(item)
    if schema.keys and item:
        return encode_sorted([item.get(key) for key in schema.keys])
    return encode_sorted(item)


@cache
def _scalars(schema: Schema, kind: str, name: str) -> list[Any]:
    """The valid strings or numbers to pick from, simplest first."""
    node = schema.openapi
    options: list[Any]
    if kind == "string":
        limits = node.get("minLength") or 0, node.get("maxLength")
        options = texts(name, node.get("pattern") or "", node.get("format") or "", *limits)
    else:
        options = list(dict.fromkeys(_numbers(node, kind)))
    given = [node[key] for key in ("default", "example") if node.get(key) is not None]
    return [option for option in options + given if not validate(schema, option)]


def _numbers(node: Object, kind: str) -> Iterator[int | float]:
    """Common numbers, those at the edges of int32, float64 and int64, and those around the schema's bounds."""
    yield from (0, 1, 2, 3, 5, 60, 100, 1024, -1, 2**31 - 1)
    if kind == "integer":
        yield from (2**53 + 1, 2**63 - 1)
    else:
        yield from (0.5, -2.25, 1e-9)
    step = node.get("multipleOf") or 1
    bounds = [node[key] for key in ("minimum", "maximum") if node.get(key) is not None]
    for bound in (*bounds, sum(bounds) / 2):
        near = [(int(bound // step) + offset) * step for offset in (0, 1, -1, 2)]
        yield from (number for number in near if abs(number) < 2**63)
        if kind == "number":
            yield bound


def places(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Everything below a value, parents first. An object's apiVersion, kind and metadata are left out."""
    for key, child in children(value):
        if path or key not in ENVELOPE:
            yield (*path, key), child
            yield from places(child, (*path, key))


# Mending a generated object until its schema's CEL rules accept it.
#
# This is a blind search. It takes a rule that fails, changes a field that the rule names, and keeps the change unless
# more rules fail after it. Its best guesses are the rule's own literals. A rule that it cannot meet stays broken.

_Failures = list[tuple[Path, CelRule]]

_MENDING_TRIES = 120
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


def obey_rules(generator: Generator, schema: Schema, obj: Object) -> Object:
    """The object, or one near it that breaks fewer rules. It is still valid by the rest of the schema."""
    if not rule_tree(schema) or not is_installed():
        return obj
    current = schema.defaulted(obj)
    failed = evaluate_rules(schema, current).failed
    if not failed:
        return obj
    stalled = 0
    for _ in range(_MENDING_TRIES):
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


def _some_change(generator: Generator, schema: Schema, obj: Object, path: Path, rule: CelRule) -> tuple[Path, Any]:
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


def _some_place(generator: Generator, schema: Schema, obj: Object, path: Path, rule: CelRule) -> Path:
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
