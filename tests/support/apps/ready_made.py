"""Small APIs that reach `list_to_item`, `item_to_list`, `split` and `number_to_quantity` in every kind of place."""

from crdhook import (
    absent_means,
    added,
    function,
    item_to_list,
    list_to_item,
    number_to_quantity,
    removed,
    rename,
    split,
    values,
)
from support.shapes import Raw, enum, keyed, seconds, step

PORT = Raw(int, minimum=1, maximum=65535)
EITHER = Raw(**{"x-kubernetes-int-or-string": True})


def nested_blocks():
    """As Terraform's blocks are in a Crossplane kind. Rules may go outside in, or inside out."""
    older = {"filter": [{"tag": [{"key": str}], "old": int}], "ttl": str, "all": [{"in": [{"n": int}], "id": str}]}
    newer = {"filter": {"tag": {"key": str}, "new": int}, "s": int, "all": [{"in": {"n": int}, "id": str}]}
    return step(
        {"a": [older], "b": [{"in": [{"n": int, "old": int}]}]},
        {"a": newer, "c": {"in": {"m": int}}},
        list_to_item("spec.a"),
        list_to_item("spec.a.filter"),
        list_to_item("spec.a.filter.tag"),
        list_to_item("spec.a.all[*].in"),
        seconds("spec.a.ttl", "spec.a.s"),
        removed("spec.a.filter.old", "spec.b[*].in[*].old"),
        added("spec.a.filter.new"),
        rename("spec.b[*].in[*].n", "spec.b[*].in[*].m"),
        list_to_item("spec.b[*].in"),
        list_to_item("spec.b", to="spec.c"),
    )


def plurals():
    null = Raw(int, nullable=True)
    older = {"host": str, "ip": str, "n": null, "m": {str: int}, "l": [{"name": str, "x": int}], "ref": {"name": str}}
    newer = {"hosts": [str], "ip": str, "ips": [str], "n": [null], "m": {str: [int]}, "l": [{"name": str, "x": [int]}]}
    return step(
        older,
        newer | {"to": {"refs": keyed({"name": enum("a", "b", "c"), "new": int}, "name")}},
        item_to_list("spec.host", to="spec.hosts"),
        item_to_list("spec.ip", to="spec.ips"),
        item_to_list("spec.n"),
        item_to_list("spec.m.*"),
        item_to_list("spec.l[*].x"),
        item_to_list("spec.ref", to="spec.to.refs"),
        added("spec.to.refs[*].new"),
    )


def splits():
    peer = {"host": str, "port": PORT}
    older = {"address": str, "image": str, "url": Raw(str, nullable=True), "hosts": [str], "mix": str}
    newer = peer | {"image": str, "tag": str, "url": peer | {"new": int}, "hosts": [peer]}
    return step(
        older | {"l": [{"name": str, "address": str, "old": int}]},
        newer | {"l": [{"name": str, "to": peer}], "on": bool, "x": float, "either": EITHER, "mode": str},
        split("spec.address", into=["spec.host", "spec.port"], by=":"),
        split("spec.image", into=["spec.image", "spec.tag"], by=":"),
        split("spec.url", into=["spec.url.host", "spec.url.port"], by=":"),
        split("spec.hosts[*]", into=["spec.hosts[*].host", "spec.hosts[*].port"], by=":"),
        split("spec.l[*].address", into=["spec.l[*].to.host", "spec.l[*].to.port"], by=":"),
        split("spec.mix", into=["spec.x", "spec.either", "spec.on", "spec.how"], by=", "),
        rename("spec.how", "spec.mode"),
        added("spec.url.new"),
        removed("spec.l[*].old"),
    )


def split_and_mapped():
    older, newer = {"p": Raw(str, enum=["80/tcp", "53/udp", "80"])}, {"port": int, "protocol": enum("TCP", "UDP")}
    table = values("spec.protocol", {"tcp": "TCP", "udp": "UDP"})
    return step(older, newer, split("spec.p", into=["spec.port", "spec.protocol"], by="/"), table)


def amounts():
    older = {"gb": Raw(int, minimum=1), "cpu": float, "l": [{"name": str, "limit": int}], "limits": {str: float}}
    newer = {"disk": {"size": str}, "cpu": EITHER, "l": [{"name": str, "limit": str}], "limits": {str: str}}
    return step(
        older,
        newer,
        number_to_quantity("spec.gb", to="spec.disk.size", unit="Gi"),
        number_to_quantity("spec.cpu", unit=""),
        number_to_quantity("spec.l[*].limit", unit="m"),
        number_to_quantity("spec.limits.*", unit="Mi"),
    )


def implied_values():
    older = {"tls": bool, "l": [{"name": str, "on": bool}], "old": str}
    newer = {"secure": bool, "l": [{"name": str, "on": bool}], "engine": str}
    return step(
        older,
        newer,
        absent_means("spec.tls", True),
        rename("spec.tls", "spec.secure"),
        absent_means("spec.l[*].on", False),
        added("spec.engine"),
        absent_means("spec.engine", "postgres"),
        removed("spec.old"),
        absent_means("spec.old", "a", going="down"),
    )


def no_annotation_is_true():
    def up(obj):
        annotations = obj["metadata"].get("annotations") or {}
        if isinstance(obj.setdefault("spec", {}), dict):
            obj["spec"]["backup"] = annotations.pop("example.com/backup", "") != "false"

    def down(obj):
        if isinstance(obj.get("spec"), dict) and obj["spec"].get("backup") is False:
            obj["metadata"].setdefault("annotations", {})["example.com/backup"] = "false"

    rule = function(up, down, covers=["spec.backup"], reads=["metadata.annotations"])
    return step({"n": int}, {"n": int, "backup": bool}, rule, absent_means("spec.backup", True))
