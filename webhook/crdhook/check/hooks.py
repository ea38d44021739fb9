"""Searching for valid objects on which a user's check or mutator goes wrong."""

import ast
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from random import Random
from textwrap import dedent, indent
from typing import Any, NamedTuple

from crdhook.admission.hooks import Check, Hook
from crdhook.admission.request import AdmissionRequest
from crdhook.app import Kind
from crdhook.check.cases import ClientEdit, edit, set_or_remove
from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.check.hook_runs import HookRunner
from crdhook.check.round_trip import RoundTrip, text
from crdhook.check.search import object_simplifications
from crdhook.conversion.converter import Converter
from crdhook.conversion.step import flow
from crdhook.conversion.step.direction import say_the_same
from crdhook.files.scalars import dump
from crdhook.jsontree.edit import differing_paths, without_paths
from crdhook.jsontree.paths import Path, find, get, overlap, show
from crdhook.jsontree.values import MISSING, Object
from crdhook.problems import Finding
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import ANY, ENVELOPE, Schema

# What the source of a check or mutator says, which leads the search to the fields and values that it cares about.


@dataclass
class HookCode:
    """Of a function, and the functions of its module that it names. Empty where there is no source to read."""

    words: set[str] = field(default_factory=set)
    """Its attributes and strings, as `_word` spells them."""
    constants: list[Any] = field(default_factory=list)
    problem_paths: list[str] = field(default_factory=list)
    """The paths that are written out in its own calls of `Problem`."""

    @classmethod
    def read(cls, function: Callable[..., Any]) -> "HookCode":
        code = cls()
        own = _nodes(function)
        code.problem_paths = [path for node in own if (path := _problem_path(node))]
        names = getattr(function, "__globals__", {})
        named = [names.get(node.id) for node in own if isinstance(node, ast.Name)]
        helpers = [each for each in named if inspect.isfunction(each) and each.__module__ == function.__module__]
        nodes = [*own, *(node for helper in dict.fromkeys(helpers) for node in _nodes(helper))]
        values = [*named, *(node.value for node in nodes if isinstance(node, ast.Constant))]
        code.constants = list(dict.fromkeys(value for value in values if type(value) in (str, int, float)))
        code.words = {_word(node.attr) for node in nodes if isinstance(node, ast.Attribute)}
        code.words |= {_word(part) for value in code.constants for part in str(value).split(".")}
        return code

    def fields(self, schema: Schema, path: Path = ()) -> Iterator[Path]:
        """The fields that it names, as it does all of their parents."""
        for step, child in flow.children(schema):
            if not isinstance(step[0], str) or _word(step[0]) in self.words:
                yield path + step
                yield from self.fields(child, path + step)


def _nodes(function: Callable[..., Any]) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(dedent(inspect.getsource(function)))))
    except (
        OSError,
        TypeError,
        SyntaxError,
    ):  # typed at a prompt, not a function, or a lambda inside a longer statement
        return []


def _problem_path(node: ast.AST) -> str:
    match node:
        case ast.Call(func=ast.Name("Problem") | ast.Attribute(attr="Problem"), args=[ast.Constant(str(path)), *_]):
            return path
    return ""


def _word(name: str) -> str:
    """`disk_size` and `diskSize` are one word."""
    return "".join(filter(str.isalnum, name)).lower()


# Finding the fields in which one version shows a coarser value than a client of another wrote.

_OBJECTS = 60
_FRACTIONS = ["1500Mi", "1500m", "1.5s", "90s", "1.5", 1.5, 1500, 90]


class Rounding(NamedTuple):
    path: Path
    """In the version that rounds."""
    exact_version: str
    example: str


def roundings(converter: Converter, version: str, seed: int) -> list[Rounding]:
    """Those of `version`. Showing only the first item of a list is one too."""
    crd = converter.crd
    generator = Generator(Random(seed).randrange)
    generator.constants = _FRACTIONS
    found: dict[Path, Rounding] = {}
    for source in [name for name in crd.served if name != version]:
        trip = RoundTrip(converter, source, version)
        changed = [field.path for field in trip.named if field.kind in ("transform", "reshape", "function")]
        for _ in range(_OBJECTS if changed else 0):
            generator.focus(trip.source.schema, [generator.pick(changed) for _ in range(6)])
            with suppress(Unsatisfiable):
                obj = trip.source.schema.defaulted(generator.object(crd, source))
                seen = trip.plain_there(obj)
                returned = trip.plain_back(seen)
                for path in differing_paths(obj, returned):
                    there = converter.translate(path, source, version)
                    if not there or get(seen, there) is MISSING:
                        continue
                    if _is_rounded(get(obj, path), get(returned, path), get(seen, there)):
                        pattern = trip.target.schema.pattern(there)
                        example = f"{text(get(obj, path))} in {source} is {text(get(seen, there))} there"
                        found.setdefault(pattern, Rounding(pattern, source, example))
    return list(found.values())


def _is_rounded(written: Any, returned: Any, seen: Any) -> bool:
    if type(written) is type(returned) is list:
        return len(written) > len(returned) == 1 and type(seen) is not list
    are_scalars = {type(written), type(returned)} <= {str, int, float}
    return are_scalars and say_the_same(written, returned) is False


# The search.

_PATIENCE = 5
"""Seconds of one function's own time, after which it is left alone."""
_SERVER_SET = {"uid": "123e4567-e89b-42d3-a456-426614174000", "creationTimestamp": "2024-01-02T03:04:05Z"}


def hook_findings(
    kind: Kind, count: int, seed: int, samples: Sequence[Object], accepted: Collection[str]
) -> Iterator[Finding]:
    """Try each check and mutator on the samples and on `count` writes. One that is known to raise is not called."""

    def is_tried(hook: Hook) -> bool:
        return f"hook-raised:{hook.name}" not in accepted

    mutators = list(filter(is_tried, kind.admission.mutators))
    rounded: dict[str, list[Rounding]] = {}
    for position, hook in enumerate([*mutators, *filter(is_tried, kind.admission.checks)]):
        version = hook.version
        earlier = [each for each in mutators[:position] if each.version.name == version.name or kind.converter]
        search = _Search(HookRunner(kind, hook, earlier), Generator(Random(seed).randrange))
        found = list(search.findings(count, samples))
        yield from found
        if isinstance(hook, Check) and kind.converter and all(each.level != "error" for each in found):
            if version.name not in rounded:
                rounded[version.name] = roundings(kind.converter, version.name, seed)
            yield from search.rounded_comparisons(hook, rounded[version.name])


class _Search:
    """For one function."""

    def __init__(self, runner: HookRunner, generator: Generator) -> None:
        self._runner, self._generator = runner, generator
        self._hook, self._kind = runner.hook, runner.kind
        self._code = HookCode.read(self._hook.function)
        self._focus = list(self._code.fields(self._hook.version.schema))
        self._events = sorted(self._hook.on) if isinstance(self._hook, Check) else ["CREATE", "UPDATE"]
        generator.constants = self._code.constants

    def findings(self, count: int, samples: Sequence[Object]) -> Iterator[Finding]:
        """The first of each kind of fault."""
        found: dict[tuple[str, str], Finding] = {}
        for path in self._code.problem_paths:
            for fault in self._runner.path_faults(path):
                found.setdefault(_sort_of(fault), self._with_example(fault))
        for request, is_real in self._writes(count, samples):
            for fault in self._runner.faults(request):
                if _sort_of(fault) not in found and (is_real or fault.check != "hook-raised"):
                    is_shrunk = self._has_schema or not is_real
                    found[_sort_of(fault)] = self._with_example(
                        *self._shrunk(fault, request) if is_shrunk else (fault, request)
                    )
            if sum(self._runner.seconds) > _PATIENCE:
                break
        yield from found.values()

    @property
    def _has_schema(self) -> bool:
        """Whether the schema tells a valid object. Kubernetes' own kinds are validated and defaulted by Go code."""
        return self._kind.crd.is_custom

    def _writes(self, count: int, samples: Sequence[Object]) -> Iterator[tuple[AdmissionRequest, bool]]:
        """Each write, and whether a cluster could really send it."""
        version, generator = self._hook.version, self._generator
        for sample in samples:
            if sample["apiVersion"] == version.api_version or self._kind.converter:
                obj = self._kind.convert(sample, version.name)
                yield from ((_write(version, event, obj, obj), True) for event in self._events)
        absent = cycle([path for path in self._focus if path[0] not in ENVELOPE] or [("status",)])
        for number, event in enumerate(islice(cycle(self._events), count)):
            with suppress(Unsatisfiable):
                old = obj = self._object([path for path in self._focus if generator.below(3)])
                if number % 3 == 2:  # authors forget what is optional
                    old = obj = without_paths(obj, [path for path, _ in find(obj, next(absent))])
                for _ in range(generator.pick((1, 1, 2, 3)) if event in ("UPDATE", "STATUS") else 0):
                    obj = edit(generator, version.schema, obj, self._focus).apply(obj)
                yield _write(version, event, obj, old), self._has_schema
                for edited in self._edits_past_the_ratchet(old) if event == "UPDATE" else ():
                    yield _write(version, event, edited, old), self._has_schema

    def _edits_past_the_ratchet(self, obj: Object) -> Iterator[Object]:
        """The object with another value in each field that the check names and its `ratchet=` does not."""
        if not isinstance(self._hook, Check) or isinstance(self._hook.ratchet, bool):
            return
        for named in self._focus:
            if named[0] not in ENVELOPE and not any(overlap(named, each) for each in self._hook.ratchet):
                value = self._generator.value(self._hook.version.schema.at(named) or ANY, 3, "a")
                yield from (set_or_remove(path, value).apply(obj) for path, _ in islice(find(obj, named), 1))

    def _object(self, focus: list[Path]) -> Object:
        self._generator.focus(self._hook.version.schema, focus)
        return self._generator.object(self._kind.crd, self._hook.version.name)

    def _shrunk(self, fault: Finding, request: AdmissionRequest) -> tuple[Finding, AdmissionRequest]:
        for change in list(object_simplifications(request.object)) + list(object_simplifications(request.old or {})):
            if change.path == ("metadata", "namespace") or sum(self._runner.seconds) > _PATIENCE:
                continue
            simpler = replace(request, object=_simplified(request.object, change), old=_simplified(request.old, change))
            for same in [each for each in self._runner.faults(simpler) if _sort_of(each) == _sort_of(fault)][:1]:
                fault, request = same, simpler
        return fault, request

    def _with_example(self, fault: Finding, request: AdmissionRequest | None = None) -> Finding:
        heading, _, details = fault.message.partition("\n")
        lines = details.splitlines()
        if request:
            lines += [f"on {'STATUS' if request.subresource else request.operation} of:", _shown(request.object)]
        if request and request.old and request.old != request.object:
            lines += ["which was:", _shown(request.old)]
        return replace(fault, message="\n".join([f"{self._hook.label} {heading}", *lines]))

    def rounded_comparisons(self, check: Check, rounded: list[Rounding]) -> Iterator[Finding]:
        for rounding in rounded:
            if self._depends_on(check, rounding.path):
                name = show(rounding.path)
                message = f"{check.label} compares {name}, which {check.version.name} rounds: {rounding.example}"
                fix = f"write the check against {rounding.exact_version}, or a change can pass it unseen"
                yield Finding("warning", "rounded", check.name, message, fix)
                return

    def _depends_on(self, check: Check, field: Path) -> bool:
        """Whether another value of the field alone ever changes what the check says."""
        schema = check.version.schema
        for event in islice(cycle(self._events), 40):
            with suppress(Unsatisfiable):
                old = self._object([*self._focus, field])
                said = set()
                for path, _ in islice(find(old, field), 1):
                    for value in (
                        get(old, path),
                        *(self._generator.value(schema.at(path) or ANY, 3, "a") for _ in "abc"),
                    ):
                        obj = set_or_remove(path, value).apply(old)
                        if request := self._runner.prepared(_write(check.version, event, obj, old)):
                            said.add(tuple(map(str, self._runner.results(check, request))))
                if len(said) > 1:
                    return True
        return False


def _sort_of(finding: Finding) -> tuple[str, str]:
    return finding.level, finding.check


def _write(version: VersionInfo, event: str, obj: Object, old: Object) -> AdmissionRequest:
    """`event` is as in a check's `on`. Where status is a subresource, a write changes either that or the rest."""
    obj, old = (each | {"metadata": _SERVER_SET | {"generation": 1} | each["metadata"]} for each in (obj, old))
    if version.has_status and event != "DELETE":
        rest, status = {"CREATE": (obj, {}), "UPDATE": (obj, old), "STATUS": (old, obj)}[event]
        obj = set_or_remove(("status",), status.get("status", MISSING)).apply(rest)
    if event == "CREATE":
        return AdmissionRequest(obj, user="example", dry_run=True)
    if event == "DELETE":
        return AdmissionRequest(obj, obj, event, user="example", dry_run=True)
    return AdmissionRequest(obj, old, "UPDATE", "status" if event == "STATUS" else "", user="example", dry_run=True)


def _simplified(obj: Any, change: ClientEdit) -> Any:
    return obj if get(obj, change.path) is MISSING else change.apply(obj)


def _shown(obj: Object) -> str:
    metadata = {key: value for key, value in obj["metadata"].items() if key not in (*_SERVER_SET, "generation")}
    return indent(dump(obj | {"metadata": metadata}), "  ").rstrip()
