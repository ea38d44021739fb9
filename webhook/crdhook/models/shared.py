"""The base of the models that crdhook itself ships."""

import threading
from typing import Any

from pydantic import BaseModel, ConfigDict

from crdhook.jsontree.values import Object

_REBUILDING = threading.RLock()


class SharedModel(BaseModel):
    model_config = ConfigDict(defer_build=True)  # start-up need not pay for validators that seldom run

    __slots__ = ("_source",)  # as a slot, it is not compared, copied or validated

    @classmethod
    def model_rebuild(cls, *, _parent_namespace_depth: int = 2, **options: Any) -> bool | None:
        """The first use builds the validator. Mutators may get there on two threads, and pydantic takes no lock."""
        if _parent_namespace_depth > 0:
            _parent_namespace_depth += 1  # forward references resolve in the caller's frame, which is one further up
        with _REBUILDING:
            return super().model_rebuild(_parent_namespace_depth=_parent_namespace_depth, **options)


def remember_source(instance: BaseModel, source: Object) -> None:
    """Keep the JSON that an instance was built from, so that what its fields cannot hold survives a dump."""
    if isinstance(instance, SharedModel):
        object.__setattr__(instance, "_source", source)


def source_of(instance: BaseModel) -> Object:
    return getattr(instance, "_source", {}) if isinstance(instance, SharedModel) else {}
