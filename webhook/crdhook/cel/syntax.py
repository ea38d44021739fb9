"""CEL's syntax tree and types. The engine hands them over as `cel.expr` protobufs, but ships no classes for them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory

Expr = Any
"""A `cel.expr.Expr` message."""

Field = descriptor_pb2.FieldDescriptorProto

# Each field is `name:number:type`; `*` repeats it. Fields that are not listed pass through untouched.
_MESSAGES = {
    "CheckedExpr": "references:2:*ReferenceEntry types:3:*TypeEntry expr:4:Expr source_info:5:SourceInfo",
    "ParsedExpr": "expr:2:Expr",
    "ReferenceEntry": "id:1:int64 reference:2:Reference",
    "Reference": "overload_ids:3:*string",
    "SourceInfo": "positions:4:*Position",
    "Position": "id:1:int64 offset:2:int32",
    "Expr": "id:2:int64 const:3:Constant ident:4:Ident select:5:Select call:6:Call list:7:List map:8:Map loop:9:Loop",
    "Constant": "bool:2:bool int:3:int64 string:6:string",
    "Ident": "name:1:string",
    "Select": "operand:1:Expr field:2:string test_only:3:bool",
    "Call": "target:1:Expr function:2:string args:3:*Expr",
    "List": "elements:1:*Expr optional_indices:2:*int32",
    "Map": "message_name:1:string entries:2:*MapEntry",
    "MapEntry": "key:3:Expr value:4:Expr optional:5:bool",
    "Loop": "variable:1:string range:2:Expr accumulator:3:string start:4:Expr condition:5:Expr step:6:Expr "
    "result:7:Expr second_variable:8:string",
    "TypeEntry": "id:1:int64 type:2:Type",
    "Type": "null:2:int32 primitive:3:int32 well_known:5:int32 list:6:Parameters map:7:Parameters message:9:string "
    "type:11:Type abstract:14:Abstract",
    "Parameters": "first:1:Type second:2:Type",
    "Abstract": "name:1:string parameters:2:*Type",
}
_PRIMITIVES = {1: "bool", 2: "int", 3: "uint", 4: "double", 5: "string", 6: "bytes"}
_WELL_KNOWN = {2: "timestamp", 3: "duration"}


def add_field(message: Any, name: str, number: int, kind: str, *, repeated: bool = False) -> None:
    """Add a field to a message's descriptor. `kind` is a protobuf scalar, or a message's full name."""
    added = message.field.add(name=name, number=number, json_name=f"field{number}")  # or a_b and aB would clash
    added.label = Field.LABEL_REPEATED if repeated else Field.LABEL_OPTIONAL
    if "." in kind:
        added.type, added.type_name = Field.TYPE_MESSAGE, f".{kind}"
    else:
        added.type = Field.Type.Value(f"TYPE_{kind.upper()}")


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="cel.proto", package="cel.expr")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, number, star, kind in re.findall(r"(\w+):(\d+):(\*?)(\w+)", fields):
            full_name = f"cel.expr.{kind}" if kind in _MESSAGES else kind
            add_field(message, field, int(number), full_name, repeated=bool(star))
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))


_CLASSES = _classes()
new_expr = _CLASSES["cel.expr.Expr"]


class CelType(NamedTuple):
    name: str
    parameters: tuple[CelType, ...] = ()

    @classmethod
    def parse(cls, text: str) -> CelType:
        """Read `map<string, list<int>>`. Only the last parameter may have parameters of its own."""
        name, _, rest = text.strip().partition("<")
        if not rest:
            return cls(name)
        return cls(name, tuple(map(cls.parse, rest.removesuffix(">").split(",", name == "map"))))

    def __str__(self) -> str:
        return f"{self.name}<{', '.join(map(str, self.parameters))}>" if self.parameters else self.name

    @property
    def is_optional(self) -> bool:
        return self.name == "optional_type"

    @property
    def present(self) -> CelType:
        """What an optional holds. Any other type is itself."""
        return self.parameters[0] if self.is_optional else self

    @property
    def holds_optional(self) -> bool:
        return self.is_optional or any(parameter.holds_optional for parameter in self.parameters)


DYN = CelType("dyn")


def _read_type(proto: Any) -> CelType:
    if proto.HasField("list"):
        return CelType("list", (_read_type(proto.list.first),))
    if proto.HasField("map"):
        return CelType("map", (_read_type(proto.map.first), _read_type(proto.map.second)))
    if proto.HasField("abstract"):
        return CelType(proto.abstract.name, tuple(map(_read_type, proto.abstract.parameters)))
    if proto.HasField("null"):
        return CelType("null_type")
    if proto.HasField("type"):
        return CelType("type")
    return CelType(proto.message or _PRIMITIVES.get(proto.primitive) or _WELL_KNOWN.get(proto.well_known, "dyn"))


class TypedTree:
    """A checked expression."""

    def __init__(self, serialized: bytes) -> None:
        checked = _CLASSES["cel.expr.CheckedExpr"].FromString(any_pb2.Any.FromString(serialized).value)
        self.root: Expr = checked.expr
        self.offsets = {position.id: position.offset for position in checked.source_info.positions}
        self.overloads = {entry.id: list(entry.reference.overload_ids) for entry in checked.references}
        self._types = {entry.id: _read_type(entry.type) for entry in checked.types}

    def type_of(self, expr: Expr) -> CelType:
        return self._types.get(expr.id, DYN)

    def item_types(self, literal: Expr) -> list[CelType]:
        """The types of a list's items or a map's values. An optional one, `[?x]`, counts as what it holds."""
        items = [(item, index in literal.list.optional_indices) for index, item in enumerate(literal.list.elements)]
        items += [(entry.value, entry.optional) for entry in literal.map.entries]
        return [self.type_of(item).present if optional else self.type_of(item) for item, optional in items]


def serialize(expr: Expr) -> bytes:
    """For the engine to run without checking it again."""
    packed = any_pb2.Any()
    packed.Pack(_CLASSES["cel.expr.ParsedExpr"](expr=expr))
    return bytes(packed.SerializeToString())


def children(expr: Expr) -> list[Expr]:
    """The expressions directly inside one. A method's receiver comes before its arguments."""
    if expr.HasField("select"):
        return [expr.select.operand]
    if expr.HasField("call"):
        return [expr.call.target, *expr.call.args] if expr.call.HasField("target") else list(expr.call.args)
    if expr.HasField("loop"):
        return [expr.loop.range, expr.loop.start, expr.loop.condition, expr.loop.step, expr.loop.result]
    found = list(expr.list.elements)
    for entry in expr.map.entries:
        found += (entry.key, entry.value)
    return found


def descendants(expr: Expr) -> Iterator[Expr]:
    yield expr
    for child in children(expr):
        yield from descendants(child)


def selection(expr: Expr) -> tuple[Expr, str] | None:
    """The operand and the field of `a.b`, `a.?b` or `has(a.b)`."""
    if expr.HasField("select"):
        return expr.select.operand, expr.select.field
    if expr.call.function == "_?._":
        return expr.call.args[0], expr.call.args[1].const.string
    return None


def string_literal(expr: Expr) -> str | None:
    return str(expr.const.string) if expr.const.HasField("string") else None


def call(function: str, *args: Expr) -> Expr:
    return new_expr(call={"function": function, "args": args})


def list_of(*elements: Expr, optional: bool = False) -> Expr:
    """`[a, b]`, or `[?a, ?b]`."""
    return new_expr(list={"elements": elements, "optional_indices": range(len(elements)) if optional else ()})


def constant(value: bool | int | str) -> Expr:
    return new_expr(const={{bool: "bool", int: "int", str: "string"}[type(value)]: value})


def identifier(name: str) -> Expr:
    return new_expr(ident={"name": name})


def bind(name: str, value: Expr, body: Expr) -> Expr:
    """`body` with a variable. CEL spells that as a loop over nothing."""
    loop = {"variable": "#unused", "range": list_of(), "accumulator": name, "start": value, "result": body}
    return new_expr(loop=loop | {"condition": constant(False), "step": identifier(name)})


# The one likely way to exceed the API server's limit on a rule's cost, and yet not the engine's limit on loops.
#
# Cost is not counted here. But `self.all(x, x in other)` on 2,000 items loops only 2,000 times, and costs 4,000,000.

LONGEST_SAFE_LIST = 700
"""The limit is 1,000,000, and `sets.equivalent` costs twice the product of its lists' lengths."""

_SCANS = {"@in", "_==_", "indexOf", "lastIndexOf", "isSorted", "sum", "min", "max", "join"}
_PAIRWISE = {"sets.contains", "sets.equivalent", "sets.intersects", "distinct", "sort", "@sortByAssociatedKeys"}


def is_quadratic(tree: TypedTree) -> bool:
    """Whether the expression goes through a list of the object's for each item of another."""
    for expr in descendants(tree.root):
        if expr.call.function in _PAIRWISE and not any(operand.HasField("list") for operand in children(expr)):
            return True
        for inner in descendants(expr.loop.step) if expr.HasField("loop") else ():
            operands = children(inner) if inner.call.function in _SCANS else []
            if any(tree.type_of(operand).name == "list" and not operand.HasField("list") for operand in operands):
                return True
    return False


def longest_list(value: Any) -> int:
    if type(value) is list:
        return max(len(value), *map(longest_list, value), 0)
    return max(map(longest_list, value.values()), default=0) if type(value) is dict else 0
