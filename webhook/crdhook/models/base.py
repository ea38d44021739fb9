"""`Model`: the base of users' models, and of those that crdhook ships."""

import threading
from collections.abc import Mapping
from typing import Any, Self

from pydantic import AliasGenerator, BaseModel, ConfigDict

from crdhook.models.instances import from_json, to_json
from crdhook.models.wire import camel_case

_REBUILDING = threading.RLock()


class Model(BaseModel):
    """A pydantic model that reads and writes the names on the wire: `max_replicas` is `maxReplicas`.

    Its constructor takes the Python names.
    """

    model_config = ConfigDict(
        alias_generator=AliasGenerator(validation_alias=camel_case, serialization_alias=camel_case),
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,  # start-up need not pay for validators that seldom run
    )

    @classmethod
    def from_dict(cls, value: Mapping[str, Any]) -> Self:
        """A typed copy of some JSON, such as a conversion function is given. For a whole object, use `Resource.parse`.

        Nothing is validated, since conversion meets partial objects: a required field that is absent is None.
        """
        if not isinstance(value, Mapping):
            raise TypeError(f"{cls.__name__}.from_dict takes a dict, not {type(value).__name__}")
        return from_json(cls, value)

    def to_dict(self) -> dict[str, Any]:
        """The JSON, with wire names. What was read stays as it was unless edited, and no default is added."""
        return to_json(self)

    @classmethod
    def model_rebuild(cls, *, _parent_namespace_depth: int = 2, **options: Any) -> bool | None:
        # The first use builds the validator. Mutators may get there on two threads, and pydantic takes no lock.
        if _parent_namespace_depth > 0:
            _parent_namespace_depth += 1  # forward references resolve in the caller's frame, which is one further up
        with _REBUILDING:
            return super().model_rebuild(_parent_namespace_depth=_parent_namespace_depth, **options)
