"""Where a schema has rules, and what each says. Reading them needs no CEL engine."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from crdhook.cel.shapes import CompileError, NotEvaluated, Shape, escape
from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment
from crdhook.jsontree.values import Object
from crdhook.schema.structural import Schema

if TYPE_CHECKING:
    from crdhook.cel.program import CelProgram

RULES = "x-kubernetes-validations"
NOT_INSTALLED = "the CEL engine is not installed; run `pip install 'crdhook[cel]'`"


def has_rules(openapi: Any) -> bool:
    """Whether a schema, or anything below it, has a rule."""
    if type(openapi) is not dict:
        return False
    children = [*(openapi.get("properties") or {}).values(), openapi.get("items"), openapi.get("additionalProperties")]
    return bool(openapi.get(RULES)) or any(map(has_rules, children))


@cache
def is_installed() -> bool:
    """Whether the extra is there. Finding out does not load it."""
    try:
        return all(find_spec(name) for name in ("cel_expr_python", "google.protobuf"))
    except ImportError:
        return False


def load_compiler() -> type[CelProgram]:
    if not is_installed():
        raise NotEvaluated(NOT_INSTALLED)
    try:
        from crdhook.cel.program import CelProgram
    except ImportError as error:
        raise NotEvaluated(f"the CEL engine does not load: {error}") from None
    return CelProgram


@dataclass(frozen=True, eq=False)
class CelRule:
    """One entry of `x-kubernetes-validations`. It is compiled when first used."""

    entry: Object
    shape: Shape
    _compiled: dict[str, CelProgram | Exception] = field(default_factory=dict, repr=False)

    def text(self, key: str) -> str:
        return str(self.entry.get(key) or "")

    @property
    def label(self) -> str:
        """What the API server calls the rule in an error."""
        return (self.text("message") or self.text("rule")).strip()

    @property
    def optional_old_self(self) -> bool:
        return bool(self.entry.get("optionalOldSelf"))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.text("rule")))

    @property
    def mentions_old_self(self) -> bool:
        """Whether it may be a transition rule, as far as can be told without compiling it."""
        return "oldSelf" in self.words

    def names(self, path: Path) -> bool:
        """Whether its text has every field on this way down from its own place. Items and map keys need no name."""
        shape: Shape | None = self.shape
        for segment in map(str, path):
            if shape is None:
                break
            if shape.kind == "object" and not {segment, escape(segment)} & self.words:
                return False
            shape = shape.element or shape.fields.get(segment)
        return True

    @property
    def program(self) -> CelProgram:
        return self._compile("rule", "bool")

    @property
    def message_program(self) -> CelProgram:
        return self._compile("messageExpression", "string")

    def _compile(self, key: str, result: str) -> CelProgram:
        """A failure is kept like a success, since each object would meet it again."""
        if key not in self._compiled:
            try:
                self._compiled[key] = load_compiler()(self.text(key), self.shape, result, self.optional_old_self)
            except (CompileError, NotEvaluated) as error:
                self._compiled[key] = error
        compiled = self._compiled[key]
        if isinstance(compiled, Exception):
            raise type(compiled)(*compiled.args)
        return compiled


@dataclass(frozen=True)
class RuleTree:
    """A schema, cut down to the branches that lead to rules."""

    shape: Shape
    rules: list[CelRule]
    children: dict[Segment, RuleTree]

    @classmethod
    def read(cls, shape: Shape) -> RuleTree:
        children: dict[Segment, Shape] = dict(shape.fields.items())
        if shape.element:
            children[ITEMS if shape.kind == "list" else VALUES] = shape.element
        rules = [CelRule(entry, shape) for entry in shape.openapi.get(RULES) or () if type(entry) is dict]
        return cls(shape, rules, {key: cls.read(child) for key, child in children.items() if has_rules(child.openapi)})

    @cached_property
    def mentions_old_self(self) -> bool:
        return any(rule.mentions_old_self for rule in self.rules)

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, RuleTree]]:
        yield path, self
        for segment, child in self.children.items():
            yield from child.walk((*path, segment))


@cache
def rule_tree(schema: Schema) -> RuleTree | None:
    """The rules of a version's schema, or None if it has none."""
    return RuleTree.read(Shape.read(schema.openapi, root=True)) if has_rules(schema.openapi) else None
