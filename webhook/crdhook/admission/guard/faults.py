"""What one version's schema and CEL rules find in an object that was written in another."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from crdhook.cel.rules import CelRule, rule_tree
from crdhook.cel.validator import RuleFilter, evaluate_rules
from crdhook.conversion.converter import Converter
from crdhook.jsontree.paths import Path, get, overlap
from crdhook.jsontree.values import MISSING, Object, encode_sorted
from crdhook.schema.structural import ENVELOPE, Schema
from crdhook.schema.validation import validate


class Fault(NamedTuple):
    path: Path
    message: str
    identity: Hashable
    """Equal where the same constraint fails on the same values, in any object and any item of a list."""
    missing: tuple[Path, ...] = ()
    """The required fields whose absence it comes of."""
    unjudged: bool = False
    """It is a rule that has no verdict here."""


def faults(schema: Schema, constraints: Schema, obj: Object, old: Object | None, only: RuleFilter) -> list[Fault]:
    """All that is wrong with a defaulted object, changed or not. `old` serves transition rules alone.

    `constraints` is the part of the schema to check, and `only` selects among its rules.
    """
    found = list(_schema_faults(schema, constraints, obj))
    missing = [path for fault in found for path in fault.missing]

    def is_plain(rule: CelRule, place: Path) -> bool:
        return not rule.mentions_old_self and only(rule, place)

    def is_transition(rule: CelRule, place: Path) -> bool:
        return rule.mentions_old_self and only(rule, place)

    found += _rule_faults(schema, obj, None, is_plain, missing)
    found += _rule_faults(schema, obj, old, is_transition, missing)
    return found


def unmatched(found: Iterable[Fault], others: Iterable[Fault]) -> list[Fault]:
    """The faults that `others` lack. Each of those accounts for one, so a second bad item is new."""
    left = Counter(other.identity for other in others)
    rest = []
    for fault in found:
        left[fault.identity] -= 1
        if left[fault.identity] < 0:
            rest.append(fault)
    return rest


def _schema_faults(schema: Schema, constraints: Schema, obj: Object) -> Iterator[Fault]:
    for violation in validate(constraints, obj):
        path, value = violation.path, get(obj, violation.path)
        # A message shortens a long string. Of a list or an object it says all that the constraint looks at.
        text = value if type(value) is str else ""
        missing = (path,) if value is MISSING else ()
        yield Fault(path, violation.message, (schema.pattern(path), violation.message, text), missing)


def _rule_faults(
    schema: Schema, obj: Object, old: Object | None, only: RuleFilter, missing: list[Path]
) -> Iterator[Fault]:
    def identity(rule: CelRule, place: Path) -> Hashable:
        return rule, encode_sorted(_named_parts(rule, get(obj, place), ()))

    results = evaluate_rules(schema, obj, old, only)
    for error, (place, rule) in zip(results.errors, results.failed, strict=True):
        below = (path for path in missing if path[: len(place)] == place)
        needed = tuple(path for path in below if rule.names(path[len(place) :]))
        yield Fault(error.path, error.message, identity(rule, place), needed)
    for skipped in results.skipped:
        rule = rules_at(schema, skipped.path)[skipped.rule]
        yield Fault(skipped.path, str(skipped), identity(rule, skipped.path), unjudged=True)


def _named_parts(rule: CelRule, value: Any, path: Path) -> Any:
    """The value without the fields that the rule never names: `min` and `max` alone, for `self.min <= self.max`."""
    if type(value) is list:
        return [_named_parts(rule, item, (*path, index)) for index, item in enumerate(value)]
    if type(value) is dict:
        named = (key for key in value if rule.names((*path, key)))
        return {key: _named_parts(rule, value[key], (*path, key)) for key in named}
    return value


def rules_at(schema: Schema, path: Path) -> dict[str, CelRule]:
    """The rules that stand at this place, by their text."""
    return _rules_by_pattern(schema).get(schema.pattern(path), {})


@cache
def _rules_by_pattern(schema: Schema) -> dict[Path, dict[str, CelRule]]:
    tree = rule_tree(schema)
    places = tree.walk() if tree else ()
    return {pattern: {rule.text("rule"): rule for rule in place.rules} for pattern, place in places}


@cache
def further_constraints(converter: Converter, written: str, version: str) -> Schema:
    """The part of `version`'s schema that an object which is valid in the version `written` could break.

    Most fields are the same in both and no rule touches them. Leaving those out keeps the check quick.
    """
    touched: set[Path] = set()
    for direction in converter.route(written, version):
        touched.update(direction.footprint)

    def reduced(node: Object, own: Object, path: Path) -> Object:
        properties = {}
        for name, child in (node.get("properties") or {}).items():
            here, other = (*path, name), (own.get("properties") or {}).get(name, {})
            if not path and name in ENVELOPE and child == other:
                continue
            overlapping = [each for each in touched if overlap(each, here)]
            if any(len(each) <= len(here) for each in overlapping):  # a rule writes the whole field
                properties[name] = child
            elif overlapping or child != other:
                properties[name] = reduced(child, other, here)
        return node | {"properties": properties}

    versions = converter.crd.versions
    return Schema.read(reduced(versions[version].schema.openapi, versions[written].schema.openapi, ()))
