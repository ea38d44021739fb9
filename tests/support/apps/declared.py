"""Small APIs that reach every declared rule in every kind of place."""

from crdhook import added, list_to_map, map_to_list, removed, rename, transform, values
from crdhook.transforms import integer_to_quantity, quantity_to_integer
from support.shapes import PAIR, Raw, enum, keyed, preserving, seconds, step


def both_sides_lose():
    older, newer = {"a": int, "old": {"x": int, "y": [str]}}, {"a": int, "new": [{"x": int}]}
    return step(older, newer, removed("spec.old"), added("spec.new"))


def hidden_in_lists_and_maps():
    def spec(extra):
        item = {"name": enum("a", "b", "c"), "n": enum(1, 2), extra: int}
        return {"plain": [item], "keyed": keyed(item, "name"), "map": {str: item}, "deep": [{"in": [item], "n": int}]}

    places = ("spec.plain[*]", "spec.keyed[*]", "spec.map.*", "spec.deep[*].in[*]")
    return step(spec("old"), spec("new"), *(r for at in places for r in (removed(f"{at}.old"), added(f"{at}.new"))))


def keys_differ():
    port = {"port": enum(1, 2, 3), "note": str}
    wide = port | {"protocol": enum("TCP", "UDP")}
    older = {"a": keyed(port, "port"), "b": [port], "c": keyed(port, "port")}
    newer = {"a": keyed(wide, "port", "protocol"), "b": keyed(wide, "port"), "c": [wide]}
    return step(older, newer, added("spec.a[*].protocol", "spec.b[*].protocol", "spec.c[*].protocol"))


def key_renamed():
    older, newer = keyed({"id": str, "old": int}, "id"), keyed({"name": str, "new": int}, "name")
    rules = rename("spec.a", "spec.b"), rename("spec.b[*].id", "spec.b[*].name")
    return step({"a": older}, {"b": newer}, *rules, removed("spec.b[*].old"), added("spec.b[*].new"))


def deep_moves():
    older = {"a": int, "b": {"c": {"d": str, "gone": int}}, "keep": {"x": int, "y": int}}
    newer = {"p": {"q": {"a": int, "new": int}}, "d": str, "keep": {"x": int, "z": {"y": int}}}
    moves = rename("spec.a", "spec.p.q.a"), rename("spec.b.c.d", "spec.d"), rename("spec.keep.y", "spec.keep.z.y")
    return step(older, newer, *moves, removed("spec.b.c.gone"), added("spec.p.q.new"))


def wrapped_and_unwrapped():
    older = {"size": str, "box": {"value": int, "unit": str}, "all": [str]}
    newer = {"size": {"value": str, "class": str}, "box": int, "all": [{"name": str, "n": int}]}
    return step(
        older,
        newer,
        rename("spec.size", "spec.size.value"),
        removed("spec.box.unit"),
        rename("spec.box.value", "spec.box"),
        rename("spec.all[*]", "spec.all[*].name"),
        added("spec.size.class", "spec.all[*].n"),
    )


def swapped():
    swap = rename("spec.a", "spec.tmp"), rename("spec.b", "spec.a"), rename("spec.tmp", "spec.b")
    return step({"a": int, "b": str}, {"a": str, "b": int}, *swap)


def both_spellings():
    older = {"a": int, "b": int, "list": [{"a": int, "in": {"b": int}, "n": int}], "o": {"x": int}, "p": {"x": int}}
    newer = {"b": int, "list": [{"in": {"b": int}, "n": int}], "p": {"x": int, "y": int}}
    rules = rename("spec.a", "spec.b"), rename("spec.list[*].a", "spec.list[*].in.b"), rename("spec.o", "spec.p")
    return step(older, newer, *rules, added("spec.p.y"))


def both_spellings_in_the_newer():
    return step({"a": int, "n": int}, {"a": int, "b": int, "n": int}, rename("spec.a", "spec.b"))


def value_tables():
    older = {"mode": enum("a", "b", "c"), "all": [enum("a", "b")], "on": bool, "swap": enum("a", "b"), "free": str}
    newer = {"mode": enum("X", "Y", "Z"), "all": [enum("X", "b")], "on": enum("On", "Off", "Auto")}
    return step(
        older,
        newer | {"swap": enum("a", "b"), "free": str},
        values("spec.mode", {"a": "X", "b": "X", "c": "Y"}),
        values("spec.all[*]", {"a": "X"}),
        values("spec.on", {True: "On", False: "Off"}),
        values("spec.swap", {"a": "b", "b": "a"}),
        values("spec.free", {"a": "b"}),
    )


def transforms():
    def spec(kind, name):
        item = {"name": str, "timeout": kind}
        return {name: kind, "waits": [kind], "delays": {str: kind}, "a": [item], "b": keyed(item, "name"), "size": kind}

    places = ("spec.waits[*]", "spec.delays.*", "spec.a[*].timeout", "spec.b[*].timeout")
    size = transform("spec.size", up=quantity_to_integer, down=integer_to_quantity)
    return step(spec(str, "ttl"), spec(int, "s"), seconds("spec.ttl", "spec.s"), size, *map(seconds, places))


def maps_and_lists():
    older = {"a": {str: str}, "b": [PAIR | {"old": int}], "c": {str: {"n": int}}, "d": keyed(PAIR, "name")}
    newer = {"a": [PAIR | {"new": int}], "b": {str: str}, "c": keyed({"id": str, "n": int, "new": int}, "id")}
    return step(
        older,
        newer | {"d": {str: {"value": str, "new": int}}},
        removed("spec.b[*].old"),
        map_to_list("spec.a"),
        list_to_map("spec.b"),
        map_to_list("spec.c", key="id", value=None),
        list_to_map("spec.d", value=None),
        added("spec.a[*].new", "spec.c[*].new", "spec.d.*.new"),
    )


def defaults():
    one = Raw(int, default=1)
    older = {"a": int, "b": one, "old": one, "ttl": str, "list": [{"n": int, "m": one, "old": int}]}
    newer = {"a": one, "b": int, "new": one, "s": one, "list": [{"n": one, "m": int, "new": one}]}
    hidden = removed("spec.old", "spec.list[*].old"), added("spec.new", "spec.list[*].new")
    return step(older, newer, *hidden, seconds("spec.ttl", "spec.s"))


def defaulted_parents():
    older = {"a": int, "box": {"x": int, "old": int}}
    newer = {"p": Raw({"a": Raw(int, default=2), "new": int}, default={}), "box": Raw({"x": int}, default={"x": 1})}
    return step(older, newer, rename("spec.a", "spec.p.a"), added("spec.p.new"), removed("spec.box.old"))


def nullables():
    null = Raw(int, nullable=True)
    older = {"a": null, "b": int, "old": null, "c": null, "box": Raw({"x": null, "y": int}, nullable=True)}
    newer = {"a": int, "b": null, "p": Raw({"c": null}, nullable=True), "box": Raw({"y": int}, nullable=True), "x": int}
    return step(older, newer, removed("spec.old"), rename("spec.c", "spec.p.c"), rename("spec.box.x", "spec.x"))


def unknown_fields():
    embedded = Raw(preserving({}), **{"x-kubernetes-embedded-resource": True})
    either = Raw(**{"x-kubernetes-int-or-string": True})
    older = {"open": preserving({"x": int}), "any": preserving(), "pod": embedded, "port": either, "p": preserving({})}
    newer = {"open": {"x": int}, "whatever": preserving(), "template": embedded, "p": preserving({"a": int})}
    moves = rename("spec.any", "spec.whatever"), rename("spec.pod", "spec.template")
    return step(older, newer, *moves, removed("spec.port"))


def declined_out_of_a_parent():
    older, newer = {"box": {"ttl": str, "n": int}}, {"box": {"n": int, "new": int}, "s": int}
    return step(older, newer, seconds("spec.box.ttl", "spec.s"), added("spec.box.new"))


def keys_change():
    older = keyed({"type": enum("a", "b", "c"), "old": int}, "type")
    newer = keyed({"type": enum("X", "Y", "Z"), "new": int}, "type")
    table = values("spec.a[*].type", {"a": "X", "b": "X", "c": "Y"})
    return step({"a": older}, {"a": newer}, table, removed("spec.a[*].old"), added("spec.a[*].new"))


def into_a_map():
    older, newer = {"zone": str, "tags": {str: str}}, {"tags": {str: str}}
    return step(older, newer, rename("spec.zone", 'spec.tags["x.y/z"]'))


def nested_reshapes():
    older = {"pools": {str: {"env": {str: str}, "ttl": str}}}
    newer = {"pools": keyed({"name": str, "env": keyed(PAIR | {"new": int}, "name"), "s": int}, "name")}
    inner = map_to_list("spec.pools[*].env"), seconds("spec.pools[*].ttl", "spec.pools[*].s")
    return step(older, newer, map_to_list("spec.pools", value=None), *inner, added("spec.pools[*].env[*].new"))


def map_values_become_objects():
    older, newer = {"a": {str: str}}, {"a": {str: {"value": str, "new": int}}}
    return step(older, newer, rename("spec.a.*", "spec.a.*.value"), added("spec.a.*.new"))
