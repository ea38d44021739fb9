"""`split`: one string in the older version, and a field for each of its parts in the newer."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from crdhook.conversion.step import flow
from crdhook.conversion.step.ops import CompileContext, Op, RuleKind
from crdhook.conversion.step.run import PlacedEdit, Run
from crdhook.errors import Unconvertible
from crdhook.jsontree.edit import put, without
from crdhook.jsontree.paths import Path, bind, get, overlap, rebase, show, under
from crdhook.jsontree.values import MISSING, same
from crdhook.schema.structural import Schema

_INTEGER = re.compile(r"-?[0-9]{1,19}")
_NUMBER = re.compile(r"-?[0-9]{1,64}(\.[0-9]{1,64})?([eE][-+]?[0-9]{1,3})?")
_BOOLEANS = {"true": True, "false": False}
_SCALARS = ("string", "integer", "number", "boolean", "int-or-string")


@dataclass(frozen=True)
class _Notation:
    """Such as `host:port`. An empty part stands for an absent field, and those at the end are left out."""

    names: Sequence[str]
    types: Sequence[Schema]
    by: str

    def read(self, text: Any) -> list[Any]:
        """A value or MISSING for each field."""
        if type(text) is not str:
            raise Unconvertible("must be a string")
        parts = text.split(self.by)
        surplus = len(parts) - len(self.names)
        if surplus > 0:
            # Only a string can hold the separator, as the host of `[::1]:80` does. Between two, it would be a guess.
            strings = [index for index, field in enumerate(self.types) if field.type == "string"]
            if len(strings) != 1:
                raise Unconvertible(f"must be {self}, with no other {self.by!r}")
            inner = slice(strings[0], strings[0] + surplus + 1)
            parts[inner] = [self.by.join(parts[inner])]
        parts += [""] * -surplus
        return [self._value(*each) for each in zip(parts, self.names, self.types, strict=True)]

    def _value(self, part: str, name: str, field: Schema) -> Any:
        if not part:
            return MISSING
        if field.type in ("integer", "number", "int-or-string") and _INTEGER.fullmatch(part) and abs(int(part)) < 2**63:
            return int(part)
        if field.type == "number" and _NUMBER.fullmatch(part) and math.isfinite(float(part)):
            return float(part)
        if field.type == "boolean" and part in _BOOLEANS:
            return _BOOLEANS[part]
        if field.admits(part):
            return part
        raise Unconvertible(f"must be {self}, where {name} is of type {field.type}")

    def write(self, values: Sequence[Any]) -> str:
        parts = list(map(_text, values))
        while parts and not parts[-1]:
            parts.pop()
        text = self.by.join(parts)
        if not same(list(map(_text, self.read(text)[: len(parts)])), parts):
            raise Unconvertible(f"cannot be written as {self}, since a part holds {self.by!r}")
        return text

    def __str__(self) -> str:
        return self.by.join(self.names)


def _text(value: Any) -> str:
    if value is MISSING:
        return ""
    if type(value) is float and value.is_integer() and abs(value) < 2**63:
        return str(int(value))  # the API server does not tell 2.0 from 2
    return value if type(value) is str else json.dumps(value)


@dataclass
class _Splitting(Op):
    parent: Path
    """What the string and its parts have in common. The other paths go on from there."""
    whole: Path
    parts: tuple[Path, ...]
    by: str

    @property
    def kind(self) -> RuleKind:
        return "split"

    @property
    def whole_path(self) -> Path:
        return self.parent + self.whole

    @property
    def part_paths(self) -> tuple[Path, ...]:
        return tuple(self.parent + part for part in self.parts)

    def paths(self) -> tuple[Path, ...]:
        return self.whole_path, *self.part_paths

    def carries(self, hidden: Path) -> Path | None:
        return None if any(overlap(hidden, path) for path in self.paths()) else hidden

    def _notation(self, fields: Sequence[Schema | None]) -> _Notation:
        types = [Schema(field.type if field and field.type in _SCALARS else "string") for field in fields]
        return _Notation([show(part[-1:]) for part in self.parts], types, self.by)

    def _flow(self, schema: Schema, context: CompileContext, made: dict[Path, Schema], types: Sequence[str]) -> Schema:
        """The schema with `made` in place of the op's fields, which must be of these types."""
        for path in self.fields():
            node = flow.at(schema, path)
            if node is None:
                context.unknown.append((self.rule, path, schema))
                continue
            if node.type not in (*types, "any"):
                context.faults.append(f"{self.rule}: {show(path)} is of type {node.type} in {context.source}")
            schema = flow.replaced(schema, path, None) or schema
        for path, node in made.items():
            rest = flow.at(schema, path)
            if rest and flow.declares(schema, path):
                context.lost += flow.leftovers(rest, context.origin(path))
            schema = flow.replaced(schema, path, node) or schema
        return schema

    def _whole_of(self, path: Path) -> Path:
        part = next((part for part in self.part_paths if under(path, part)), None)
        return rebase(path[: len(part)], part, self.whole_path) if part else path

    def _parts_of(self, path: Path) -> list[Path]:
        if not under(path, self.whole_path):
            return [path]
        return [rebase(path[: len(self.whole_path)], self.whole_path, part) for part in self.part_paths]


@dataclass
class Split(_Splitting):
    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        types = self._notation([context.arrival(path) for path in self.part_paths]).types
        return self._flow(schema, context, dict(zip(self.part_paths, types, strict=True)), ["string"])

    def compile(self, context: CompileContext) -> PlacedEdit:
        notation = self._notation([context.arrival(path) for path in self.part_paths])

        def split(node: Any, run: Run) -> Any:
            text = get(node, self.whole)
            if text is MISSING:
                return node
            rest = without(node, self.whole)
            try:
                values = [] if text is None else notation.read(text)
            except Unconvertible as error:
                run.events.append(context.failure(self.rule, bind(self.whole_path, run.bound), text, error))
                values = []
            for part, value in zip(self.parts, values, strict=False):
                if value is not MISSING:
                    rest = put(rest, part, value)
            return {} if rest is MISSING and self.whole else rest

        return PlacedEdit(self.parent, split)

    def translate(self, path: Path) -> list[Path]:
        return self._parts_of(path)

    def untranslate(self, path: Path) -> Path:
        return self._whole_of(path)


@dataclass
class Join(_Splitting):
    def fields(self) -> tuple[Path, ...]:
        return self.part_paths

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        return self._flow(schema, context, {self.whole_path: Schema("string")}, _SCALARS)

    def compile(self, context: CompileContext) -> PlacedEdit:
        notation = self._notation([flow.at(context.schema, path) for path in self.part_paths])

        def join(node: Any, run: Run) -> Any:
            found = [get(node, part) for part in self.parts]
            if all(value is MISSING for value in found):
                # An object that the string replaces has no place in the target.
                return node if self.whole else MISSING
            rest = node
            for part, value in zip(self.parts, found, strict=True):
                if value is not MISSING:
                    rest = without(rest, part)
            typed = zip(found, notation.types, strict=True)
            values = [value if value is not None and field.admits(value) else MISSING for value, field in typed]
            try:
                text = notation.write(values)
            except Unconvertible as error:
                for path, value in zip(self.part_paths, values, strict=True):
                    if value is not MISSING:
                        run.events.append(context.failure(self.rule, bind(path, run.bound), value, error))
                text = ""
            if text:
                return put(rest, self.whole, text)
            if not self.whole:
                return MISSING
            return {} if rest is MISSING else rest

        return PlacedEdit(self.parent, join)

    def translate(self, path: Path) -> list[Path]:
        return [self._whole_of(path)]

    def untranslate(self, path: Path) -> Path:
        return self._parts_of(path)[0]
