"""Judging a write in the versions that the API server does not: it applies only the caller's schema and CEL rules.

The old and the new object are compared in each other version, with hidden data restored, however the difference got
there. A fault that the old object lacks is refused

    hidden-fields    in any version, if hidden data has a part in it
    storage-schema   in a newer storage version, whatever it comes of

Any other is a value that the caller's version allows, and stays its right.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from crdhook.admission.guard.inheritance import with_note
from crdhook.admission.request import Views
from crdhook.cel.rules import CelRule, rule_tree
from crdhook.cel.validator import RuleFilter, evaluate_rules
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash import format as stash_format
from crdhook.jsontree.paths import Path, get, overlap, show
from crdhook.jsontree.values import MISSING, Object, encode_sorted, same
from crdhook.problems import Cause
from crdhook.schema.crd import VersionInfo, newness
from crdhook.schema.structural import ENVELOPE, Schema
from crdhook.schema.validation import validate

# What one version's schema and CEL rules find in an object that was written in another.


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
        touched.update(direction.touched_paths)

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


# The write as a whole.


def invalid_changes(converter: Converter, new: Views, old: Views | None, *, brings_stash: bool) -> Iterator[Cause]:
    """What the other versions refuse of a create or an update."""
    crd = converter.crd
    hides_data = any(converter.stash.read(each.object).records for each in (new, old) if each and each.may_have_stash)
    if not hides_data and new.version == crd.storage:
        return
    reported: set[tuple[Path, str]] = set()  # several versions may have a hidden field
    for version in crd.versions.values():
        is_newer_storage = _is_newer_storage(converter, version.name, new.version)
        # A version that no client can use must not keep its data from being dropped, or it could never be retired.
        binds = version.served or version.name == crd.storage or brings_stash
        if version.name == new.version or not (is_newer_storage or (hides_data and binds)):
            continue
        comparison = _Comparison(converter, version)
        found = comparison.new_faults(new, old)
        hidden = comparison.of_hidden_data(found, new, old) if found and hides_data else []
        for fault in found:
            if fault not in hidden:
                if is_newer_storage:
                    yield _storage_refusal(converter, fault, new.version)
            elif (fault.path, fault.message) not in reported:
                reported.add((fault.path, fault.message))
                yield _hidden_refusal(converter, fault, version.name, brings_stash)


def judges_scale(converter: Converter) -> bool:
    """Whether another version could refuse a number of replicas that the caller's version allows."""
    versions = converter.crd.versions.values()
    pairs = ((own, other) for own in versions for other in versions if own is not other)
    return any(_limits_replicas(converter, own, other) for own, other in pairs)


class _Comparison:
    """Objects that were written in one version, as `version` sees them."""

    def __init__(self, converter: Converter, version: VersionInfo) -> None:
        self._converter, self._version = converter, version

    def of_hidden_data(self, found: list[Fault], new: Views, old: Views | None) -> list[Fault]:
        """The faults that the write would not have with no hidden data, and those of its change to that data."""
        hidden = unmatched(found, self._faults(self._with_stash(new, ""), old and self._with_stash(old, "")))
        if old:
            stored = self._converter.stash.read(old.json(old.version))
            inherited = self._with_stash(new, stash_format.write(stored.records))
            changed = {fault.identity for fault in self.new_faults(new, inherited)}
            hidden += [fault for fault in found if fault.identity in changed]
        return hidden

    def new_faults(self, new: Views, old: Views | None) -> list[Fault]:
        found = self._faults(new, old)
        if not found or not old:
            return found
        return unmatched(found, self._faults(old, new, transitions=False))

    def _faults(self, subject: Views, other: Views | None, *, transitions: bool = True) -> list[Fault]:
        """The faults of `subject`. Rules run where it differs from `other`, unless the API server ran them."""
        version, own = self._version, self._converter.crd.versions[subject.version]
        obj, before = subject.defaulted(version), other.defaulted(version) if other else None

        def is_open(rule: CelRule, place: Path) -> bool:
            if same(get(obj, place), get(before, place)):
                return False
            if rule.text("rule") not in rules_at(own.schema, place):
                return True
            return not all(
                same(get(views.defaulted(version), place), get(views.json(own.name), place))
                for views in (subject, other)
                if views
            )

        constraints = further_constraints(self._converter, own.name, version.name)
        return faults(version.schema, constraints, obj, before if transitions else None, is_open)

    def _with_stash(self, views: Views, text: str) -> Views:
        return views.of(self._converter.stash.put(with_note(views.json(views.version), None), text))


def _hidden_refusal(converter: Converter, fault: Fault, version: str, brings_stash: bool) -> Cause:
    if fault.unjudged:
        note = f"write the object in {version}, where the API server runs it"
    elif brings_stash:
        note = f"from the annotation {' or '.join(converter.stash.keys)}; fix or remove it"
    else:
        note = f"{version} holds its hidden fields to this for as long as it is served or stored"
    return Cause(
        fault.path, f"{fault.message} ({note})", version=version, source="hidden-fields", unjudged=fault.unjudged
    )


def _storage_refusal(converter: Converter, fault: Fault, written: str) -> Cause:
    storage = converter.crd.storage
    note = f"it is stored as {show(fault.path) or 'an object'} of {storage}"
    if fault.unjudged:
        note = f"write the object in {storage}, where the API server runs it"
    # To refuse a client for lacking a field that it cannot set would shut its version out.
    cannot_help = any(converter.translate(path, storage, written) is None for path in fault.missing)
    message = f"{fault.message} ({note})"
    return Cause(
        fault.path, message, version=storage, source="storage-schema", warning=cannot_help, unjudged=fault.unjudged
    )


def _is_newer_storage(converter: Converter, version: str, written: str) -> bool:
    """The steps say which version is newer. Where the way goes both down and up, the names do."""
    if version != converter.crd.storage:
        return False
    ways = {direction.up for direction in converter.route(written, version)}
    return ways == {True} if len(ways) < 2 else newness(version) > newness(written)


def _limits_replicas(converter: Converter, own: VersionInfo, other: VersionInfo) -> bool:
    path = converter.translate(own.replicas, own.name, other.name) if own.replicas else None
    if not own.replicas or not path:
        return False
    if any(rules_at(other.schema, path[:depth]) for depth in range(len(path) + 1)):
        return True
    if not _is_newer_storage(converter, other.name, own.name):
        return False
    node = further_constraints(converter, own.name, other.name).at(path)
    return node is not None and not node.openapi.keys() <= {"type", "format", "default", "description", "title"}
