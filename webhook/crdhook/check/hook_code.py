"""What the source of a check or mutator says, which leads the search to the fields and values that it cares about."""

import ast
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from textwrap import dedent
from typing import Any

from crdhook.conversion.step import flow
from crdhook.jsontree.paths import Path
from crdhook.schema.structural import Schema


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
