"""One model with every construct that is translated."""

from datetime import UTC, date, datetime
from enum import Enum, IntEnum
from ipaddress import IPv4Address
from typing import Annotated, Any, Literal, NewType
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StringConstraints, conint, create_model

from crdhook import Resource, Version
from crdhook.fields import (
    Cel,
    Column,
    Conditions,
    EmbeddedResource,
    Format,
    Int32,
    Int64,
    ListMap,
    ListType,
    MapType,
    Nullable,
    ObjectMeta,
    PreserveUnknown,
    Quantity,
    Scale,
)
from crdhook.schema.formats import FORMATS


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Level(IntEnum):
    LOW = 1
    HIGH = 2


class Port(BaseModel):
    model_config = ConfigDict(extra="forbid")

    container_port: Int32 = Field(ge=1, le=65535)
    protocol: Literal["TCP", "UDP"] = "TCP"
    name: str | None = Field(None, max_length=5)


@Cel("self.low <= self.high", "must not be below low", field_path="high")
class Range(BaseModel):
    """Two ends."""

    low: int = 0
    high: int = 10


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")

    known: int | None = None


class Template(BaseModel):
    metadata: ObjectMeta | None = None


ENFORCED = [name for name in FORMATS if not name.startswith("k8s-")]  # 1.34 warns of those two
Formats = create_model(
    "Formats",
    **{name.replace("-", "_"): (Annotated[str, Format(name)] | None, Field(None, alias=name)) for name in ENFORCED},
)


class Spec(BaseModel):
    replicas: Int32 = Field(1, ge=0, le=9, title="noise", examples=[3], json_schema_extra={"readOnly": True})
    big: Int64 | None = Field(None, deprecated=True)
    between: conint(gt=0, lt=100, multiple_of=5) | None = None
    ratio: float | None = Field(None, gt=0.5, le=2.5)
    step: float | None = Field(None, multiple_of=0.1)
    word: Annotated[str, StringConstraints(min_length=2, max_length=4, pattern=r"^\pL+$|^\d+$")] | None = None
    flag: bool = False
    colour: Colour = Colour.RED
    level: Level | None = None
    fixed: Literal["only"] | None = None
    mixed: Literal["auto", 1, 2] | None = None
    from_: NewType("Name", str) | None = None
    tls_ca: str | None = Field(None, alias="tlsCA")
    when: datetime = datetime(2030, 1, 1, tzinfo=UTC)
    day: date | None = None
    uid: UUID | None = None
    address: IPv4Address | None = None
    port: int | str | None = None
    memory: Quantity | None = None
    nothing: Annotated[str | None, Nullable()] = None
    holes: list[int | None] | None = None
    tags: set[str] | None = Field(None, max_length=3)
    ordered: Annotated[list[int], ListType("set")] | None = None
    pair: tuple[int, int] | None = None
    many: tuple[str, ...] = ("a",)
    ports: Annotated[list[Port], ListMap("containerPort", "protocol")] | None = None
    plain: list[Port] | None = Field(None, min_length=1)
    limits: Annotated[dict[str, Int32], MapType("atomic")] | None = Field(None, min_length=1, max_length=2)
    range: Range | None = Range(high=5)
    anything: Any = None
    things: list[JsonValue] | None = None
    config: dict[str, Any] | None = None
    open: Open | None = None
    kept: Annotated[Port, PreserveUnknown()] | None = None
    inner: Annotated[dict[str, Any], EmbeddedResource()] | None = None
    template: Template | None = None
    formats: Formats | None = None


class Status(BaseModel):
    replicas: Int32 | None = None
    selector: str | None = None
    conditions: Conditions | None = None


class Zoo(BaseModel):
    metadata: ObjectMeta
    spec: Spec
    status: Status


zoo = Resource(
    "test.example.com",
    "Zoo",
    {
        "v1": Version(
            Zoo,
            scale=Scale(selector="status.selector"),
            selectable=["spec.colour", ".spec.flag"],
            columns=[
                Column("Replicas", "spec.replicas", description="How many."),
                Column("Ready", 'status.conditions[?(@.type=="Ready")].status'),
                Column("Team", r"metadata.labels.example\.com/team"),
                Column("Either", ".spec['from','tlsCA']"),
                Column("When", "spec.when", priority=1),
            ],
        )
    },
    "v1",
    short_names=["zo"],
    categories=["animals"],
)


def install(cluster, crd):
    """Create a CRD under strict field validation, and return what kubectl warned of."""
    cluster.remove(crd["metadata"]["name"])
    warnings = cluster.kubectl("create", "--validate=strict", "-f-", stdin=crd).stderr
    cluster.settle(crd["metadata"]["name"])
    return warnings
