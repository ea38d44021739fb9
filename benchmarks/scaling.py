"""Time and memory of a round trip for each list item, as lists grow. Flat columns mean linear growth."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel

from benchmarks.harness import table
from crdhook import Resource, added, function
from crdhook.app.resource import kind_of
from crdhook.fields import ListMap


class Old(BaseModel):
    name: str
    mode: str | None = None


class New(Old):
    weight: int | None = None
    fast: bool | None = None


class OldSpec(BaseModel):
    keyed: Annotated[list[Old], ListMap("name")] | None = None
    plain: list[Old] | None = None


class NewSpec(BaseModel):
    keyed: Annotated[list[New], ListMap("name")] | None = None
    plain: list[New] | None = None


class V1(BaseModel):
    spec: OldSpec


class V2(BaseModel):
    spec: NewSpec


def spell_out(obj: dict[str, Any]) -> None:
    for item in obj["spec"].get("keyed", ()):
        if item.get("fast"):
            item["mode"] = "fast"


thing = Resource("example.com", "Thing", {"v1": V1, "v2": V2}, "v2")
thing.step(
    "v1",
    "v2",
    function(lambda _: None, spell_out, covers=["spec.keyed[*].fast"]),
    added("spec.keyed[*].weight", "spec.plain[*].weight", "spec.plain[*].fast"),
)


def contradict(items: list[Any]) -> list[Any]:
    return [item | {"mode": "slow"} if index % 2 else item for index, item in enumerate(items)]


def round_trip(field: str, count: int, edit: Callable[[list[Any]], list[Any]]) -> None:
    items = [{"name": f"n{number}", "mode": "fast", "fast": True, "weight": number} for number in range(count)]
    obj = {"apiVersion": "example.com/v2", "kind": "Thing", "metadata": {}, "spec": {field: items}}
    # The longest lists here have no room in an annotation, which does not matter to the arithmetic.
    old = kind_of(thing).converter.convert(obj, "v1")
    back = thing.convert(old | {"spec": {field: edit(old["spec"][field])}}, "v2")
    assert all(item["name"] == f"n{item['weight']}" for item in back["spec"][field])


def main() -> None:
    counts = (200, 2000, 20_000)
    with table("Edit between the legs", *(f"{count:,} items" for count in counts)) as row:
        for name, field, edit in (
            ("Keyed list, reversed", "keyed", lambda items: items[::-1]),
            ("List without keys, reversed", "plain", lambda items: items[::-1]),
            ("Every second item contradicts its stash entry", "keyed", contradict),
        ):
            cells = []
            for count in counts:
                times = []
                for _ in range(3):
                    began = time.process_time()
                    round_trip(field, count, edit)
                    times.append(time.process_time() - began)
                tracemalloc.start()
                round_trip(field, count, edit)
                cells.append(
                    f"{min(times) / count * 1e6:.0f} µs, {tracemalloc.get_traced_memory()[1] / count / 1e3:.1f} KB"
                )
                tracemalloc.stop()
            row(name, *cells)


if __name__ == "__main__":
    main()
