"""What Kubernetes refuses in a well-typed expression: mixed lists, and literals that can never work."""

from crdhook.cel.errors import CompileError, EvaluationError
from crdhook.cel.library.conversions import PARSERS
from crdhook.cel.library.formatting import PRINTABLE, check_clauses
from crdhook.cel.library.regex import compile_regex
from crdhook.cel.syntax import CelType, Expr, TypedTree, children, string_literal


def check_literals(tree: TypedTree, expr: Expr, *, may_mix: bool = False) -> None:
    """Raise CompileError at the first fault. Only the arguments of `format` may mix types."""
    if expr.map.message_name:
        raise CompileError("a rule cannot build an object")
    if expr.HasField("call"):
        try:
            _check_call(tree, expr)
        except EvaluationError as error:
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
