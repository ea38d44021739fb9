"""`matches`, `find` and `findAll`. The engine has the first, but compiles its pattern at every call."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from crdhook.cel.errors import EvaluationError, NotEvaluated
from crdhook.schema.regexp import compile_as_go

_WORDING = {
    "missing )": "missing closing )",
    "missing ]": "missing closing ]",
    "no argument for repetition operator": "missing argument to repetition operator",
    "bad repetition operator": "invalid nested repetition operator",
    "invalid repetition size": "invalid repeat count",
    "invalid perl operator": "invalid or unsupported Perl syntax",
    "trailing \\": "trailing backslash at end of expression",
}


@lru_cache(maxsize=256)  # bounded, since a pattern can come from the object
def compile_regex(pattern: str) -> Any:
    try:
        return compile_as_go(pattern)
    except ValueError as error:
        problem, _, where = str(error).partition(": ")
    if "too large" in problem:
        raise NotEvaluated("its pattern is too large for RE2")
    raise EvaluationError(f"error parsing regexp: {_WORDING.get(problem, problem)}: `{where}`")


def _matches(text: str, pattern: str) -> bool:
    return compile_regex(pattern).search(text.encode()) is not None


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    try:
        regex = compile_regex(pattern)
    except EvaluationError as error:
        raise EvaluationError(f"Illegal regex: {error}") from None
    found: list[str] = []
    previous_end = -1
    for match in regex.finditer(text):
        if len(found) == most:
            break
        if match.end() != previous_end:  # Go skips an empty match that touches the one before
            found.append(match.group())
        previous_end = match.end()
    return found


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "string.find(string) -> string": lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    "string.findAll(string) -> list<string>": _find_all,
    "string.findAll(string, int) -> list<string>": _find_all,
}
REPLACED: dict[str, tuple[str, Callable[..., Any]]] = {
    "matches": ("matches(string, string) -> bool", _matches),
    "matches_string": ("string.matches(string) -> bool", _matches),
}
