"""Converters with one fault each, and what `crdhook check` must say of it."""

import itertools

from crdhook import function, transform, values
from support.shapes import Raw, enum, step

clock = itertools.count()


def nothing(obj):
    pass


def crashes():
    return step({"port": str}, {"port": int}, transform("spec.port", up=int, down=str))


def crashes_on_an_optional_field():
    def up(obj):
        if "a" in obj.get("spec", {}):
            obj["spec"]["b"] = obj["spec"].pop("a") * obj["spec"]["n"]

    return step({"a": bool, "n": int}, {"b": int, "n": int}, function(up, nothing, covers=["spec.a", "spec.b"]))


def misspells_a_field():
    rule = transform("spec.a", up=lambda text: {"txet": text}, down=lambda box: box.get("text"))
    return step({"a": str}, {"a": {"text": str}}, rule)


def makes_the_wrong_type():
    return step({"a": bool}, {"a": int}, transform("spec.a", up=str, down=bool))


def leaves_the_bounds():
    return step({"on": bool}, {"on": Raw(int, minimum=1)}, transform("spec.on", up=int, down=bool))


def leaves_the_enum():
    return step({"mode": enum("a")}, {"mode": enum("Auto")}, values("spec.mode", {"a": "auto"}))


def invents_a_default():
    def up(obj):
        obj.setdefault("spec", {}).setdefault("b", 1)

    return step({"a": int}, {"a": int, "b": int}, function(up, nothing, covers=["spec.b"]))


def reads_the_clock():
    return step({"a": bool}, {"a": int}, transform("spec.a", up=lambda _: next(clock), down=bool))


def drops_the_labels():
    def up(obj):
        obj["metadata"].pop("labels", None)

    return step({"a": int}, {"a": int}, function(up, nothing, covers=["spec.a"]))


def exits():
    def up(value):
        raise SystemExit(3)

    return step({"a": int}, {"a": str}, transform("spec.a", up=up, down=len))


FAULTS = {
    "crashes": ["a rule raised on a valid value", "ValueError", "rule: transform('spec.port')"],
    "crashes_on_an_optional_field": ["a rule raised on a valid value", "KeyError: 'n'", "rule: function(up, nothing"],
    "misspells_a_field": ["the target prunes", "spec.a.txet in v2", "rule: transform('spec.a')"],
    "makes_the_wrong_type": ["the target prunes", "is not integer", "rule: transform('spec.a')"],
    "leaves_the_bounds": ["the target rejects", "must be at least 1, not 0", "rule: transform('spec.on')"],
    "leaves_the_enum": ["the target rejects", 'not "auto"', "rule: values('spec.mode')"],
    "invents_a_default": ["law 3", "spec.b in v2", "rule: function(up, nothing"],
    "reads_the_clock": ["law 5", "spec.a in v2", "rule: transform('spec.a')"],
    "drops_the_labels": ["law 1", "metadata.labels", "rule: function(up, nothing"],
    "exits": ["a rule raised on a valid value", "SystemExit: 3", "rule: transform('spec.a')"],
}
