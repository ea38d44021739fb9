"""One kind twice over, as a model and as dicts, with every shape of list and map."""

import json
import tempfile
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel

from crdhook import Resource
from crdhook.fields import ListMap, ObjectMeta
from support.reviews import review
from support.sketch import thing


class Item(BaseModel):
    name: str
    size: int | None = None
    note: str | None = None


class Group(BaseModel):
    name: str
    items: list[Item] | None = None


class Spec(BaseModel):
    n: int | None = None
    m: int | None = None
    note: str | None = None
    keyed: Annotated[list[Item], ListMap("name")] | None = None
    plain: list[Item] | None = None
    numbers: list[int] | None = None
    quotas: dict[str, int] | None = None
    groups: Annotated[list[Group], ListMap("name")] | None = None
    inner: Item | None = None
    free: dict[str, Any] | None = None


class Thing(BaseModel):
    metadata: ObjectMeta
    spec: Spec


def as_model():
    return Resource("example.com", "Thing", {"v1": Thing}, "v1")


@cache
def _crd():
    return json.dumps(as_model().crd())


def as_dicts():
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "crd.json")).write_text(_crd())
        return Resource.from_crd(path)


def field(node, name):
    """Lets one check serve both."""
    return node.get(name) if isinstance(node, dict) else getattr(node, name)


def checked(make, check, **options):
    resource = make()
    resource.check("v1", **options)(check)
    return resource


def verdict(resource, old, new, *, labels=None, old_labels=None, **more):
    """Of an update from one spec to another, which changes the bookkeeping as any write does."""
    before = thing("v1", old, generation=1, **({"labels": old_labels} if old_labels else {}))
    after = thing("v1", new, generation=2, managedFields=[{"manager": "m"}], **({"labels": labels} if labels else {}))
    return review(resource, "validate", after, before, **more)


def allowed(*arguments, **more):
    return verdict(*arguments, **more).allowed


def item(name, size, **more):
    return {"name": name, "size": size, **more}
