"""One expression, compiled and ready to run."""

import json
import re
from functools import cached_property
from typing import Any

from cel_expr_python import cel

from crdhook.cel.checker import CALLBACK, CALLBACKS, EXTENSIONS, Checker, Rewriter
from crdhook.cel.library.conversions import PARSERS, PRINTABLE, check_clauses
from crdhook.cel.library.strings import compile_regex
from crdhook.cel.shapes import CompileError, EvaluationError, NotEvaluated, Shape
from crdhook.cel.syntax import (
    LONGEST_SAFE_LIST,
    CelType,
    Expr,
    TypedTree,
    children,
    descendants,
    is_quadratic,
    longest_list,
    serialize,
    string_literal,
)
from crdhook.cel.values import Converted, convert, for_engine
from crdhook.errors import Unconvertible
from crdhook.jsontree.values import MISSING

# What Kubernetes refuses in a well-typed expression: mixed lists, and literals that can never work.


def check_literals(tree: TypedTree, expr: Expr, *, may_mix: bool = False) -> None:
    """Raise CompileError at the first fault. Only the arguments of `format` may mix types."""
    if expr.map.message_name:
        raise CompileError("a rule cannot build an object")
    if expr.HasField("call"):
        try:
            _check_call(tree, expr)
        except Unconvertible as error:
            raise CompileError(f"invalid {expr.call.function} argument: {error}") from None
    if not may_mix:
        _require_one_type([tree.type_of(entry.key) for entry in expr.map.entries])
        _require_one_type(tree.item_types(expr))
    for child in children(expr):
        check_literals(tree, child, may_mix=may_mix or expr.call.function == "format")


def _check_call(tree: TypedTree, expr: Expr) -> None:
    function, arguments = expr.call.function, children(expr)
    texts = [string_literal(argument) for argument in arguments]
    if function in PARSERS and texts[0] is not None:
        PARSERS[function](texts[0])
    elif function in ("matches", "find", "findAll"):
        # In `matches(text, pattern)`, the API server tries the text as a pattern too.
        for text in filter(None, [texts[1], string_literal(expr.call.args[0])]):
            compile_regex(text)
    elif function == "format" and texts[0] is not None and arguments[1].HasField("list"):
        check_clauses(texts[0], [tree.type_of(item).name for item in arguments[1].list.elements])
        _require_printable(tree, arguments[1])


def _require_printable(tree: TypedTree, expr: Expr) -> None:
    if tree.type_of(expr).name not in (*PRINTABLE, "dyn"):
        raise EvaluationError("an object, an optional or one of Kubernetes' own types cannot be formatted")
    if expr.HasField("list") or expr.HasField("map"):
        for child in children(expr):
            _require_printable(tree, child)


def _require_one_type(types: list[CelType]) -> None:
    for other in types[1:]:
        if other != types[0]:
            raise CompileError(f"expected type '{types[0]}' but found '{other}': a list or map holds one type")


# Running it.

_FAILED, _GAVE_UP = "failed: ", "gave up: "


def _call_back(number: int, arguments: list[Any]) -> Any:
    """The engine keeps only the text of an exception, so the text tells what kind it was."""
    try:
        return for_engine(CALLBACKS[number](*arguments))
    except Unconvertible as error:
        raise RuntimeError(_FAILED + json.dumps(str(error))) from None
    except NotEvaluated as why:
        raise RuntimeError(_GAVE_UP + str(why)) from None
    except Exception as error:
        raise RuntimeError(f"{_GAVE_UP}one of its functions raised {error!r}") from None


_OVERLOAD = cel.Overload(CALLBACK, cel.Type.DYN, [cel.Type.INT, cel.Type.LIST], impl=_call_back)
_RUNTIME = cel.NewEnv(
    config=cel.NewEnvConfigFromYaml(json.dumps({"extensions": EXTENSIONS})),
    extensions=[cel.CelExtension("kubernetes", [cel.FunctionDecl(CALLBACK, [_OVERLOAD])])],
)


class CelProgram:
    """Raises CompileError if the API server would refuse the expression, and NotEvaluated if that cannot be told."""

    def __init__(self, source: str, shape: Shape, result: str, optional_old_self: bool) -> None:
        if not shape.readable:
            raise CompileError("it stands on a field without a type, which CEL cannot read")
        checker = Checker(source, shape, optional_old_self)
        self._shape, self._objects, self._tree = shape, checker.objects, checker.check()
        check_literals(self._tree, self._tree.root)
        actual = self._tree.type_of(self._tree.root).name
        if actual != result:
            raise CompileError(f"it must evaluate to a {result}, not {'object' if actual in self._objects else actual}")

        # The API server checks a messageExpression as if oldSelf were optional, but then hands it the bare value.
        self._wraps_old_self = optional_old_self and result == "bool"
        self._expression = self._load(guarded=False)
        self.uses_old_self = any(expr.ident.name == "oldSelf" for expr in descendants(self._tree.root))
        self._is_quadratic = is_quadratic(self._tree)
        self.functions = {expr.call.function for expr in descendants(self._tree.root)}
        """The names of those that it calls, once its macros are expanded."""
        self.has_two_variable_loop = any(expr.loop.second_variable for expr in descendants(self._tree.root))

    @cached_property
    def _guarded_expression(self) -> cel.Expression:
        """Slower, and so kept for the objects that hold a value which does not fit its schema."""
        return self._load(guarded=True)

    def _load(self, *, guarded: bool) -> cel.Expression:
        rewriter = Rewriter(self._tree, self._objects, guarded=guarded, wrap_old_self=self._wraps_old_self)
        self._spellings = rewriter.spellings
        return _RUNTIME.deserialize(serialize(rewriter.rewrite(self._shape)))

    def run(self, value: Any, old: Any, converted: Converted) -> Any:
        """The result for this JSON value, and for the old one unless that is MISSING."""
        own, valid = convert(self._shape, value, converted)
        variables = {"self": own, "maybeOldSelf": []}
        if self.uses_old_self and old is not MISSING:
            before, was_valid = convert(self._shape, old, converted)
            variables |= {"oldSelf": before, "maybeOldSelf": [before]}
            valid &= was_valid
        try:
            result = (self._expression if valid else self._guarded_expression).eval(data=variables)
        except RuntimeError as error:
            if "Iteration budget exceeded" in str(error):
                raise NotEvaluated("it loops more than 10,000 times, which is the CEL engine's limit") from None
            raise NotEvaluated(f"the CEL engine gave up: {error}") from None
        answer = result.plain_value()
        if type(answer) is not bool and result.type() == cel.Type.ERROR:
            raise _exception(str(answer), self._spellings)
        if answer is True and self._is_quadratic and longest_list([own, variables["maybeOldSelf"]]) > LONGEST_SAFE_LIST:
            raise NotEvaluated("it may cost more than the API server allows on a list this long")
        return answer


def _exception(status: str, spellings: dict[str, str]) -> BaseException:
    code, _, text = status.partition(": ")
    if code == "ABORTED":
        return KeyboardInterrupt()
    if text.startswith(_FAILED):
        return EvaluationError(json.loads(text.removeprefix(_FAILED)))
    if text.startswith(_GAVE_UP) or code in ("INTERNAL", "UNIMPLEMENTED", "RESOURCE_EXHAUSTED"):
        return NotEvaluated(text.removeprefix(_GAVE_UP))
    if text == "Invalid timezone":
        return NotEvaluated("this machine does not know its time zone")
    if missing := re.fullmatch(r'Key not found in map : "?(.*?)"?', text, re.DOTALL):
        return EvaluationError(f"no such key: {spellings.get(missing[1], missing[1])}")
    return EvaluationError(text)
