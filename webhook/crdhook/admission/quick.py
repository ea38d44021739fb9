"""Recognising checks that cannot block, which the server may then run without a thread.

Handing a call to a thread and back takes longer than most checks do. The test is narrow on purpose: a function that
it does not understand is merely a tenth of a millisecond slower.
"""

import builtins
import dis
import inspect
from collections.abc import Callable, Iterator
from dataclasses import fields
from itertools import pairwise
from types import FunctionType
from typing import Any, get_args

from crdhook.admission.immutable_helper import immutable
from crdhook.admission.request import Problem, Request
from crdhook.transforms import quantity

_CALLABLES = (Problem, immutable, quantity, abs, all, any, bool, isinstance, len, max, min, set, sorted, str, sum)
_ATTRIBUTES = {"count", "endswith", "get", "keys", "lower", "split", "startswith", "strip", "upper", "values"}
_ATTRIBUTES |= {field.name for field in fields(Request)}
# Not `*`, `**` or `<<`, whose cost a number in the object could choose.
_OPERATORS = {"+", "-", "/", "//", "&", "|"}
_BARRED = ("BACKWARD", "IMPORT", "STORE_GLOBAL", "STORE_ATTR", "MAKE_FUNCTION", "DEREF")


def is_quick(function: Callable[..., Any], model: Any) -> bool:
    """Whether the function has no loop, and can reach nothing but plain data and a few known functions."""
    if (
        not inspect.isfunction(function)
        or inspect.iscoroutinefunction(function)
        or inspect.isasyncgenfunction(function)
    ):
        return False
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    models = list(_models(model))
    if not all(map(_is_constant, defaults)) or not all(map(_is_plain, models)):
        return False
    attributes = _ATTRIBUTES.union(*(each.model_fields for each in models))
    for previous, step in pairwise(dis.get_instructions(function)):
        if step.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(step.argval, getattr(builtins, step.argval, ...))
            harmless = _is_constant(value) or any(value is known for known in _CALLABLES)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            harmless = step.argval in attributes
        elif step.opname == "BINARY_OP":
            harmless = step.argrepr in _OPERATORS or step.argrepr == "[]"
        else:
            # `yield from` compiles to jumps of its own, and can only go over what is allowed here.
            delegating = step.opname == "JUMP_BACKWARD_NO_INTERRUPT" or previous.opname == "CLEANUP_THROW"
            harmless = delegating or not any(word in step.opname for word in _BARRED)
        if not harmless:
            return False
    return True


def _is_constant(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(_is_constant, value))
    return value is None or type(value) in (str, int, float, bool)


def _models(annotation: Any) -> Iterator[Any]:
    if isinstance(annotation, type) and hasattr(annotation, "model_fields"):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    else:
        inner = [*get_args(annotation), getattr(annotation, "__value__", None)]
    for each in filter(None, inner):
        yield from _models(each)


def _is_plain(model: Any) -> bool:
    """No code of the user's runs when the model is built, compared or read."""
    bases = (base for base in model.__mro__ if not base.__module__.startswith(("pydantic", "builtins")))
    own = (value for base in bases for name, value in vars(base).items() if not name.startswith("__annotate"))
    factories = {field.default_factory for field in model.model_fields.values()}
    has_code = any(isinstance(value, FunctionType | property | classmethod | staticmethod) for value in own)
    return factories <= {None, list, dict, set} and not has_code
