"""Which rules an object breaks because of what sets it apart from another, such as the values from a stash."""

from crdhook.cel.rules import CelRule
from crdhook.cel.validator import RuleResults, evaluate_rules
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import Object, same
from crdhook.schema.structural import Schema


def broken_by_difference(
    schema: Schema, obj: Object, baseline: Object, old: Object | None, *, only_transitions: bool = False
) -> RuleResults:
    """What the rules say of `obj`, less the failures that `baseline` has too and that the difference has no part in.

    `self.min <= self.max` fails for both, and only `priority` differs: that is left out. If `max` differs, it is not,
    or one bad value could hide behind another. Rules on what is the same in both are not even compiled.
    """
    baseline = baseline | {"metadata": obj.get("metadata")}

    def sees_difference(rule: CelRule, path: Path) -> bool:
        if only_transitions and not rule.mentions_old_self:
            return False
        return not same(get(obj, path), get(baseline, path))

    def has_other_concerns(rule: CelRule, path: Path) -> bool:
        differences = differing_paths(get(obj, path), get(baseline, path))
        return sees_difference(rule, path) and not any(map(rule.names, differences))

    results = evaluate_rules(schema, obj, old, sees_difference)
    if results.errors:
        anyway = set(evaluate_rules(schema, baseline, old, has_other_concerns).errors)
        results.errors = [error for error in results.errors if error not in anyway]
    return results
