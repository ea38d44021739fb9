"""Judging a write in the versions that the API server does not: it applies only the caller's schema and CEL rules.

The old and the new object are compared in each other version, with hidden data restored, however the difference got
there. A fault that the old object lacks is refused

    hidden-fields    in any version, if hidden data has a part in it
    storage-schema   in a newer storage version, whatever it comes of

Any other is a value that the caller's version allows, and stays its right.
"""

from collections.abc import Iterator

from crdhook.admission.guard.faults import Fault, faults, further_constraints, rules_at, unmatched
from crdhook.admission.guard.ownership import with_note
from crdhook.admission.views import Views
from crdhook.cel.rules import CelRule
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash import format as stash_format
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import same
from crdhook.problems import Cause
from crdhook.schema.crd import VersionInfo, newness


def invalid_changes(converter: Converter, new: Views, old: Views | None, *, brings_stash: bool) -> Iterator[Cause]:
    """What the other versions refuse of a create or an update."""
    crd = converter.crd
    hides_data = any(converter.stash.read(views.json(new.version)).records for views in (new, old) if views)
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
