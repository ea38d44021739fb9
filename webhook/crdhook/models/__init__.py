"""From pydantic models to a CRD, and from JSON to model instances. Pydantic only declares here; it validates nothing.

`crd` makes a whole CRD, `translate` the schema of a model, and `markers` what annotations add to one node of that.
`instances` goes from JSON to models and back, and `base` has `Model` and the types that every API shares.
This file has what a CRD says of one version beside its schema, which an app can use without importing pydantic.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pydantic import BaseModel


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`. `path` is a JSONPath, with or without its first dot; `type` follows the field's."""

    name: str
    path: str
    _: KW_ONLY
    type: Literal["string", "integer", "number", "boolean", "date"] | None = None
    description: str | None = None
    priority: int = 0
    """Above 0, only `-o wide` shows the column."""


@dataclass(frozen=True)
class Scale:
    """The scale subresource: the paths of the wanted replicas, the observed replicas and the pods' label selector."""

    spec: str = "spec.replicas"
    status: str = "status.replicas"
    selector: str | None = None


@dataclass(frozen=True)
class Version:
    """A model with the options of its version."""

    model: type[BaseModel]
    _: KW_ONLY
    served: bool = True
    deprecated: bool | str = False
    """True for the API server's own warning, or the text of the warning."""
    scale: Scale | None = None
    columns: Sequence[Column] = ()
    selectable: Sequence[str] = ()
    """The paths that `--field-selector` may name."""
    k8s_descriptions: bool = False
    """Whether the types of `crdhook.k8s` get Kubernetes' descriptions, for `kubectl explain` and editors."""
