"""Turn a checked tree into the one that runs.

Wherever Kubernetes has a function or an operator of its own, the tree gets `python__(number, [arguments])` instead,
and the engine calls back. To pick the right equality, each expression's place in the schema is followed from `self`.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from crdhook.cel import equality
from crdhook.cel.checker import CAST, TYPE_NAMES
from crdhook.cel.errors import NotEvaluated
from crdhook.cel.library import OVERLOADS, dispatch
from crdhook.cel.library.conversions import PARSERS, parse_if_text
from crdhook.cel.library.lists import map_from_entries
from crdhook.cel.shapes import Shape
from crdhook.cel.syntax import (
    CelType,
    Expr,
    TypedTree,
    bind,
    call,
    children,
    constant,
    identifier,
    list_of,
    new_expr,
    selection,
)
from crdhook.cel.values import LibraryValue, from_engine

CALLBACK = "python__"

CALLBACKS: list[Callable[..., Any]] = []
"""What the trees of all compiled rules call, by number."""

_INDEXING = ("_[_]", "_[?_]", "first", "last")
_PASSING = (CAST, "dyn", "value", "orValue", "or", "optional.of", "optional.ofNonZeroValue", "_+_", "_?_:_")
"""Functions whose result has the shape of an operand."""

Scope = dict[str, Shape]


class Rewriter:
    """With `guarded`, each value that is read is first tested for being one that does not fit its schema."""

    def __init__(self, tree: TypedTree, objects: dict[str, Shape], *, guarded: bool, wrap_old_self: bool) -> None:
        self._tree, self._objects = tree, objects
        self._guarded, self._wrap_old_self = guarded, wrap_old_self
        self.spellings: dict[str, str] = {}
        """What the expression calls each field."""

    def rewrite(self, shape: Shape) -> Expr:
        root = new_expr()
        root.CopyFrom(self._tree.root)
        self._visit(root, {"self": shape, "oldSelf": shape})
        if self._wrap_old_self:
            # The engine takes no optional from outside, so oldSelf comes as a list of one item or none.
            return bind("oldSelf", call("_[?_]", identifier("maybeOldSelf"), constant(0)), root)
        return root

    def _visit(self, expr: Expr, scope: Scope) -> Shape:
        """Rewrite in place, and return the shape of the value, or of what it holds if it is an optional."""
        declared = self._tree.type_of(expr)
        self._refuse_hidden_optional(expr, declared)
        reads = expr.HasField("select") or expr.call.function in ("_[_]", "value", "orValue")
        if expr.HasField("ident"):
            reads = not expr.ident.name.startswith("@")
            shape = self._identifier(expr, scope)
        elif expr.HasField("loop"):
            shape = self._loop(expr, scope)
        else:
            types = [self._tree.type_of(child) for child in children(expr)]
            shapes = [self._visit(child, scope) for child in children(expr)]
            shape = self._select(expr, types[0], shapes[0]) if selection(expr) else self._call(expr, types, shapes)
        if self._guarded and reads and shape and shape.openapi and not declared.holds_optional:
            _replace(expr, _callback(from_engine, expr))
        return shape or self._shape_of(declared)

    def _shape_of(self, declared: CelType) -> Shape:
        declared = declared.present
        if declared.name in ("list", "map"):
            return Shape(declared.name, element=self._shape_of(declared.parameters[-1]))
        return self._objects.get(declared.name) or Shape(
            "opaque" if declared.name in LibraryValue.classes else declared.name
        )

    def _identifier(self, expr: Expr, scope: Scope) -> Shape | None:
        name = expr.ident.name
        if name in TYPE_NAMES:
            _replace(expr, constant(name))
        return scope.get(name)

    def _select(self, expr: Expr, declared: CelType, operand: Shape) -> Shape | None:
        """Values keep their fields' own names, so the escaping is undone here."""
        name = expr.select.field or expr.call.args[1].const.string
        if operand.kind == "object" and name in operand.names:
            self.spellings.setdefault(operand.names[name], name)
            name = operand.names[name]
            if expr.HasField("select"):
                expr.select.field = name
            else:
                expr.call.args[1].const.string = name
        if not declared.is_optional and (
            operand.openapi.get("nullable") or (operand.openapi and operand.kind == "dyn")
        ):
            # To the API server a null or a number has no fields. To the engine, asking is an error.
            value = children(expr)[0]
            is_map = call("_==_", call("type", value), call("type", new_expr(map={})))
            _replace(value, call("_?_:_", is_map, value, new_expr(map={})))
        return None if expr.select.test_only else operand.element or operand.fields.get(name)

    def _loop(self, expr: Expr, scope: Scope) -> Shape | None:
        loop = expr.loop
        source = self._visit(loop.range, scope)
        scope = scope | {loop.accumulator: self._visit(loop.start, scope)}
        inner = scope | dict.fromkeys((loop.variable, loop.second_variable), Shape("dyn"))
        if source.element and (loop.second_variable or source.kind == "list"):
            inner[loop.second_variable or loop.variable] = source.element
        self._visit(loop.condition, inner)
        step = self._visit(loop.step, inner)
        result = self._visit(loop.result, scope | {loop.accumulator: step})
        if loop.start.HasField("map") and loop.second_variable:
            # transformMap: the engine cannot insert into a map, so a list of small maps is joined at the end.
            self._require_no_optional([self._tree.type_of(expr)])
            _replace(loop.start, list_of())
            _replace(loop.result, _callback(map_from_entries, loop.result))
        return result

    def _call(self, expr: Expr, types: list[CelType], shapes: list[Shape]) -> Shape | None:
        function, arguments = expr.call.function, children(expr)
        if expr.HasField("list") and shapes:
            return Shape("list", element=shapes[0])
        if replacement := self._operator(function, arguments, types, shapes) or self._function(expr, types, shapes):
            _replace(expr, replacement)
        if function in _INDEXING:
            return shapes[0].element
        if function == "_+_" and types[0].name not in ("list", "dyn"):
            return None  # a time plus a duration is no part of the object
        if function == "_+_" and shapes[0].kind == "list" and not shapes[0].openapi:
            # The left operand decides what kind of list it is.
            return Shape("list", element=_best_known(shape.element for shape in shapes))
        if function.rstrip("0123456789") in _PASSING:
            return _best_known(shapes[1:] if function == "_?_:_" else shapes)
        return None

    def _operator(self, function: str, arguments: list[Expr], types: list[CelType], shapes: list[Shape]) -> Expr | None:
        if not arguments:
            return None
        if function in ("_==_", "_!=_") and self._needs_own_equality(shapes[0]):
            shape = shapes[0]
            if types[0].is_optional and types[1].is_optional:
                arguments = [list_of(argument, optional=True) for argument in arguments]
                types, shape = [each.present for each in types], Shape("list", element=shape)
            elif any(each.is_optional for each in types):
                return None
            self._require_no_optional(types)
            compared = _callback(partial(equality.equal, shape), *arguments)
            return compared if function == "_==_" else call("!_", compared)
        searched = shapes[1] if function == "@in" else shapes[0]
        if function in equality.SEARCHES and searched.kind == "list" and self._needs_own_equality(searched.element):
            self._require_no_optional(types)
            return _callback(partial(equality.SEARCHES[function], searched.element), *arguments)
        if function == "_+_" and shapes[0].list_type != "atomic":
            self._require_no_optional(types)
            return _callback(partial(equality.concatenate, shapes[0]), *arguments)
        return None

    def _needs_own_equality(self, shape: Shape | None) -> bool:
        return shape is not None and (not equality.is_plain(shape) or (self._guarded and bool(shape.openapi)))

    def _function(self, expr: Expr, types: list[CelType], shapes: list[Shape]) -> Expr | None:
        function, arguments = expr.call.function, children(expr)
        if function.startswith(CAST):
            return arguments[0]
        if function == "orValue" and arguments[0].ident.name == "oldSelf" and not self._wrap_old_self:
            return arguments[0]
        if function == "type" and shapes[0].kind == "opaque" and not types[0].is_optional:
            return constant(types[0].name)
        if function == "cel.@mapInsert":
            accumulator, *entry = arguments
            added = new_expr(map={"entries": [{"key": entry[0], "value": entry[1]}]}) if entry[1:] else entry[0]
            return call("_+_", accumulator, list_of(added))
        if function in ("optional.unwrap", "unwrapOpt"):
            return _present_items(arguments[0])
        if function in PARSERS and types[0].name in ("string", "dyn"):
            return call(function, _callback(partial(parse_if_text, function), *arguments))

        candidates = self._tree.overloads.get(expr.id, [])
        if not candidates or any(candidate not in OVERLOADS for candidate in candidates):
            return None
        self._require_no_optional(types)
        overloads = [OVERLOADS[candidate] for candidate in candidates]
        called = _callback(partial(dispatch, overloads), *arguments)
        return call("optional.ofNonZeroValue", called) if overloads[0].result.is_optional else called

    def _require_no_optional(self, types: list[CelType]) -> None:
        """The engine takes the whole process down if it has to hand an optional to Python."""
        if any(each.holds_optional for each in types):
            raise NotEvaluated("the CEL engine cannot pass an optional to one of Kubernetes' functions")

    def _refuse_hidden_optional(self, expr: Expr, declared: CelType) -> None:
        """An optional that became `dyn` could reach Python unseen."""
        if declared.holds_optional:
            return
        merged = []
        if expr.call.function in ("dyn", "_+_", "_?_:_", "cel.@mapInsert"):
            merged = children(expr)
        elif expr.call.function == "orValue":
            merged = [expr.call.args[0]]
        self._require_no_optional([*map(self._tree.type_of, merged), *self._tree.item_types(expr)])


def _best_known(shapes: Iterable[Shape | None]) -> Shape | None:
    """In `has(self.tags) ? self.tags : []`, the result is taken to be like `self.tags`."""
    known = [shape for shape in shapes if shape and (shape.openapi or shape.kind != "dyn")]
    return min(known, key=lambda shape: shape.made_levels, default=None)


def _replace(expr: Expr, other: Expr) -> None:
    """`other` may be part of `expr`."""
    expr.ParseFromString(other.SerializeToString())


def _callback(function: Callable[..., Any], *arguments: Expr) -> Expr:
    CALLBACKS.append(function)
    return call(CALLBACK, constant(CALLBACKS.index(function)), list_of(*arguments))


def _present_items(optionals: Expr) -> Expr:
    """`optional.unwrap`, which the engine lacks, as a loop."""
    found, item = identifier("@found"), identifier("@item")
    loop = {"variable": "@item", "range": optionals, "accumulator": "@found", "start": list_of(), "result": found}
    loop["condition"] = constant(True)
    loop["step"] = call("_+_", found, list_of(item, optional=True))
    return new_expr(loop=loop)
