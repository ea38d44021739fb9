"""Run a schema's rules on an object, and on what it replaces."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple

from crdhook.cel.rules import CelRule, RuleTree, rule_tree
from crdhook.cel.shapes import CompileError, EvaluationError, NotEvaluated
from crdhook.jsontree.paths import ITEMS, VALUES, Path, show
from crdhook.jsontree.values import MISSING, Object, member, same
from crdhook.problems import Cause
from crdhook.schema.lint_schema import field_names
from crdhook.schema.structural import Schema
from crdhook.schema.validation import shown

if TYPE_CHECKING:
    from crdhook.cel.program import CelProgram
    from crdhook.cel.values import Converted


# Which part of the old object a part of the new one is, and whether it changed, by the API server's reckoning.


def old_items(node: Object, items: list[Any], old: Any) -> Iterator[Any]:
    """For each item, the old one with the same keys, or MISSING. Only the items of a keyed list have a past."""
    keys = node.get("x-kubernetes-list-map-keys") or []
    before: dict[object, Any] = {}
    for item in old if keys and type(old) is list else ():
        before.setdefault(_key(keys, item), item)
    before.pop(None, None)
    return (before.get(_key(keys, item), MISSING) for item in items)


def _key(keys: list[str], item: Any) -> tuple[Any, ...] | None:
    if type(item) is not dict or any(type(item.get(key)) not in (str, int, float, bool) for key in keys):
        return None
    return tuple(item[key] for key in keys)


def unchanged(node: Object, value: Any, old: Any) -> bool:
    """Whether a failure is excused. A keyed list may be reordered; an undeclared field always counts as changed."""
    if type(value) is list and type(old) is list and node.get("x-kubernetes-list-map-keys"):
        pairs = zip(value, old_items(node, value, old), strict=True)
        return len(value) == len(old) and all(unchanged(node.get("items") or {}, *pair) for pair in pairs)
    if type(value) is dict and type(old) is dict:
        return value.keys() == old.keys() and all(_field_unchanged(node, key, value, old) for key in value)
    return same(value, old)


def _field_unchanged(node: Object, key: str, value: Object, old: Object) -> bool:
    child = (node.get("properties") or {}).get(key, node.get("additionalProperties"))
    return type(child) is dict and unchanged(child, value[key], old[key])


# Running the rules.

_BLOCKING = {f"FieldValue{kind}" for kind in ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")}
_LONGEST_MESSAGE = 5 * 1024


class SkippedRule(NamedTuple):
    path: Path
    rule: str
    why: str

    def __str__(self) -> str:
        return f"the CEL rule {shown(' '.join(self.rule.split()))} was skipped, as {self.why}"


@dataclass
class RuleResults:
    errors: list[Cause] = field(default_factory=list)
    ratcheted: list[Cause] = field(default_factory=list)
    """Failures in what an update did not change. The API server sends them as warnings."""
    skipped: list[SkippedRule] = field(default_factory=list)
    """Rules that apply and have no verdict here. They have not passed."""
    failed: list[tuple[Path, CelRule]] = field(default_factory=list)
    """The rules behind the errors, each with the place that it stands at."""


RuleFilter = Callable[[CelRule, Path], bool]


def blocks_rules(faults: Iterable[Cause]) -> bool:
    """Whether the API server stops before the rules, since they may rely on types, sizes and required fields."""
    return any(fault.reason in _BLOCKING or blocks_rules(fault.causes) for fault in faults)


def evaluate_rules(
    schema: Schema, obj: Object, old: Object | None = None, only: RuleFilter | None = None
) -> RuleResults:
    """The verdict on a pruned and defaulted object of this version. With `old`, it is an update."""
    run = _Run(only)
    if tree := rule_tree(schema):
        run.visit(tree, (), _named(obj), MISSING if old is None else old, None)
    return run.results


def evaluate_default(tree: RuleTree) -> RuleResults:
    """The verdict on a field's default. The API server tries it as an update that changes nothing, then as a create."""
    default = tree.shape.openapi.get("default")
    for old in (default, MISSING):
        run = _Run(None)
        run.visit(tree, (), default, old, None)
        run.results.errors += run.results.ratcheted
        if run.results.errors:
            break
    return run.results


def _named(obj: Object) -> Object:
    """The API server makes a name out of generateName before the rules see it."""
    prefix = member(obj, "metadata", "generateName")
    if member(obj, "metadata", "name") or type(prefix) is not str:
        return obj
    return obj | {"metadata": obj["metadata"] | {"name": f"{prefix[:58]}x7k2q"}}


class _Change(NamedTuple):
    """The nearest value around a rule that the old object has too. If it is unchanged, the rule may fail."""

    node: Object
    value: Any
    old: Any


class _Run:
    def __init__(self, only: RuleFilter | None) -> None:
        self._only = only
        self.results = RuleResults()
        self._converted: Converted = {}

    def visit(self, tree: RuleTree, path: Path, value: Any, old: Any, change: _Change | None) -> None:
        if value is None:
            return
        # The object itself always counts as changed, and so do the two fields that conversion may have set.
        if old is not MISSING and path not in ((), ("apiVersion",), ("kind",)):
            change = _Change(tree.shape.openapi, value, old)
        # Even a messageExpression gets the old value only beside a transition rule.
        past = old if tree.mentions_old_self and old is not None else MISSING
        for rule in tree.rules:
            if self._only is None or self._only(rule, path):
                self._apply(rule, path, value, past, change)

        if type(value) is list and ITEMS in tree.children:
            for index, was in enumerate(old_items(tree.shape.openapi, value, old)):
                self.visit(tree.children[ITEMS], (*path, index), value[index], was, change)
        elif type(value) is dict and tree.children:
            before = old if type(old) is dict else {}
            for key, child in value.items():
                if below := tree.children.get(key) or tree.children.get(VALUES):
                    self.visit(below, (*path, key), child, before.get(key, MISSING), change)

    def _apply(self, rule: CelRule, path: Path, value: Any, old: Any, change: _Change | None) -> None:
        try:
            is_transition = rule.mentions_old_self and rule.program.uses_old_self
            if is_transition and old is MISSING and not rule.optional_old_self:
                return
            if rule.program.run(value, old, self._converted) is True:
                return
        except NotEvaluated as why:
            self.results.skipped.append(SkippedRule(path, rule.text("rule"), str(why)))
        except CompileError as error:
            self._refuse(rule, path, Cause(path, f"rule compile error: {error}, in {shown(rule.text('rule'))}"))
        except EvaluationError as error:
            self._refuse(rule, path, Cause(path, f"{error} evaluating rule: {rule.label}"))
        else:
            failure = self._failure(rule, path, value, old)
            if not is_transition and change is not None and unchanged(*change):
                self.results.ratcheted.append(failure)
            else:
                self._refuse(rule, path, failure)

    def _refuse(self, rule: CelRule, path: Path, error: Cause) -> None:
        self.results.errors.append(error)
        self.results.failed.append((path, rule))

    def _failure(self, rule: CelRule, path: Path, value: Any, old: Any) -> Cause:
        message = self._computed_message(rule, value, old) or rule.text("message").strip()
        reason = rule.text("reason") or "FieldValueInvalid"
        if reason == "FieldValueDuplicate":
            message = "Duplicate value"  # the API server drops the rule's own words
        path += field_names(rule.text("fieldPath"))
        return Cause(path, message or f"failed rule: {rule.label}", reason)

    def _computed_message(self, rule: CelRule, value: Any, old: Any) -> str:
        """What messageExpression gives, or nothing if the API server would not use it."""
        if not rule.text("messageExpression"):
            return ""
        try:
            message = rule.message_program.run(value, old, self._converted)
        except (CompileError, EvaluationError, NotEvaluated):
            return ""
        message = message.strip() if type(message) is str else ""
        return "" if "\n" in message or len(message.encode()) > _LONGEST_MESSAGE else message


# What the API server would say of a schema's rules when the CRD is applied, their cost aside.
#
# This takes a schema that has passed `schema.lint`, which judges all of a rule but its expressions.

_FIRST_ACCEPTED = {
    30: ("format", "strings.quote", "sets.*"),
    31: ("ip", "isIP", "ip.isCanonical", "cidr", "isCIDR"),
    32: ("format.*",),
    33: ("first", "last", "optional.unwrap", "unwrapOpt"),
    34: ("semver", "isSemver"),
    35: ("slice", "flatten", "distinct", "reverse", "sort", "sortBy", "lists.range"),
}
"""By the first minor release of Kubernetes that takes them in a new rule. The methods of a type come with its maker.

That is one release after a library's `IntroducedVersion` in k8s.io/apiserver's pkg/cel/environment/base.go, so that a
cluster can be rolled back. Those of 1.33 are not in that file: they came with cel-go 0.23.
"""
_TWO_VARIABLES = 33


@dataclass
class RuleReport:
    compiled: int = 0
    """How many rules have nothing wrong with them."""
    errors: list[Cause] = field(default_factory=list)
    warnings: list[Cause] = field(default_factory=list)
    skipped: list[SkippedRule] = field(default_factory=list)


def lint_rules(schema: Schema) -> RuleReport:
    report = RuleReport()
    tree = rule_tree(schema)
    for path, node in tree.walk() if tree else ():
        for rule in node.rules:
            _lint(rule, path, _unkeyed_list(schema, path), report)
    # The API server tries the defaults only once all the rules compile.
    for path, node in tree.walk() if tree and not report.errors else ():
        for error in evaluate_default(node).errors:
            where = f" at {show(error.path)}" if error.path else ""
            report.errors.append(Cause(path, f"the default breaks a CEL rule{where}: {error.message}"))
    return report


def _lint(rule: CelRule, path: Path, unkeyed: Path | None, report: RuleReport) -> None:
    name = f"the CEL rule {shown(' '.join(rule.text('rule').split()))}"
    try:
        faults = list(_expression_faults(rule, unkeyed))
    except NotEvaluated as why:
        report.skipped.append(SkippedRule(path, rule.text("rule"), str(why)))
        return
    report.errors += (Cause(path, f"{name} {fault}") for fault in faults)
    if faults:
        return
    report.compiled += 1
    needs = _too_new(rule.program)
    if rule.text("messageExpression"):
        needs |= _too_new(rule.message_program)
    if needs:
        uses = ", ".join(sorted(needs))
        report.warnings.append(Cause(path, f"{name} uses {uses}, and so needs Kubernetes 1.{max(needs.values())}"))


def _too_new(program: "CelProgram") -> dict[str, int]:
    """What it uses that the oldest supported cluster refuses, each with the first minor release that takes it."""
    needs = {}
    for function in program.functions:
        name = function.replace("@sortByAssociatedKeys", "sortBy")
        for minor, patterns in _FIRST_ACCEPTED.items():
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                needs[name] = minor
    if program.has_two_variable_loop:
        needs["a loop with two variables"] = _TWO_VARIABLES
    return needs


def _expression_faults(rule: CelRule, unkeyed: Path | None) -> Iterator[str]:
    try:
        uses_old_self = rule.program.uses_old_self
    except CompileError as error:
        yield f"does not compile: {error}"
        return
    if uses_old_self and unkeyed is not None:
        yield f"uses oldSelf inside {show(unkeyed)}, whose items cannot be matched with old ones; give that list keys"
    if not uses_old_self and rule.entry.get("optionalOldSelf") is not None:
        yield "sets optionalOldSelf, but does not use oldSelf"
    try:
        if rule.text("messageExpression"):
            _ = rule.message_program
    except CompileError as error:
        yield f"has a messageExpression that does not compile: {error}"


def _unkeyed_list(schema: Schema, path: Path) -> Path | None:
    """The outermost list on the way whose items cannot be matched with old ones."""
    for depth, segment in enumerate(path):
        holder = schema.at(path[:depth])
        if segment is ITEMS and holder and not holder.keys:
            return path[:depth]
    return None
