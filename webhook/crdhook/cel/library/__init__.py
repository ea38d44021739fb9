"""The functions that Kubernetes adds to CEL, and those where it answers otherwise than the engine.

Each module maps signatures to Python functions. `string.trim() -> string` is a method, `ip(string) -> net.IP` is not,
and `T` is any one type. A function raises EvaluationError where the API server's fails; for an optional result it
returns None or the value.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from crdhook.cel.equality import LIST_FUNCTIONS
from crdhook.cel.library.conversions import FORMATTING_FUNCTIONS, REPLACED_CONVERSIONS
from crdhook.cel.library.formats import FORMAT_FUNCTIONS, QUANTITY_FUNCTIONS, SEMVER_FUNCTIONS
from crdhook.cel.library.network import NETWORK_FUNCTIONS, URL_FUNCTIONS
from crdhook.cel.library.strings import REGEX_FUNCTIONS, REPLACED_MATCHES, STRING_FUNCTIONS
from crdhook.cel.shapes import EvaluationError
from crdhook.cel.syntax import CelType
from crdhook.cel.values import from_engine, type_name, unsigned

_NAMESPACES = ("format", "ip", "optional", "strings")


class Overload(NamedTuple):
    id: str
    name: str
    is_method: bool
    parameters: tuple[CelType, ...]
    """A method's receiver is the first."""
    result: CelType
    function: Callable[..., Any]

    @classmethod
    def parse(cls, signature: str, function: Callable[..., Any]) -> "Overload":
        head, arguments, result = re.split(r"\(|\) -> ", signature)
        receiver, _, name = head.rpartition(".")
        if receiver in _NAMESPACES:
            receiver, name = "", head
        parameters = tuple(CelType.parse(text) for text in (receiver, *arguments.split(",")) if text)
        return cls(f"{head}({arguments})", name, bool(receiver), parameters, CelType.parse(result), function)


def _declared() -> list[Overload]:
    signatures = STRING_FUNCTIONS | FORMATTING_FUNCTIONS | REGEX_FUNCTIONS | LIST_FUNCTIONS | URL_FUNCTIONS
    signatures |= NETWORK_FUNCTIONS | QUANTITY_FUNCTIONS | SEMVER_FUNCTIONS | FORMAT_FUNCTIONS
    return [Overload.parse(signature, function) for signature, function in signatures.items()]


DECLARED = _declared()
"""What the engine has to be told of."""

OVERLOADS = {overload.id: overload for overload in DECLARED}
"""What runs in Python, by the id that the type checker gives it."""
OVERLOADS |= {name: Overload.parse(*entry) for name, entry in (REPLACED_CONVERSIONS | REPLACED_MATCHES).items()}


def dispatch(overloads: list[Overload], *passed: Any) -> Any:
    """Call the overload that fits. There are several, or none fits, only where an argument was `dyn`."""
    arguments = [from_engine(argument) for argument in passed]
    for overload in overloads:
        if all(map(_fits, overload.parameters, arguments)):
            result = overload.function(*arguments)
            return unsigned(result) if overload.result.name == "uint" else result
    raise EvaluationError(f"no such overload: {overloads[0].name}({', '.join(map(type_name, arguments))})")


def _fits(wanted: CelType, value: Any) -> bool:
    """Like the API server, this judges a list by its first item."""
    if wanted.name in ("dyn", "T"):
        return True
    if type_name(value) != wanted.name.replace("uint", "int"):
        return False
    return wanted.name != "list" or not value or _fits(wanted.parameters[0], from_engine(value[0]))
