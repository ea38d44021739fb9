"""Type-check an expression against the place in the schema that it stands at.

The engine knows objects only as protobuf messages, so each object of the schema is declared as one. Protobuf has no
list of lists or map of lists. Such a field is declared `dyn`, and the expression is checked again with a cast after
it: `self.matrix[0]` becomes `self.matrix.cast__0()[0]`.
"""

import json
import re
from difflib import get_close_matches
from typing import Any

from cel_expr_python import cel
from google.protobuf import descriptor_pb2, descriptor_pool, duration_pb2, struct_pb2, timestamp_pb2
from google.protobuf.message import DecodeError

from crdhook.cel.errors import CompileError, NotEvaluated
from crdhook.cel.library import DECLARED, Overload
from crdhook.cel.shapes import Shape
from crdhook.cel.syntax import DYN, CelType, TypedTree, add_field, descendants, selection
from crdhook.jsontree.values import Object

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
