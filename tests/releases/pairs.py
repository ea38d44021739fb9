"""Pairs of releases of one kind. It uses only what crdhook 0.1.0 has, since that release loads it too."""

import json
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

from crdhook import Resource, Unconvertible, added, function, removed, rename, transform, values
from crdhook.transforms import duration_to_seconds, seconds_to_duration

GROUP = "releases.example.com"
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


class Shape(NamedTuple):
    """Some fields in one release: their schemas in each version, and a function from their parent's path to rules."""

    v1: dict
    v2: dict
    rules: object = lambda at: []


class Change(NamedTuple):
    before: Shape
    after: Shape
    written: dict
    """What a client of each version writes."""


def _to_minutes(seconds):
    return f"{seconds // 60}m"


def _whole_minutes(text):
    return duration_to_seconds(text) // 60 * 60


def _with_days(text):
    return int(text[:-1]) * 86400 if text.endswith("d") else duration_to_seconds(text)


def _short_only(seconds):
    if seconds > 3600:
        raise Unconvertible("too long")
    return seconds_to_duration(seconds)


def _seconds(name, up=duration_to_seconds, down=seconds_to_duration):
    return Shape({name: TEXT}, {f"{name}S": NUMBER}, lambda at: [transform(f"{at}.{name}", up, down, f"{at}.{name}S")])


def _added(name, schema=NUMBER):
    return Shape({}, {name: schema}, lambda at: [added(f"{at}.{name}")])


def _removed(name):
    return Shape({name: TEXT}, {}, lambda at: [removed(f"{at}.{name}")])


def _renamed(old, new, schema=TEXT):
    return Shape({old: schema}, {new: schema}, lambda at: [rename(f"{at}.{old}", f"{at}.{new}")])


def _mapped(mapping):
    return Shape({"mode": TEXT}, {"mode": TEXT}, lambda at: [values(f"{at}.mode", mapping)])


def _object(**properties):
    return {"type": "object", "properties": properties}


def _joined(at):
    def parent(obj):
        for key in at.split("."):
            obj = obj.get(key) or {}
        return obj

    def split(obj):
        host, _, port = parent(obj).get("host", "").partition(":")
        parent(obj).update({"host": host, "port": int(port)} if port else {})

    def join(obj):
        if "port" in (holder := parent(obj)):
            holder["host"] = f"{holder.get('host', '')}:{holder.pop('port')}"

    return [function(split, join, covers=[f"{at}.host", f"{at}.port"])]


_RANGE = _object(low=NUMBER, high=NUMBER)
CHANGES = {
    "backport": Change(_added("priority"), Shape({"priority": NUMBER}, {"priority": NUMBER}), {"v2": {"priority": 7}}),
    "backport with a default": Change(
        _added("weight"), Shape({"weight": NUMBER | {"default": 1}}, {"weight": NUMBER}), {"v2": {"weight": 7}}
    ),
    "backport under another name": Change(_added("rank"), _renamed("level", "rank", NUMBER), {"v2": {"rank": 7}}),
    "backport with a transform": Change(_added("graceS"), _seconds("grace"), {"v2": {"graceS": 90}}),
    "backport of a part": Change(
        _added("range", _RANGE),
        Shape({"range": _object(low=NUMBER)}, {"range": _RANGE}, lambda at: [added(f"{at}.range.high")]),
        {"v2": {"range": {"low": 1, "high": 2}}},
    ),
    "backport into a string": Change(
        Shape({"host": TEXT}, {"host": TEXT, "port": NUMBER}, lambda at: [added(f"{at}.port")]),
        Shape({"host": TEXT}, {"host": TEXT, "port": NUMBER}, _joined),
        {"v2": {"host": "db", "port": 80}},
    ),
    "comeback": Change(_removed("legacy"), Shape({"legacy": TEXT}, {"legacy": TEXT}), {"v1": {"legacy": "x"}}),
    "a rename after all": Change(
        Shape({"old": TEXT}, {"compat": TEXT}, lambda at: [removed(f"{at}.old"), added(f"{at}.compat")]),
        _renamed("old", "compat"),
        {"v1": {"old": "x"}, "v2": {"compat": "y"}},
    ),
    "down is fixed": Change(_seconds("ttl", down=_to_minutes), _seconds("ttl"), {"v2": {"ttlS": 90}}),
    "up is fixed": Change(_seconds("wait", up=_whole_minutes), _seconds("wait"), {"v1": {"wait": "90s"}}),
    "down declines less": Change(_seconds("age", down=_short_only), _seconds("age"), {"v2": {"ageS": 7200}}),
    "up takes more": Change(_seconds("gap"), _seconds("gap", up=_with_days), {"v1": {"gap": "90s"}}),
    "a mapping is refined": Change(_mapped({"a": "X", "b": "X"}), _mapped({"a": "X", "b": "Y"}), {"v1": {"mode": "b"}}),
    "a new default": Change(
        _added("secret", TEXT),
        Shape(
            {"tries": NUMBER | {"default": 2}},
            {"secret": TEXT, "tries": NUMBER | {"default": 2}},
            lambda at: [added(f"{at}.secret")],
        ),
        {"v2": {"secret": "s"}},
    ),
    "nothing": Change(_removed("note"), _removed("note"), {"v1": {"note": "n"}}),
}
_KEYED = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
PLACES = (
    "spec",
    "spec.box",
    "spec.keyed[*]",
    "spec.named[*]",
    "spec.plain[*]",
    "spec.map.*",
    "status",
    "status.named[*]",
)


class Pair(NamedTuple):
    """Changes by the place of their fields. With `hub`, the second release converts through a new v3."""

    kind: str
    changes: list[tuple[str, str]]
    writer: str
    storage: str
    hub: bool = False

    def resource(self, release):
        shapes = [(place, CHANGES[name][release - 1]) for place, name in self.changes]
        rules = [rule for place, shape in shapes for rule in shape.rules(place)]
        schemas = {name: _schema([(at, getattr(shape, name)) for at, shape in shapes]) for name in ("v1", "v2")}
        steps = [("v1", "v2", *rules)]
        if self.hub and release == 2:
            schemas["v3"], steps = schemas["v2"], [("v1", "v3", *rules), ("v2", "v3")]
        resource = _resource(self.kind, schemas, self.storage)
        for step in steps:
            resource.step(*step)
        return resource

    def written(self):
        """The object's spec and status. Each list and map has two items, and the second has the changing fields."""
        obj = {"spec": {"size": 1}, "status": {"size": 1}}
        for place, name in self.changes:
            section, _, holder = place.partition(".")
            node = obj[section]
            if holder == "box":
                node = node.setdefault("box", {"size": 1})
            elif holder == "map.*":
                node = node.setdefault("map", {"a": {"size": 1}, "b": {"size": 2}})["b"]
            elif holder:
                key = "url" if holder == "plain[*]" else "name"
                node = node.setdefault(holder.removesuffix("[*]"), [{key: "a", "size": 1}, {key: "b", "size": 2}])[1]
            node |= CHANGES[name].written.get(self.writer, {})
        return obj


def _schema(placed):
    def fields(place, **more):
        return _object(size=NUMBER, **more, **{k: v for at, own in placed if at == place for k, v in own.items()})

    def items(place, **more):
        return {"type": "array", "items": fields(place, **more)}

    keyed = items("spec.keyed[*]", name=TEXT) | _KEYED
    keyed["items"]["required"] = ["name"]
    spec = fields(
        "spec",
        box=fields("spec.box"),
        keyed=keyed,
        named=items("spec.named[*]", name=TEXT),
        plain=items("spec.plain[*]", url=TEXT),
        map={"type": "object", "additionalProperties": fields("spec.map.*")},
    )
    return _object(spec=spec, status=fields("status", named=items("status.named[*]", name=TEXT)))


def _resource(kind, schemas, storage):
    common = {"served": True, "subresources": {"status": {}}}
    versions = [
        {"name": name, "storage": name == storage, "schema": {"openAPIV3Schema": schema}, **common}
        for name, schema in schemas.items()
    ]
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": versions},
    }
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "crd.json")).write_text(json.dumps(crd))
        return Resource.from_crd(path)


def generated(seed):
    rng = random.Random(seed)
    changes = []
    for name in rng.sample(list(CHANGES), rng.randint(1, 5)):
        places = ("spec", "spec.box", "status") if name == "backport into a string" else PLACES
        changes.append((rng.choice(places), name))
    return Pair(f"Seed{seed}", changes, rng.choice(["v1", "v2"]), rng.choice(["v1", "v2"]), rng.random() < 0.3)


ORDINARY = [
    Pair("Backport", [("spec", "backport")], "v2", "v1"),
    Pair("Comeback", [("spec", "comeback")], "v1", "v2"),
    Pair("Rename", [("spec", "a rename after all")], "v1", "v2"),
    Pair("Fix", [("spec", "down is fixed")], "v2", "v1"),
    Pair("Default", [("spec.named[*]", "a new default"), ("spec.plain[*]", "a new default")], "v2", "v1"),
    Pair("Hub", [("spec", "a new default")], "v2", "v1", hub=True),
    Pair("Report", [("status", "backport"), ("status.named[*]", "down is fixed")], "v2", "v1"),
]
