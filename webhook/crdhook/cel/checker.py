"""Type-check an expression, and turn the checked tree into the one that runs."""

import json
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import partial
from typing import Any

from cel_expr_python import cel
from google.protobuf import descriptor_pb2, descriptor_pool, duration_pb2, struct_pb2, timestamp_pb2
from google.protobuf.message import DecodeError

from crdhook.cel import equality
from crdhook.cel.equality import map_from_entries
from crdhook.cel.library import DECLARED, OVERLOADS, Overload, dispatch
from crdhook.cel.library.conversions import PARSERS, parse_if_text
from crdhook.cel.shapes import CompileError, NotEvaluated, Shape
from crdhook.cel.syntax import (
    DYN,
    CelType,
    Expr,
    TypedTree,
    add_field,
    bind,
    call,
    children,
    constant,
    descendants,
    identifier,
    list_of,
    new_expr,
    selection,
)
from crdhook.cel.values import LibraryValue, from_engine
from crdhook.jsontree.values import Object

# Type-check an expression against the place in the schema that it stands at.
#
# The engine knows objects only as protobuf messages, so each object of the schema is declared as one. Protobuf has no
# list of lists or map of lists. Such a field is declared `dyn`, and the expression is checked again with a cast after
# it: `self.matrix[0]` becomes `self.matrix.cast__0()[0]`.

EXTENSIONS = [
    {"name": "optional", "version": 2},
    {"name": "sets"},
    {"name": "lists", "version": 2},
    {"name": "two-var-comprehensions"},
]
CAST = "cast__"
TYPE_NAMES = ("net.IP", "net.CIDR")
"""The library types that a rule can name."""

_PACKAGE = "schema__"
_NET = descriptor_pb2.FileDescriptorProto(
    name="net.proto", package="net", message_type=[{"name": "IP"}, {"name": "CIDR"}]
)
_PROTOBUF_TYPES = {
    "int": "int64",
    "dyn": "google.protobuf.Value",
    "timestamp": "google.protobuf.Timestamp",
    "duration": "google.protobuf.Duration",
}
_STRING_OR_COMMENT = r"""(?s:[rR](?:'{3}.*?'{3}|"{3}.*?"{3}|'[^']*'|"[^"]*")|('{3}|"{3}|'|")(?:\\.|.)*?\1)|//.*"""


def _extra_overloads() -> cel.CelExtension:
    """What Kubernetes adds to CEL's own functions: `1 < 2.0`, and `string(ip)`."""
    numbers = (cel.Type.INT, cel.Type.UINT, cel.Type.DOUBLE)
    pairs = [[left, right] for left in numbers for right in numbers if left != right]
    functions = []
    for name in ("_<_", "_<=_", "_>_", "_>=_"):
        overloads = [cel.Overload(f"{name}{index}", cel.Type.BOOL, pair) for index, pair in enumerate(pairs)]
        functions.append(cel.FunctionDecl(name, overloads))
    texts = [cel.Overload(f"string({name})", cel.Type.STRING, [cel.Type(name)]) for name in TYPE_NAMES]
    return cel.CelExtension("kubernetes", [*functions, cel.FunctionDecl("string", texts)])


_EXTRA_OVERLOADS = _extra_overloads()


class Checker:
    """Checks one expression. Only the fields that it mentions are declared, since schemas can be huge."""

    def __init__(self, source: str, shape: Shape, optional_old_self: bool) -> None:
        self._source = source
        self._words = set(re.findall(r"\w+", source))
        self._file = descriptor_pb2.FileDescriptorProto(name="schema.proto", package=_PACKAGE)
        self.objects: dict[str, Shape] = {}
        """By the name of its message."""
        self._casts: list[Overload] = []
        self._cast_of: dict[tuple[str, str], int] = {}
        own = self._declare(shape)
        old = CelType("optional_type", (own,)) if optional_old_self else own
        self._environment = self._new_environment({"self": own, "oldSelf": old})

    def check(self) -> TypedTree:
        source = _respell(self._source)
        while True:
            tree = self._compile(source)
            with_casts = self._add_casts(source, tree)
            if with_casts == source:
                return tree
            source = with_casts

    def _declare(self, shape: Shape) -> CelType:
        if shape.element:
            key = [CelType("string")] if shape.kind == "map" else []
            return CelType(shape.kind, (*key, self._declare(shape.element)))
        if shape.kind != "object":
            return CelType(shape.kind)
        for name, known in self.objects.items():
            if known is shape:
                return CelType(name)
        message = self._file.message_type.add(name=f"Object{len(self.objects)}")
        own = f"{_PACKAGE}.{message.name}"
        self.objects[own] = shape
        for number, name in enumerate(sorted(self._words & shape.names.keys()), 1):
            declared = self._declare(shape.fields[shape.names[name]])
            repeated = declared.name == "list"
            item = declared.parameters[0] if repeated else declared
            if item.parameters:
                self._declare_cast(own, name, declared)
                item, repeated = DYN, False
            add_field(message, name, number, _PROTOBUF_TYPES.get(item.name, item.name), repeated=repeated)
        return CelType(own)

    def _declare_cast(self, message: str, field: str, to: CelType) -> None:
        """Two functions: one for `a.b`, and the next for `a.?b`."""
        self._cast_of[message, field] = len(self._casts)
        for result in (to, CelType("optional_type", (to,))):
            name = f"{CAST}{len(self._casts)}"
            self._casts.append(Overload(name, name, True, (DYN,), result, NotImplemented))

    def _new_environment(self, variables: dict[str, CelType]) -> cel.Env:
        pool = descriptor_pool.DescriptorPool()
        for module in (duration_pb2, struct_pb2, timestamp_pb2):
            pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
            self._file.dependency.append(module.DESCRIPTOR.name)
        pool.Add(self._file)
        pool.Add(_NET)

        functions: dict[str, list[Object]] = {}
        mentioned = [overload for overload in DECLARED if overload.name.split(".")[-1] in self._words]
        for overload in mentioned + self._casts:
            functions.setdefault(overload.name, []).append(_overload_config(overload))
        config = {
            "extensions": EXTENSIONS,
            "variables": [{"name": name, **_type_config(declared)} for name, declared in variables.items()],
            "functions": [{"name": name, "overloads": overloads} for name, overloads in functions.items()],
        }
        return cel.NewEnv(pool, cel.NewEnvConfigFromYaml(json.dumps(config)), extensions=[_EXTRA_OVERLOADS])

    def _compile(self, source: str) -> TypedTree:
        try:
            return TypedTree(self._environment.compile(source).serialize())
        except (RuntimeError, DecodeError) as error:
            first = re.search(r"ERROR: <input>:-?\d+:-?\d+: (.*)", str(error))
            if isinstance(error, DecodeError) or "recursion limit" in str(error):
                raise NotEvaluated("it is nested more deeply than the CEL engine allows") from None
            if first is None:
                raise NotEvaluated(f"the CEL engine gave up: {error}") from None
            raise CompileError(self._reword(first[1])) from None

    def _reword(self, error: str) -> str:
        """Without the names that only this module knows, and with the likely fix."""
        undefined = re.match(r"undefined field '(.*)' not found in struct '(.*)'", error)
        if undefined and undefined[2] in self.objects:
            close = get_close_matches(undefined[1], self.objects[undefined[2]].names, 1)
            return f"undefined field '{undefined[1]}'" + (f" (did you mean {close[0]}?)" if close else "")
        return re.sub(rf"{_PACKAGE}\.Object\d+", "object", error).removesuffix(" (in container '')")

    def _add_casts(self, source: str, tree: TypedTree) -> str:
        everything = list(descendants(tree.root))
        done = {expr.call.target.id for expr in everything if expr.call.function.startswith(CAST)}
        insertions = {}
        for expr in everything:
            selected = selection(expr)
            if selected is None or expr.select.test_only or expr.id in done:
                continue
            operand, field = selected
            number = self._cast_of.get((tree.type_of(operand).present.name, field))
            if number is not None:
                end = source.index(field, tree.offsets[expr.id]) + len(field)
                insertions[end] = f".{CAST}{number + tree.type_of(expr).is_optional}()"
        for end in sorted(insertions, reverse=True):
            source = source[:end] + insertions[end] + source[end:]
        return source


def _respell(source: str) -> str:
    """Kubernetes takes two spellings of the two-variable `existsOne`, and no quoted field names. The engine differs."""

    def replace(found: re.Match[str]) -> str:
        if found[0] == "`":
            raise CompileError("Syntax error: a field cannot be quoted; write a-b as a__dash__b")
        return "existsOne" if found[0] == "exists_one" else found[0]

    return re.sub(rf"{_STRING_OR_COMMENT}|`|\bexists_one(?=\s*\(\s*\w+\s*,\s*\w+\s*,)", replace, source)


def _type_config(declared: CelType) -> dict[str, Any]:
    if declared.name == "T":
        return {"type_name": "T", "is_type_param": True}
    return {"type_name": declared.name, "params": [_type_config(parameter) for parameter in declared.parameters]}


def _overload_config(overload: Overload) -> Object:
    parameters = [_type_config(parameter) for parameter in overload.parameters]
    config: Object = {"id": overload.id, "return": _type_config(overload.result)}
    if overload.is_method:
        config["target"] = parameters.pop(0)
    return config | {"args": parameters}


# Turn a checked tree into the one that runs.
#
# Wherever Kubernetes has a function or an operator of its own, the tree gets `python__(number, [arguments])` instead,
# and the engine calls back. To pick the right equality, each expression's place in the schema is followed from `self`.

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
