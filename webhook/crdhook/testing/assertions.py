"""Assertions whose failures can be read: YAML diffs, and the problems that were reported."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from difflib import unified_diff
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crdhook.app.resource import Resource, kind_of
from crdhook.check.cases import damaged
from crdhook.check.findings import Inspection
from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.errors import CrdhookError, DefinitionError
from crdhook.files.documents import read_documents
from crdhook.files.scalars import dump
from crdhook.files.sources import FileError, read_source
from crdhook.jsontree.values import MISSING, Object, clone, decode, describe, encode_sorted, member, same

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    from crdhook.problems import Problem
    from crdhook.testing.client import Reply


__tracebackhide__ = True  # pytest shows the caller's line, not ours

_UPDATE = "CRDHOOK_UPDATE_GOLDEN"


def load(path: str | os.PathLike[str]) -> Object:
    """The one object in a YAML or JSON file, read as kubectl reads it."""
    name = os.fspath(path)
    found = []
    for document in read_documents(read_source(name)):
        found += [value for _, value in document.objects()]
    if len(found) != 1 or type(found[0]) is not dict:
        raise FileError(name, None, "must hold exactly one object")
    return found[0]


def assert_laws(
    resource: Resource, *, count: int = 500, seed: int = 0, samples: Iterable[Mapping[str, Any]] = ()
) -> None:
    """Search `count` generated objects, and the samples and variants of them, for what `crdhook check` fails on."""
    kind = kind_of(resource)
    if not kind.converter:
        raise DefinitionError(f"{kind.why_no_converter}, so it has no laws; test its checks with Client")
    kind.require_complete()
    if count < 1:
        raise CrdhookError(f"count must be at least 1, not {count}")
    found = Inspection(kind, count, seed, [clone(dict(sample)) for sample in samples], kind.accepted).faults()
    errors = [each for each in found if each.level == "error" and not each.is_accepted(kind.accepted)]
    faults = [f"{each.message}\nfix: {each.fix}" if each.fix else each.message for each in errors]
    if faults:
        title = f"{kind.crd.kind} does not convert safely (count={count}, seed={seed})"
        raise AssertionError("\n\n".join([title, *faults]))


def assert_converts(resource: Resource, obj: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    """`obj` converts to `expected`, and that converts back. The stash is compared only if `expected` has one."""
    converter = kind_of(resource).require_converter()
    wanted = dict(expected)
    converted = resource.convert(obj, converter.version_of(wanted).name)
    compared = converted
    if member(wanted, "metadata", "annotations", converter.stash.key) is None:
        compared = converter.stash.put(converted, "")
    title = f"{describe(dict(obj))}, converted to {wanted['apiVersion']},"
    _compare(wanted, compared, f"{title} is not as expected")
    given = clone(dict(obj))
    returned = resource.convert(converted, obj["apiVersion"])
    if converter.legacy:  # the same data may be in either annotation
        given, returned = converter.refreshed(given, []), converter.refreshed(returned, [])
    # Taking the stash out takes an empty `annotations` with it, and the API server does not tell the two apart.
    if member(given, "metadata", "annotations") == {} and "annotations" not in returned["metadata"]:
        del given["metadata"]["annotations"]
    _compare(given, returned, f"{title} does not come back")


def assert_golden(obj: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """`obj` equals the object in a file. With CRDHOOK_UPDATE_GOLDEN=1, the file is written instead."""
    file, actual = Path(path), clone(dict(obj))
    if os.environ.get(_UPDATE) == "1":
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(_yaml(actual), encoding="utf-8")
    elif not file.exists():
        raise AssertionError(f"{file} does not exist; run with {_UPDATE}=1 to write it, and review it")
    _compare(load(file), actual, f"{describe(actual)} differs from {file}; if that is meant, run with {_UPDATE}=1")


def assert_allowed(reply: Reply) -> None:
    """The write was allowed, with or without warnings."""
    if not reply.allowed:
        raise AssertionError(f"{describe(reply.object)} was denied:{_listed(reply.problems)}")


def assert_denied(reply: Reply, path: str, message: str = "") -> None:
    """The write was denied with a problem at `path` whose message contains `message`."""
    if any(problem.path == path and message in problem.message for problem in reply.problems):
        return
    wanted = f"expected a denial at {path or 'the object'}"
    if message:
        wanted += f" that says {message!r}"
    outcome = "was allowed" if reply.allowed else "was denied for other reasons:"
    raise AssertionError(f"{wanted}, but {describe(reply.object)} {outcome}{_listed(reply.problems + reply.warnings)}")


def _listed(problems: list[Problem]) -> str:
    """Each problem on a new, indented line."""
    text = ""
    for problem in problems:
        text += "\n  "
        if problem.warning:
            text += "warning: "
        if problem.path:
            text += f"{problem.path}: "
        text += problem.message
    return text


def _yaml(obj: Object) -> str:
    """With sorted keys, so that a diff shows only what differs."""
    return dump(decode(encode_sorted(obj)))


def _compare(expected: Object, actual: Object, title: str) -> None:
    if not same(clone(expected), actual):
        lines = unified_diff(
            _yaml(expected).splitlines(), _yaml(actual).splitlines(), "expected", "actual", lineterm=""
        )
        raise AssertionError("\n".join([title, *lines]))


# Hypothesis strategies. Hypothesis is imported on first use, so the rest of the package works without it.


def objects(resource: Resource, version: str, *, partial: bool = False, nulls: bool = False) -> SearchStrategy[Object]:
    """Objects that the version's schema accepts, and its CEL rules too where a short search can meet them.

    Checks are not consulted. With `partial` some subtrees are removed, required or not, and with `nulls` some are null.
    """
    try:
        from hypothesis import event, reject, strategies
    except ImportError:
        raise CrdhookError("objects() needs Hypothesis; install crdhook[test]") from None
    crd = kind_of(resource).crd
    crd.version(version)  # refuses an unknown version now, and not at the first draw
    replacements: list[Any] = []
    if partial:
        replacements.append(MISSING)
    if nulls:
        replacements.append(None)

    @strategies.composite
    def generated(draw: strategies.DrawFn) -> Object:
        def choose(count: int) -> int:
            """Hypothesis makes every choice, so it can shrink the object."""
            if count <= 1:
                return 0
            return draw(strategies.integers(0, count - 1))

        generator = Generator(choose)
        try:
            obj = generator.object(crd, version)
        except Unsatisfiable as error:
            event(str(error))
            reject()
        if replacements:
            return damaged(generator, obj, replacements)
        return obj

    return generated()
