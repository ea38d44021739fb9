"""What the API server would say of a schema's rules when the CRD is applied, their cost aside.

This takes a schema that has passed `schema.lint`, which judges all of a rule but its expressions.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from crdhook.cel.errors import CompileError, NotEvaluated
from crdhook.cel.rules import CelRule, rule_tree
from crdhook.cel.validator import SkippedRule, evaluate_default
from crdhook.jsontree.paths import ITEMS, Path, show
from crdhook.problems import Cause
from crdhook.schema.structural import Schema
from crdhook.schema.validation import shown

if TYPE_CHECKING:
    from crdhook.cel.program import CelProgram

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
