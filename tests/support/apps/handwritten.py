"""Small APIs with hand-written rules, many of them lossy in both directions."""

from crdhook import Unconvertible, added, function, removed, transform
from support.shapes import keyed, step


def one_becomes_many():
    def first(items):
        if not items:
            raise Unconvertible("must not be empty")
        return items[0]

    older, newer = {"host": {"name": str, "old": int}}, {"hosts": [{"name": str, "new": int}]}
    many = transform("spec.host", up=lambda host: [host], down=first, to="spec.hosts")
    return step(older, newer, removed("spec.host.old"), many, added("spec.hosts[*].new"))


def rules_make_nulls():
    def up(text):
        return {"first": text[:1] or None, "rest": text[1:] or None}

    def down(parts):
        return (parts.get("first") or "") + (parts.get("rest") or "") or None

    older, newer = {"a": str, "b": [{"c": str}]}, {"a": {"first": str, "rest": str}, "b": [{"c": str}]}
    return step(older, newer, transform("spec.a", up, down), transform("spec.b[*].c", lambda c: c or None, str))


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


def function_writes_other_paths():
    def pause(obj):
        for item in obj.get("spec", {}).get("pools", []):
            if item.pop("paused", False):
                item["replicas"] = 0

    older, newer = [{"name": str, "replicas": int, "paused": bool}], [{"name": str, "replicas": int}]
    return step({"pools": older}, {"pools": newer}, function(pause, lambda obj: None, covers=["spec.pools[*].paused"]))


def text_becomes_a_list():
    def split(text):
        return [{"name": name} for name in text.split(",") if name]

    def join(items):
        return ",".join(item["name"] for item in items if item.get("name"))

    rules = transform("spec.hosts", split, join), added("spec.hosts[*].n")
    return step({"hosts": str}, {"hosts": [{"name": str, "n": int}]}, *rules)


def list_is_sorted():
    item = {"name": str, "n": int}
    rule = transform("spec.a", up=lambda items: sorted(items, key=lambda item: item["name"]), down=list)
    return step({"a": keyed(item | {"old": int}, "name")}, {"a": keyed(item, "name")}, removed("spec.a[*].old"), rule)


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
