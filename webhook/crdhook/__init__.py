"""Lossless conversion and admission webhooks for Kubernetes CRDs."""

from typing import TYPE_CHECKING

from crdhook.admission.lookups import ClusterView
from crdhook.admission.request import Request
from crdhook.admission.updates import immutable
from crdhook.app.builtin import Builtin
from crdhook.app.resource import Resource
from crdhook.conversion.rules import (
    absent_means,
    added,
    by_position,
    function,
    item_to_list,
    keyed_by,
    list_to_item,
    list_to_map,
    map_to_list,
    number_to_quantity,
    removed,
    rename,
    split,
    todo,
    transform,
    values,
)
from crdhook.errors import ConversionError, CrdhookError, DefinitionError, Unconvertible
from crdhook.models import Version
from crdhook.problems import Problem
from crdhook.transforms import quantity

__all__ = [
    "Builtin",
    "ClusterView",
    "ConversionError",
    "CrdhookError",
    "DefinitionError",
    "Model",
    "Problem",
    "Request",
    "Resource",
    "Unconvertible",
    "Version",
    "absent_means",
    "added",
    "by_position",
    "function",
    "immutable",
    "item_to_list",
    "keyed_by",
    "list_to_item",
    "list_to_map",
    "map_to_list",
    "number_to_quantity",
    "quantity",
    "removed",
    "rename",
    "split",
    "todo",
    "transform",
    "values",
]

if TYPE_CHECKING:
    from crdhook.models.base import Model
else:

    def __getattr__(name):
        if name != "Model":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from crdhook.models.base import Model  # on first use, which keeps pydantic out of `import crdhook`

        return Model
