"""What the API server would say of a schema's rules when the CRD is applied, their cost aside.

This takes a schema that has passed `schema.lint`, which judges all of a rule but its expressions.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from crdhook.jsontree.paths import ITEMS, Path, show
from crdhook.schema.cel.errors import CompileError, NotEvaluated
from crdhook.schema.cel.rules import CelRule, rule_tree
from crdhook.schema.cel.validator import SkippedRule, evaluate_default
from crdhook.schema.structural import Schema
from crdhook.schema.validation import Violation, shown


@dataclass
class RuleReport:
    compiled: int = 0
    """How many rules have nothing wrong with them."""
    errors: list[Violation] = field(default_factory=list)
    warnings: list[Violation] = field(default_factory=list)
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
            report.errors.append(Violation(path, f"the default breaks a CEL rule{where}: {error.message}"))
    return report


def _lint(rule: CelRule, path: Path, unkeyed: Path | None, report: RuleReport) -> None:
    name = f"the CEL rule {shown(' '.join(rule.text('rule').split()))}"
    try:
        faults = list(_expression_faults(rule, unkeyed))
    except NotEvaluated as why:
        report.skipped.append(SkippedRule(path, rule.text("rule"), str(why)))
        return
    report.errors += (Violation(path, f"{name} {fault}") for fault in faults)
    if faults:
        return
    report.compiled += 1
    recent = set(rule.program.recent_functions)
    if rule.text("messageExpression"):
        recent |= rule.message_program.recent_functions
    if recent:
        message = f"{name} calls {', '.join(sorted(recent))}, which Kubernetes 1.34 and older refuse in a new rule"
        report.warnings.append(Violation(path, message))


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
