"""What models need beside pydantic to describe a CRD: markers, shared types, and the options of a `Version`."""

from crdhook.models import Column, Scale
from crdhook.models.base import Condition, Conditions, Int32, Int64, ObjectMeta, OwnerReference, Quantity
from crdhook.models.markers import Cel, EmbeddedResource, Format, ListMap, ListType, MapType, Nullable, PreserveUnknown

__all__ = [
    "Cel",
    "Column",
    "Condition",
    "Conditions",
    "EmbeddedResource",
    "Format",
    "Int32",
    "Int64",
    "ListMap",
    "ListType",
    "MapType",
    "Nullable",
    "ObjectMeta",
    "OwnerReference",
    "PreserveUnknown",
    "Quantity",
    "Scale",
]
