"""Small APIs that reach every rule in every kind of place, each a function that makes its resource."""

from crdhook import Unconvertible, added, function, list_to_map, map_to_list, removed, rename, transform, values
from crdhook.transforms import duration_to_seconds, integer_to_quantity, quantity_to_integer, seconds_to_duration
from laws.shapes import Raw, enum, keyed, preserving, resource, step

APIS = {}
PAIR = {"name": str, "value": str}


def api(make):
    APIS[make.__name__] = make
    return make


def seconds(path, to=None):
    return transform(path, up=duration_to_seconds, down=seconds_to_duration, to=to)


@api
def both_sides_lose():
    older, newer = {"a": int, "old": {"x": int, "y": [str]}}, {"a": int, "new": [{"x": int}]}
    return step(older, newer, removed("spec.old"), added("spec.new"))


@api
def hidden_in_lists_and_maps():
    def spec(extra):
        item = {"name": enum("a", "b", "c"), "n": enum(1, 2), extra: int}
        return {"plain": [item], "keyed": keyed(item, "name"), "map": {str: item}, "deep": [{"in": [item], "n": int}]}

    places = ("spec.plain[*]", "spec.keyed[*]", "spec.map.*", "spec.deep[*].in[*]")
    return step(spec("old"), spec("new"), *(r for at in places for r in (removed(f"{at}.old"), added(f"{at}.new"))))


@api
def keys_differ():
    port = {"port": enum(1, 2, 3), "note": str}
    wide = port | {"protocol": enum("TCP", "UDP")}
    older = {"a": keyed(port, "port"), "b": [port], "c": keyed(port, "port")}
    newer = {"a": keyed(wide, "port", "protocol"), "b": keyed(wide, "port"), "c": [wide]}
    return step(older, newer, added("spec.a[*].protocol", "spec.b[*].protocol", "spec.c[*].protocol"))


@api
def key_renamed():
    older, newer = keyed({"id": str, "old": int}, "id"), keyed({"name": str, "new": int}, "name")
    rules = rename("spec.a", "spec.b"), rename("spec.b[*].id", "spec.b[*].name")
    return step({"a": older}, {"b": newer}, *rules, removed("spec.b[*].old"), added("spec.b[*].new"))


@api
def deep_moves():
    older = {"a": int, "b": {"c": {"d": str, "gone": int}}, "keep": {"x": int, "y": int}}
    newer = {"p": {"q": {"a": int, "new": int}}, "d": str, "keep": {"x": int, "z": {"y": int}}}
    moves = rename("spec.a", "spec.p.q.a"), rename("spec.b.c.d", "spec.d"), rename("spec.keep.y", "spec.keep.z.y")
    return step(older, newer, *moves, removed("spec.b.c.gone"), added("spec.p.q.new"))


@api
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


@api
def swapped():
    swap = rename("spec.a", "spec.tmp"), rename("spec.b", "spec.a"), rename("spec.tmp", "spec.b")
    return step({"a": int, "b": str}, {"a": str, "b": int}, *swap)


@api
def both_spellings():
    older = {"a": int, "b": int, "list": [{"a": int, "in": {"b": int}, "n": int}], "o": {"x": int}, "p": {"x": int}}
    newer = {"b": int, "list": [{"in": {"b": int}, "n": int}], "p": {"x": int, "y": int}}
    rules = rename("spec.a", "spec.b"), rename("spec.list[*].a", "spec.list[*].in.b"), rename("spec.o", "spec.p")
    return step(older, newer, *rules, added("spec.p.y"))


@api
def both_spellings_in_the_newer():
    return step({"a": int, "n": int}, {"a": int, "b": int, "n": int}, rename("spec.a", "spec.b"))


@api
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


@api
def transforms():
    def spec(kind, name):
        item = {"name": str, "timeout": kind}
        return {name: kind, "waits": [kind], "delays": {str: kind}, "a": [item], "b": keyed(item, "name"), "size": kind}

    places = ("spec.waits[*]", "spec.delays.*", "spec.a[*].timeout", "spec.b[*].timeout")
    size = transform("spec.size", up=quantity_to_integer, down=integer_to_quantity)
    return step(spec(str, "ttl"), spec(int, "s"), seconds("spec.ttl", "spec.s"), size, *map(seconds, places))


@api
def one_becomes_many():
    def first(items):
        if not items:
            raise Unconvertible("must not be empty")
        return items[0]

    older, newer = {"host": {"name": str, "old": int}}, {"hosts": [{"name": str, "new": int}]}
    many = transform("spec.host", up=lambda host: [host], down=first, to="spec.hosts")
    return step(older, newer, removed("spec.host.old"), many, added("spec.hosts[*].new"))


@api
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


@api
def defaults():
    one = Raw(int, default=1)
    older = {"a": int, "b": one, "old": one, "ttl": str, "list": [{"n": int, "m": one, "old": int}]}
    newer = {"a": one, "b": int, "new": one, "s": one, "list": [{"n": one, "m": int, "new": one}]}
    hidden = removed("spec.old", "spec.list[*].old"), added("spec.new", "spec.list[*].new")
    return step(older, newer, *hidden, seconds("spec.ttl", "spec.s"))


@api
def defaulted_parents():
    older = {"a": int, "box": {"x": int, "old": int}}
    newer = {"p": Raw({"a": Raw(int, default=2), "new": int}, default={}), "box": Raw({"x": int}, default={"x": 1})}
    return step(older, newer, rename("spec.a", "spec.p.a"), added("spec.p.new"), removed("spec.box.old"))


@api
def nullables():
    null = Raw(int, nullable=True)
    older = {"a": null, "b": int, "old": null, "c": null, "box": Raw({"x": null, "y": int}, nullable=True)}
    newer = {"a": int, "b": null, "p": Raw({"c": null}, nullable=True), "box": Raw({"y": int}, nullable=True), "x": int}
    return step(older, newer, removed("spec.old"), rename("spec.c", "spec.p.c"), rename("spec.box.x", "spec.x"))


@api
def unknown_fields():
    embedded = Raw(preserving({}), **{"x-kubernetes-embedded-resource": True})
    either = Raw(**{"x-kubernetes-int-or-string": True})
    older = {"open": preserving({"x": int}), "any": preserving(), "pod": embedded, "port": either, "p": preserving({})}
    newer = {"open": {"x": int}, "whatever": preserving(), "template": embedded, "p": preserving({"a": int})}
    moves = rename("spec.any", "spec.whatever"), rename("spec.pod", "spec.template")
    return step(older, newer, *moves, removed("spec.port"))


@api
def rules_make_nulls():
    def up(text):
        return {"first": text[:1] or None, "rest": text[1:] or None}

    def down(parts):
        return (parts.get("first") or "") + (parts.get("rest") or "") or None

    older, newer = {"a": str, "b": [{"c": str}]}, {"a": {"first": str, "rest": str}, "b": [{"c": str}]}
    return step(older, newer, transform("spec.a", up, down), transform("spec.b[*].c", lambda c: c or None, str))


@api
def declined_out_of_a_parent():
    older, newer = {"box": {"ttl": str, "n": int}}, {"box": {"n": int, "new": int}, "s": int}
    return step(older, newer, seconds("spec.box.ttl", "spec.s"), added("spec.box.new"))


@api
def functions():
    def join(obj):
        spec = obj.get("spec", {})
        if "host" in spec or "port" in spec:
            if "host" not in spec or "port" not in spec or ":" in spec["host"]:
                raise Unconvertible("needs a plain host and a port")
            spec["address"] = f"{spec.pop('host')}:{spec.pop('port')}"

    def split(obj):
        spec = obj.get("spec", {})
        if "address" in spec:
            host, _, port = spec.pop("address").partition(":")
            if not port.isdecimal():
                raise Unconvertible("must be HOST:PORT")
            spec |= {"host": host, "port": int(port)}

    rule = function(join, split, covers=["spec.host", "spec.port", "spec.address"])
    return step({"host": str, "port": int, "n": int}, {"address": str, "n": int, "new": int}, rule, added("spec.new"))


@api
def function_writes_other_paths():
    def pause(obj):
        for item in obj.get("spec", {}).get("pools", []):
            if item.pop("paused", False):
                item["replicas"] = 0

    older, newer = [{"name": str, "replicas": int, "paused": bool}], [{"name": str, "replicas": int}]
    return step({"pools": older}, {"pools": newer}, function(pause, lambda obj: None, covers=["spec.pools[*].paused"]))


@api
def keys_change():
    older = keyed({"type": enum("a", "b", "c"), "old": int}, "type")
    newer = keyed({"type": enum("X", "Y", "Z"), "new": int}, "type")
    table = values("spec.a[*].type", {"a": "X", "b": "X", "c": "Y"})
    return step({"a": older}, {"a": newer}, table, removed("spec.a[*].old"), added("spec.a[*].new"))


@api
def text_becomes_a_list():
    def split(text):
        return [{"name": name} for name in text.split(",") if name]

    def join(items):
        return ",".join(item["name"] for item in items if item.get("name"))

    rules = transform("spec.hosts", split, join), added("spec.hosts[*].n")
    return step({"hosts": str}, {"hosts": [{"name": str, "n": int}]}, *rules)


@api
def list_is_sorted():
    item = {"name": str, "n": int}
    rule = transform("spec.a", up=lambda items: sorted(items, key=lambda item: item["name"]), down=list)
    return step({"a": keyed(item | {"old": int}, "name")}, {"a": keyed(item, "name")}, removed("spec.a[*].old"), rule)


@api
def into_a_map():
    older, newer = {"zone": str, "tags": {str: str}}, {"tags": {str: str}}
    return step(older, newer, rename("spec.zone", 'spec.tags["x.y/z"]'))


@api
def nested_reshapes():
    older = {"pools": {str: {"env": {str: str}, "ttl": str}}}
    newer = {"pools": keyed({"name": str, "env": keyed(PAIR | {"new": int}, "name"), "s": int}, "name")}
    inner = map_to_list("spec.pools[*].env"), seconds("spec.pools[*].ttl", "spec.pools[*].s")
    return step(older, newer, map_to_list("spec.pools", value=None), *inner, added("spec.pools[*].env[*].new"))


@api
def map_values_become_objects():
    older, newer = {"a": {str: str}}, {"a": {str: {"value": str, "new": int}}}
    return step(older, newer, rename("spec.a.*", "spec.a.*.value"), added("spec.a.*.new"))


@api
def one_field_fans_out():
    def up(obj):
        spec = obj.get("spec", {})
        if "n" in spec:
            spec["min"] = spec["max"] = spec.pop("n")

    def down(obj):
        spec = obj.get("spec", {})
        bounds = [spec.pop(name) for name in ("min", "max") if name in spec]
        if bounds:
            spec["n"] = bounds[0]

    rule = function(up, down, covers=["spec.n", "spec.min", "spec.max"])
    return step({"n": int, "x": int}, {"min": int, "max": int, "x": int}, rule)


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


@api
def hub():
    made = _first_steps(_versions())
    made.step("v2", "v4", removed("spec.two"), added("spec.list[*].four"), list_to_map("spec.env"))
    return made


@api
def chain():
    made = _first_steps(_versions())
    moves = rename("spec.in.s", "spec.s"), rename("spec.items", "spec.list"), list_to_map("spec.env")
    made.step(
        "v3", "v4", *moves, removed("spec.one", "spec.list[*].three"), added("spec.list[*].two", "spec.list[*].four")
    )
    return made
