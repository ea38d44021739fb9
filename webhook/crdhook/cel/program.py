"""One expression, compiled and ready to run."""

import json
import re
from functools import cached_property
from typing import Any

from cel_expr_python import cel

from crdhook.cel.checker import EXTENSIONS, Checker
from crdhook.cel.cost import LONGEST_SAFE_LIST, is_quadratic, longest_list
from crdhook.cel.errors import CompileError, EvaluationError, NotEvaluated
from crdhook.cel.literals import check_literals
from crdhook.cel.rewrite import CALLBACK, CALLBACKS, Rewriter
from crdhook.cel.shapes import Shape
from crdhook.cel.syntax import descendants, serialize
from crdhook.cel.values import Converted, convert, for_engine
from crdhook.jsontree.values import MISSING

_WORDING = {
    r"Index error: index=(-?\d+) .*": r"index out of bounds: \1",
    r"No matching overloads found : (size|contains|startsWith|endsWith)\(.*": r"no such overload: \1",
    r"No matching overloads found : (_[-+*/%<>]=?_)\(null_type.*": r"no such overload: \1",
    r"No matching overloads found : (_[-*/%]_)\(string.*": r"no such overload: \1",
    r"No matching overloads found.*": "no such overload",
    r"divide by zero": "division by zero",
    r"double out of int64 range|uint64 out of int64 range": "integer overflow",
    r".* out of uint64 range": "unsigned integer overflow",
    r"malformed UTF-8 bytes": "invalid UTF-8 in bytes, cannot convert to string",
}
"""The engine's errors, and the API server's words for them."""

_FAILED, _GAVE_UP = "failed: ", "gave up: "


def _call_back(number: int, arguments: list[Any]) -> Any:
    """The engine keeps only the text of an exception, so the text tells what kind it was."""
    try:
        return for_engine(CALLBACKS[number](*arguments))
    except EvaluationError as error:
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
    for pattern, wording in _WORDING.items():
        if found := re.fullmatch(pattern, text, re.DOTALL):
            return EvaluationError(found.expand(wording))
    return EvaluationError(text)
