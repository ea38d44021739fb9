"""For `crdhook diff`: the checks and mutators that an earlier app had, and that this one lacks or runs less."""

from collections.abc import Iterator

from crdhook.admission.hooks import Check, Hook
from crdhook.app.kind import Kind
from crdhook.jsontree.paths import Path, show, under
from crdhook.problems import Finding


def lost_hooks(old: Kind, new: Kind | None) -> Iterator[Finding]:
    """A function is known by its name, whichever version it is written against. `new` is None if the kind is gone."""
    checks, mutators = (new.admission.checks, new.admission.mutators) if new else ([], [])
    for mutator in old.admission.mutators:
        if all(each.name != mutator.name for each in mutators):
            yield _removal(mutator, mutator.name, "objects no longer get its edits", new)
    for check in old.admission.checks:
        if check.fixed_path:
            if not any(new and _fixes(each, check, old, new) for each in checks):
                yield _removal(check, f"immutable {show(check.fixed_path)}", "the field can now be changed", new)
        elif successors := [each for each in checks if each.name == check.name]:
            yield from _weakening(check, successors)
        else:
            effect = "its warnings are gone" if check.warn else "writes that it refused are now allowed"
            yield _removal(check, check.name, effect, new)


def _removal(hook: Hook, subject: str, effect: str, new: Kind | None) -> Finding:
    version = hook.version.name
    fix = "keep it; if it was renamed or is not needed, accept this finding"
    if new and version not in new.crd.versions:
        fix = f"it went with {version}; write it against {new.crd.storage}"
    is_advice = isinstance(hook, Check) and hook.warn
    message = f"was written against {version}, and is gone: {effect}"
    return Finding("warning" if is_advice else "error", f"{hook.role}-removed", subject, message, fix)


def _weakening(check: Check, successors: list[Check]) -> Iterator[Finding]:
    events = {event for each in successors if check.warn or not each.warn for event in each.on}
    if lost := sorted(check.on - events):
        message = f"no longer {'runs' if check.warn else 'refuses anything'} on {' or '.join(lost)}"
        yield Finding("warning", "check-weakened", check.name, message, "see its on= and warn=")


def _fixes(check: Check, earlier: Check, old: Kind, new: Kind) -> bool:
    """Whether a check of the new app holds the field that the earlier one did, under any version's name for it."""
    if not check.fixed_path:
        return False
    for version in old.crd.versions.keys() & new.crd.versions.keys():
        was, now = _name_in(version, earlier, old), _name_in(version, check, new)
        if was and now and under(was, now):
            return True
    return False


def _name_in(version: str, check: Check, kind: Kind) -> Path | None:
    if kind.converter is None:
        return check.fixed_path if version == check.version.name else None
    return kind.converter.translate(check.fixed_path, check.version.name, version)
