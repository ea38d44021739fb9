"""Holding hidden fields to their versions' CEL rules. The API server runs only those of the version that is written.

A client reaches hidden fields in two ways: it brings a stash, or it has the stored one forgotten. No other write runs
a rule here. Without the extra `crdhook[cel]` nothing is refused; with it, so is a rule that cannot be evaluated.
"""

from collections.abc import Iterator

from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.schema.cel.blame import broken_by_difference
from crdhook.schema.cel.rules import is_installed, rule_tree
from crdhook.schema.definition import VersionInfo
from crdhook.schema.validation import Violation


def has_hidden_rules(converter: Converter) -> bool:
    """Whether a stash could hold what a CEL rule is about."""
    return converter.can_stash and any(rule_tree(version.schema) for version in converter.definition.versions.values())


def broken_by_stash(version: VersionInfo, new: Views, without_stash: Views, old: Views | None) -> Iterator[Violation]:
    """The rules of `version` that fail because of the stash that the client brought."""
    return _broken(version, new, without_stash, old, only_transitions=False)


def broken_by_forgetting(version: VersionInfo, new: Views, old: Views) -> Iterator[Violation]:
    """The transition rules that would stop a client of `version` from making the same change."""
    return _broken(version, new, old, old, only_transitions=True)


def _broken(
    version: VersionInfo, new: Views, baseline: Views, old: Views | None, *, only_transitions: bool
) -> Iterator[Violation]:
    if version.name == new.version or not rule_tree(version.schema) or not is_installed():
        return
    results = broken_by_difference(
        version.schema,
        new.defaulted(version),
        baseline.defaulted(version),
        old.defaulted(version) if old else None,
        only_transitions=only_transitions,
    )
    yield from results.errors
    for skipped in results.skipped:
        yield Violation(skipped.path, f"{skipped}; write the object in {version.name}, where the API server runs it")
