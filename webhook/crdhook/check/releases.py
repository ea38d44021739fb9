"""Where two releases of an app convert differently: the engine of `crdhook diff --old-app`.

Objects come from the old release's schemas, since those are what a cluster holds. Each is converted by both releases,
and so is what the old one makes of it, stash and all.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice, permutations
from random import Random
from typing import Any, Literal, NamedTuple

from crdhook.app import Kind
from crdhook.check.cases import stored
from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.check.round_trip import RoundTrip, text
from crdhook.check.search import object_simplifications
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.annotation import StashAnnotation
from crdhook.errors import ConversionError
from crdhook.jsontree.edit import differing_paths
from crdhook.jsontree.paths import Path, get, show, under
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.problems import Finding
from crdhook.schema.crd import Crd
from crdhook.schema.validation import prune, validate

_OBJECTS = 300
_OBJECTS_PER_FIELD = 20
_FIXES = {
    "output": "keep the rule as it was; if the change is meant, `crdhook audit` names the live objects that it reaches",
    "hidden": "keep the rule as it was; `crdhook audit` names the live objects that would lose data",
}


class Release(NamedTuple):
    """One kind in one release of an app. All but `convert` is plain data, so the app may be in another process."""

    crd: Crd
    named: dict[tuple[str, str], list[Path]]
    """For each pair of versions, the fields of the first that the rules name."""
    convert: Callable[[Object, str], Object]

    def read(self, obj: Object, version: str) -> Object:
        """A stored object in another version, as an API server with this release's CRD gives it."""
        converted = self.convert(stored(self.crd.version_of(obj).schema, obj), version)
        result: Object = prune(self.crd.versions[version].schema, converted)[0]
        return result

    def bare(self, obj: Object) -> Object:
        return StashAnnotation(self.crd).put(obj, "")


def release_of(converter: Converter) -> Release:
    def convert(obj: Object, version: str) -> Object:
        return converter.follow(obj, converter.route_of(obj, version), [])

    ways = permutations(converter.crd.versions, 2)
    named = {way: [each.path for each in RoundTrip(converter, *way).named] for way in ways}
    return Release(converter.crd, named, convert)


class ChangedField(NamedTuple):
    """A field that reads differently. Each is reported once."""

    check: Literal["output", "hidden"]
    """`hidden` if the old release takes its value from the stash."""
    version: str
    pattern: Path


@dataclass(frozen=True)
class Example:
    """An object that shows a changed field, and what the two releases make of that."""

    obj: Object
    old: Any
    new: Any
    stored_as: str = ""
    """The version that the old release converted the object to first, if any."""


@dataclass
class Comparison:
    """Two releases of a kind, and what has been found by converting with both."""

    old: Release
    new: Release
    objects: int = 0
    examples: dict[ChangedField, Example] = field(default_factory=dict)
    skipped: dict[str, None] = field(default_factory=dict)
    """Why some objects could not be generated."""

    def __post_init__(self) -> None:
        ways = [way for way in self.old.named if way in self.new.named]
        self._named = {way: list(dict.fromkeys(self.old.named[way] + self.new.named[way])) for way in ways}

    def run(self, given: list[Object]) -> None:
        for obj in given:
            self._try_given(obj)
        self._try_generated()

    def _try_given(self, obj: Object) -> None:
        """Convert an object to every other version. One in a version that either release lacks is skipped."""
        for source, target in self._named:
            if obj.get("apiVersion") == f"{self.old.crd.group}/{source}":
                self._try(obj, target)

    def _try_generated(self) -> None:
        """Convert objects made around each field that a rule names, in turn, and some made around none."""
        crd = self.old.crd
        turns: list[tuple[str, str, Path]] = []
        for (source, target), named in self._named.items():
            turns += [(source, target, path) for path in ((), *named)]
        fields = {(source, path) for source, _, path in turns}
        count = max(len(turns), _OBJECTS + _OBJECTS_PER_FIELD * len(fields))
        generator = Generator(Random(0).randrange)
        for source, target, path in islice(cycle(turns), count):
            other = generator.pick([(), *self._named[source, target]])  # a function may combine two fields
            generator.focus(crd.versions[source].schema, [path, other])
            try:
                obj = generator.object(crd, source)
            except Unsatisfiable as error:
                self.skipped[str(error)] = None
            else:
                self._try(obj, target)

    def findings(self) -> Iterator[Finding]:
        for changed in sorted(self.examples, key=lambda changed: (changed.version, show(changed.pattern))):
            example = self.examples[changed]
            subject = f"{changed.version} {show(changed.pattern)}".rstrip()
            version = self.old.crd.version_of(example.obj).name
            message = f"was {text(example.old)} and is now {text(example.new)}, for {version} {_content(example.obj)}"
            if example.stored_as:
                message += f" that the old app converted to {example.stored_as}"
            yield Finding("error", changed.check, subject, message, _FIXES[changed.check])
        for reason in self.skipped:
            yield Finding("warning", "untested", "generated objects", reason, "give such objects in PATH")

    def _try(self, obj: Object, target: str) -> None:
        self.objects += 1
        source = self.old.crd.version_of(obj).name
        self._keep(self._changes(obj, target))
        for changed, example in self._changes(obj, source, stored_as=target).items():
            if changed.check == "hidden":
                self._keep({changed: example})
            elif changed not in self.examples:  # which needs no stash, so the converted object alone will show it
                self._keep(self._changes(self.old.bare(self.old.read(obj, target)), source))

    def _keep(self, changes: dict[ChangedField, Example]) -> None:
        for changed, example in changes.items():
            if changed not in self.examples:
                self.examples[changed] = self._shrunk(changed, example)

    def _changes(self, obj: Object, version: str, stored_as: str = "") -> dict[ChangedField, Example]:
        """Where the object reads differently in `version`; with `stored_as`, after the old release converted it."""
        try:
            held = self.old.read(obj, stored_as) if stored_as else obj
            before = self._comparable(self.old, held, version)
        except ConversionError:
            return {}  # no cluster holds it
        try:
            after = self._comparable(self.new, held, version)
        except ConversionError as error:
            return {ChangedField("output", version, ()): Example(obj, "converted", str(error), stored_as)}
        if same(before, after):
            return {}
        without_stash = self._comparable(self.old, self.old.bare(held), version)
        named = self._named[version, self.old.crd.version_of(held).name]
        changes: dict[ChangedField, Example] = {}
        for leaf in differing_paths(before, after):
            path = _whole_field(leaf, named, before, after)
            is_hidden = not same(get(before, leaf), get(without_stash, leaf))
            changed = ChangedField("hidden" if is_hidden else "output", version, self._pattern(version, path))
            changes.setdefault(changed, Example(obj, get(before, path), get(after, path), stored_as))
        return changes

    def _comparable(self, release: Release, obj: Object, version: str) -> Object:
        """What a release reads, less its stash and any field that only one schema has: those are reported apart."""
        result = release.bare(release.read(obj, version))
        other = self.new if release is self.old else self.old
        pruned: Object = prune(other.crd.versions[version].schema, result)[0]
        return pruned

    def _pattern(self, version: str, path: Path) -> Path:
        """With wildcards for items and map keys, but not for the keys of labels and annotations."""
        if path[0] == "metadata":
            return path
        return self.old.crd.versions[version].schema.pattern(path)

    def _shrunk(self, changed: ChangedField, example: Example) -> Example:
        """The smallest object that shows the change. It may lack required fields, but has no other new fault."""
        allowed = self._faults(example.obj)
        while True:
            at_start = example
            for simplification in list(object_simplifications(example.obj)):
                if get(example.obj, simplification.path) is MISSING:
                    continue
                simpler = simplification.apply(example.obj)
                if self._faults(simpler) <= allowed:
                    example = self._changes(simpler, changed.version, example.stored_as).get(changed, example)
            if example is at_start:
                return example

    def _faults(self, obj: Object) -> int:
        violations = validate(self.old.crd.version_of(obj).schema, obj)
        return sum(violation.reason != "FieldValueRequired" for violation in violations)


def _whole_field(leaf: Path, named: Sequence[Path], before: Object, after: Object) -> Path:
    """Where one side lacks all of a field that a rule names, that field, and not each value inside it."""
    for depth in sorted(len(path) for path in named if under(leaf, path)):
        if get(before, leaf[:depth]) is MISSING or get(after, leaf[:depth]) is MISSING:
            return leaf[:depth]
    return leaf


def _content(obj: Object) -> str:
    """An object on one line, without the parts that every object has."""
    content = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata")}
    metadata = {key: get(obj, ("metadata", key)) for key in ("labels", "annotations")}
    if kept := {key: value for key, value in metadata.items() if value is not MISSING}:
        content["metadata"] = kept
    return json.dumps(content, ensure_ascii=False)


# For `crdhook diff`: the checks and mutators that an earlier app had, and that this one lacks or runs less.


class HookOutline(NamedTuple):
    """What is compared of a check or a mutator, as plain data."""

    role: str
    name: str
    version: str
    on: frozenset[str]
    warns: bool
    fixes: dict[str, Path | None]
    """For `immutable`, the field that it holds, by each version's name for it."""


def hook_outlines(kind: Kind) -> list[HookOutline]:
    found = [
        HookOutline(each.role, each.name, each.version.name, frozenset(), False, {}) for each in kind.admission.mutators
    ]
    for check in kind.admission.checks:
        own, path = check.version.name, check.fixed_path
        fixes: dict[str, Path | None] = {own: path} if path else {}
        if path and kind.converter:
            fixes = {version: kind.converter.translate(path, own, version) for version in kind.crd.versions}
        found.append(HookOutline(check.role, check.name, own, frozenset(check.on), check.warn, fixes))
    return found


def lost_hooks(old: list[HookOutline], new: Kind | None) -> Iterator[Finding]:
    """A function is known by its name, whichever version it is written against. `new` is None if the kind is gone."""
    current = hook_outlines(new) if new else []
    for hook in old:
        successors = [each for each in current if (each.role, each.name) == (hook.role, hook.name)]
        if hook.fixes:
            if not any(_holds_same_field(each, hook) for each in current):
                field = show(hook.fixes[hook.version] or ())
                yield _removal(hook, f"immutable {field}", "the field can now be changed", new)
        elif successors:
            yield from _weakening(hook, successors)
        elif hook.role == "mutator":
            yield _removal(hook, hook.name, "objects no longer get its edits", new)
        else:
            effect = "its warnings are gone" if hook.warns else "writes that it refused are now allowed"
            yield _removal(hook, hook.name, effect, new)


def _removal(hook: HookOutline, subject: str, effect: str, new: Kind | None) -> Finding:
    fix = "keep it; if it was renamed or is not needed, accept this finding"
    if new and hook.version not in new.crd.versions:
        fix = f"it went with {hook.version}; write it against {new.crd.storage}"
    message = f"was written against {hook.version}, and is gone: {effect}"
    return Finding("warning" if hook.warns else "error", f"{hook.role}-removed", subject, message, fix)


def _weakening(check: HookOutline, successors: list[HookOutline]) -> Iterator[Finding]:
    events = {event for each in successors if check.warns or not each.warns for event in each.on}
    if lost := sorted(check.on - events):
        message = f"no longer {'runs' if check.warns else 'refuses anything'} on {' or '.join(lost)}"
        yield Finding("warning", "check-weakened", check.name, message, "see its on= and warn=")


def _holds_same_field(check: HookOutline, earlier: HookOutline) -> bool:
    """Under any version's name for it."""
    for version in check.fixes.keys() & earlier.fixes.keys():
        was, now = earlier.fixes[version], check.fixes[version]
        if was and now and under(was, now):
            return True
    return False
