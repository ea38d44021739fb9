"""The ops of the declared rules, other than moves and `split`."""

import math
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from crdhook.conversion.step import flow
from crdhook.conversion.step.ops import CompileContext, Hide, Move, Op, RuleKind
from crdhook.conversion.step.run import Edit, PlacedEdit, Run
from crdhook.errors import Unconvertible
from crdhook.jsontree.paths import ITEMS, Path, Wildcard, bind, rebase, show, under
from crdhook.jsontree.values import MISSING, clone
from crdhook.schema.structural import ANY, Schema
from crdhook.transforms import quantity

# The declared changes of a value: a table of values, maps as lists of keyed items, and numbers as quantities.

_MOST = 2**63 - 1


def _scalar(value: Any) -> object:
    """A dict key that keeps true apart from 1."""
    return (type(value) is bool, value) if isinstance(value, str | int | float) else None


@dataclass
class Values(Move):
    pairs: list[tuple[Any, Any]] = field(default_factory=list)
    """Older and newer values."""

    @property
    def kind(self) -> RuleKind:
        return "values"

    def _directed(self, context: CompileContext, staying: set[object]) -> Move:
        pairs = self.pairs if context.up else [(new, old) for old, new in reversed(self.pairs)]
        table = {_scalar(old): new for old, new in pairs if _scalar(old) not in staying}

        def reshape(node: Schema, *_: object) -> Schema:
            fits = all(map(node.admits, table.values()))
            return node if fits else replace(flow.opaque(self.rule), nullable=node.nullable)

        return Move(self.rule, self.old, self.new, lambda value: table.get(_scalar(value), value), reshape)

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        return self._directed(context, set()).flow(schema, context)

    def compile(self, context: CompileContext) -> PlacedEdit:
        older = None if context.up else context.destination(self.new)
        listed = {_scalar(value) for value in older.openapi.get("enum", ())} if older else set()
        # A value that means something else in the older version, as in a swap, cannot stay.
        remapped = {_scalar(old) for old, new in self.pairs if _scalar(old) != _scalar(new)}
        return self._directed(context, listed - remapped).compile(context)


@dataclass(frozen=True)
class Pairs:
    rule: str
    key: str
    value: str | None

    def ops(self, path: Path) -> tuple[Move, Move]:
        return (
            Move(self.rule, path, path, self._to_list, self._list_schema),
            Move(self.rule, path, path, self._to_map, self._map_schema),
        )

    # An entry or item that has no form on the other side is left out, and so goes to the stash.

    def _to_list(self, entries: Any) -> list[Any]:
        if type(entries) is not dict:
            raise Unconvertible("must be a map")
        if self.value is not None:
            return [{self.key: key, self.value: entries[key]} for key in sorted(entries)]
        return [entries[key] | {self.key: key} for key in sorted(entries) if type(entries[key]) is dict]

    def _to_map(self, items: Any) -> dict[str, Any]:
        if type(items) is not list:
            raise Unconvertible("must be a list")
        keyed = [item for item in items if type(item) is dict and type(item.get(self.key)) is str]
        if self.value is not None:
            return {item[self.key]: item[self.value] for item in keyed if self.value in item}
        return {item[self.key]: {name: value for name, value in item.items() if name != self.key} for item in keyed}

    def _list_schema(self, node: Schema, path: Path, context: CompileContext) -> Schema:
        values = node.values or (ANY if node.preserve else None)
        if values is None or (self.value is None and values.type not in ("object", "any")):
            wanted = "a map" if self.value else "a map of objects"
            context.faults.append(f"{self.rule} needs {wanted} in {context.source}; use transform() for other shapes")
            return flow.opaque(self.rule)
        item = values if self.value is None else Schema("object", {self.value: values})
        item = replace(item, properties={**item.properties, self.key: Schema("string")})
        return Schema("array", items=item, keys=(self.key,), nullable=node.nullable)

    def _map_schema(self, node: Schema, path: Path, context: CompileContext) -> Schema:
        item = node.items
        needed = [name for name in (self.key, self.value) if name is not None]
        if item is None or not all(map(item.child, needed)):
            context.faults.append(
                f"{self.rule} needs a list whose items have {' and '.join(needed)} in {context.source}; "
                "name those fields with key= and value="
            )
            return flow.opaque(self.rule)
        others = {name: child for name, child in item.properties.items() if name not in needed}
        if self.value is None:
            return Schema("object", values=replace(item, properties=others), nullable=node.nullable)
        for name, child in others.items():
            context.lost += flow.leftovers(child, context.origin((*path, ITEMS, name)))
        return Schema("object", values=item.child(self.value), nullable=node.nullable)


@dataclass
class ToQuantity(Move):
    """A number of `unit` becomes a quantity: 10 is `10Gi`."""

    unit: str = ""

    def __post_init__(self) -> None:
        self.change, self.reshape = self._to_quantity, self._quantity_schema

    def _to_quantity(self, number: Any) -> str:
        if type(number) not in (int, float):
            raise Unconvertible("must be a number")
        digits = f"{Decimal(repr(number)):f}".removesuffix(".0")
        _amount(digits + self.unit)
        return digits + self.unit

    def _quantity_schema(self, node: Schema, path: Path, context: CompileContext) -> Schema:
        if node.type not in ("integer", "number", "any"):
            context.faults.append(f"{self.rule} needs a number in {context.source}, which has {node.type} there")
        is_either = (context.arrival(self.new) or ANY).type == "int-or-string"
        return Schema("int-or-string" if is_either else "string", nullable=node.nullable)


@dataclass
class ToNumber(Move):
    """A quantity becomes a number of `unit`. An integer is rounded away from zero, as Kubernetes rounds quantities."""

    unit: str = ""

    def _typed(self, context: CompileContext) -> Move:
        is_whole = (context.arrival(self.new) or ANY).type == "integer"
        size = quantity(f"1{self.unit}")

        def to_number(text: Any) -> int | float:
            count = _amount(text) / size
            if abs(count) > _MOST:
                raise Unconvertible(f"must be a number of {self.unit} that fits in 64 bits")
            if is_whole or count.denominator == 1:
                return math.ceil(count) if count > 0 else math.floor(count)
            return float(count)

        def reshape(node: Schema, *_: object) -> Schema:
            if node.type not in ("string", "int-or-string", "any"):
                context.faults.append(f"{self.rule} needs a quantity in {context.source}, which has {node.type} there")
            return Schema("integer" if is_whole else "number", nullable=node.nullable)

        return Move(self.rule, self.old, self.new, to_number, reshape)

    @property
    def kind(self) -> RuleKind:
        return "reshape"

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        return self._typed(context).flow(schema, context)

    def compile(self, context: CompileContext) -> PlacedEdit:
        return self._typed(context).compile(context)


def _amount(text: Any) -> Fraction:
    """Kubernetes would read a larger quantity as the largest that it can hold."""
    amount = quantity(text)
    if abs(amount) > _MOST:
        raise Unconvertible("must be a quantity that fits in 64 bits")
    return amount


# `list_to_item` and `item_to_list`: a list in one version, and its first item in the other.


@dataclass
class _ItemMove(Move):
    @property
    def kind(self) -> RuleKind:
        return "reshape"

    def carries(self, hidden: Path) -> Path | None:
        return None if under(hidden, self.old) else super().carries(hidden)

    def tracks_loss(self, schema: Schema) -> bool:
        return self.old == self.new


@dataclass
class Wrap(_ItemMove):
    """A value becomes the only item of a list."""

    def outcome(self, node: Schema, context: CompileContext) -> Schema:
        return Schema("array", items=replace(node, nullable=False), nullable=node.nullable)

    def value_edit(self, context: CompileContext) -> Edit:
        return lambda value, _: [value]

    def translate(self, path: Path) -> list[Path]:
        if not under(path, self.old):
            return [path]
        whole, below = rebase(path[: len(self.old)], self.old, self.new), path[len(self.old) :]
        if not below:
            return [whole]
        is_pattern = any(isinstance(segment, Wildcard) for segment in path)
        return [(*whole, ITEMS if is_pattern else 0, *below)]

    def untranslate(self, path: Path) -> Path:
        if not under(path, self.new):
            return path
        return rebase(path[: len(self.new)], self.new, self.old) + path[len(self.new) + 1 :]


@dataclass
class Unwrap(_ItemMove):
    """A list becomes its first item. The other items are left out, and so go to the stash."""

    def outcome(self, node: Schema, context: CompileContext) -> Schema:
        if node.items is None:
            context.faults.append(f"{self.rule} needs a list in {context.source}, which has {node.type} there")
            return node
        return replace(node.items, nullable=node.nullable)

    def value_edit(self, context: CompileContext) -> Edit:
        def first(items: Any, run: Run) -> Any:
            if type(items) is not list:
                run.lossy = True
                error = Unconvertible("must be a list")
                run.events.append(context.failure(self.rule, bind(self.old, run.bound), items, error))
                return MISSING
            # Null would stand for the whole list on the way back.
            item = MISSING if not items or items[0] is None else items[0]
            run.lossy |= item is MISSING or len(items) > 1
            return item

        return first

    def translate(self, path: Path) -> list[Path]:
        if not under(path, self.old):
            return [path]
        whole, below = rebase(path[: len(self.old)], self.old, self.new), path[len(self.old) :]
        if below and below[0] not in (0, ITEMS):
            return []
        return [whole + below[1:]]

    def untranslate(self, path: Path) -> Path:
        if not under(path, self.new):
            return path
        whole, below = rebase(path[: len(self.new)], self.new, self.old), path[len(self.new) :]
        return (*whole, ITEMS, *below) if below else whole


# `absent_means`: a field that one version leaves out, and the other spells out.


@dataclass
class Fill(Op):
    """Sets a field where its parent lacks it. No parent is made, so an object with no spec stays without one."""

    path: Path
    value: Any

    @property
    def kind(self) -> RuleKind:
        return "fill"

    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        field = context.arrival(self.path)
        if context.destination(self.path) is None:
            context.faults.append(f"{self.rule}: {show(self.path)} does not exist in {context.target}")
        elif field and not field.well_typed(self.value):
            context.faults.append(f"{self.rule}: {show(self.path)} is of type {field.type} in {context.target}")
        return schema

    def compile(self, context: CompileContext) -> PlacedEdit:
        name = self.path[-1]

        def fill(parent: Any, _: Run) -> Any:
            if type(parent) is not dict or name in parent:
                return parent
            return parent | {name: clone(self.value)}

        return PlacedEdit(self.path[:-1], fill)


# `keyed_by` and `by_position`: what identifies the items of a list whose schema names no keys.


@dataclass
class KeyedBy(Op):
    """Changes no object. The stash reads it."""

    path: Path
    keys: tuple[str, ...]
    """With none, an item is known by its index."""

    def item_and_keys(self) -> list[Path]:
        item = (*self.path, ITEMS)
        return [item, *((*item, key) for key in self.keys)]

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        node = flow.at(schema, self.path)
        if node is None:
            context.unknown.append((self.rule, self.path, schema))
        elif node.type not in ("array", "any"):
            context.faults.append(f"{self.rule}: {show(self.path)} is not a list in {context.source}; name the list")
        elif node.keys and not self.keys:
            context.faults.append(f"{self.rule}: the list has keys in {context.source}, which identify its items")
        elif node.items:
            fields = ", ".join(node.items.properties) or "no fields"
            context.faults += [
                f"{self.rule}: the items have no field {key} in {context.source}; they have {fields}"
                for key in self.keys
                if node.items.child(key) is None
            ]
        return schema

    def tracks_loss(self, schema: Schema) -> bool:
        return True


# `todo`: a field whose conversion is still to be decided.


@dataclass
class Todo(Hide):
    """Hides the field in either direction. It need exist in one version only."""

    why: str

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        if flow.at(schema, self.path) is None:
            context.unknown_covers.append((self.rule, self.path, schema))
            return schema
        # The field stays in the schema, so that a guessed rule beside the todo still finds it.
        return flow.replaced(schema, self.path, flow.opaque(self.rule)) or schema
