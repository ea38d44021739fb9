"""A hub and a chain, and in `EARLY_APIS` the function that makes each small API, by name."""

from crdhook import added, list_to_map, map_to_list, removed, rename
from support.apps import declared, handwritten
from support.shapes import PAIR, enum, keyed, resource, seconds


def _versions():
    return resource(
        v1={"ttl": str, "one": int, "list": [{"n": enum(1, 2, 3), "one": int}], "env": {str: str}},
        v2={"s": int, "two": int, "list": [{"n": enum(1, 2, 3), "two": int}], "env": [PAIR]},
        v3={"in": {"s": int}, "one": str, "items": [{"n": enum(1, 2, 3), "three": int}], "env": keyed(PAIR, "name")},
        v4={"s": int, "list": keyed({"n": enum(1, 2, 3), "two": int, "four": int}, "n"), "env": {str: str}},
    )


def _first_steps(made):
    hidden = removed("spec.one", "spec.list[*].one"), added("spec.two", "spec.list[*].two")
    made.step("v1", "v2", seconds("spec.ttl", "spec.s"), map_to_list("spec.env"), *hidden)
    moves = rename("spec.s", "spec.in.s"), rename("spec.list", "spec.items")
    hidden = removed("spec.two", "spec.items[*].two"), added("spec.one", "spec.items[*].three")
    made.step("v2", "v3", *moves, *hidden)
    return made


def hub():
    made = _first_steps(_versions())
    made.step("v2", "v4", removed("spec.two"), added("spec.list[*].four"), list_to_map("spec.env"))
    return made


def chain():
    made = _first_steps(_versions())
    moves = rename("spec.in.s", "spec.s"), rename("spec.items", "spec.list"), list_to_map("spec.env")
    made.step(
        "v3", "v4", *moves, removed("spec.one", "spec.list[*].three"), added("spec.list[*].two", "spec.list[*].four")
    )
    return made


def made_in(*modules):
    """The functions of these modules, by name."""
    return {
        name: make
        for module in modules
        for name, make in vars(module).items()
        if getattr(make, "__module__", "") == module.__name__
    }


EARLY_APIS = {"hub": hub, "chain": chain} | made_in(declared, handwritten)
"""Every release of crdhook can load these."""
