"""Run a schema's rules on an object, and on what it replaces."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from crdhook.cel.correlation import old_items, unchanged
from crdhook.cel.errors import CompileError, EvaluationError, NotEvaluated
from crdhook.cel.rules import CelRule, RuleTree, rule_tree
from crdhook.jsontree.paths import ITEMS, VALUES, Path
from crdhook.jsontree.values import MISSING, Object, member
from crdhook.problems import Cause
from crdhook.schema.json_paths import field_names
from crdhook.schema.structural import Schema
from crdhook.schema.validation import shown

if TYPE_CHECKING:
    from crdhook.cel.values import Converted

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
            self._refuse(rule, path, Cause(path, _error_message(rule, str(error))))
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


def _error_message(rule: CelRule, error: str) -> str:
    if error.startswith("no such overload"):
        mismatch = "call arguments did not match a supported operator, function or macro signature"
        return f"'{error}': {mismatch} for rule: {rule.label}"
    return f"{error} evaluating rule: {rule.label}"
