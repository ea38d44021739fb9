"""A `function` that expands a list of 1,000 items, and crdhook's own share of the time that it takes.

This file is an app too: `benchmarks.latency` serves it.
"""

import copy
import json
import timeit
from typing import Any

from pydantic import BaseModel

from crdhook import Resource, function

Object = dict[str, Any]
ITEMS = 1000


class SpecV1(BaseModel):
    backends: list[str] | None = None


class Backend(BaseModel):
    host: str
    port: int


class SpecV2(BaseModel):
    backends: list[Backend] | None = None


class V1(BaseModel):
    spec: SpecV1


class V2(BaseModel):
    spec: SpecV2


def expand(pool: Object) -> None:
    spec = pool.get("spec", {})
    if "backends" in spec:
        addresses = (address.split(":") for address in spec["backends"])
        spec["backends"] = [{"host": host, "port": int(port)} for host, port in addresses]


def contract(pool: Object) -> None:
    spec = pool.get("spec", {})
    if "backends" in spec:
        spec["backends"] = [f"{backend['host']}:{backend['port']}" for backend in spec["backends"]]


pools = Resource("example.com", "Pool", {"v1": V1, "v2": V2}, "v2")
pools.step("v1", "v2", function(expand, contract, covers=["spec.backends"]))


def pool() -> Object:
    metadata = {"name": "demo", "namespace": "default", "resourceVersion": "1", "uid": "u"}
    backends = [f"node-{number}.example.com:{8000 + number}" for number in range(ITEMS)]
    return {"apiVersion": "example.com/v1", "kind": "Pool", "metadata": metadata, "spec": {"backends": backends}}


def main() -> None:
    """Both functions run for one conversion, since the way back shows what would be lost."""
    obj = pool()

    def functions() -> None:
        edited = obj | {"spec": copy.copy(obj["spec"])}
        expand(edited)
        contract(edited)

    def milliseconds(work: Any) -> float:
        return min(timeit.repeat(work, number=10, repeat=30)) * 100

    whole, users = milliseconds(lambda: pools.convert(obj, "v2")), milliseconds(functions)
    print(json.dumps({"whole_ms": round(whole, 2), "functions_ms": round(users, 2), "own_ms": round(whole - users, 2)}))


if __name__ == "__main__":
    main()
