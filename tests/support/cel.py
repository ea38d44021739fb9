"""CRDs with CEL rules, and the comparison of an offline verdict on them with the real API server's."""

import re
from collections import Counter

from crdhook import Resource
from crdhook.app.resource import kind_of
from crdhook.cel.validator import evaluate_rules
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import encode
from support.agreement import STRICT, offline

STRING = {"type": "string", "maxLength": 300}
INTEGER = {"type": "integer"}
NUMBER = {"type": "number"}
BOOLEAN = {"type": "boolean"}
INT_OR_STRING = {"x-kubernetes-int-or-string": True, "maxLength": 50}
ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}

_PREFIX = re.compile(r'^(Invalid value: "\w*": |Forbidden: |Required value: )|(?<=^Duplicate value): "\w*"$')
_ERROR = re.compile(r".*(?: evaluating| macro signature for) rule: ", re.DOTALL)
_BLOCKED = "some validation rules were not checked"


def formatted(name):
    return STRING | {"format": name}


def struct(**properties):
    return {"type": "object", "properties": properties}


def array(items, kind=None, keys=()):
    node = {"type": "array", "maxItems": 8, "items": items}
    if keys:
        return node | {
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": list(keys),
            "items": items | {"required": list(keys)},
        }
    return node | {"x-kubernetes-list-type": kind} if kind else node


def mapping(values):
    return {"type": "object", "maxProperties": 8, "additionalProperties": values}


def ruled(node, *rules):
    return node | {"x-kubernetes-validations": [{"rule": rule} if type(rule) is str else rule for rule in rules]}


def crd_of(schema, kind="Probe"):
    plural = f"{kind.lower()}s"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]},
    }


def resource_of(crd, folder):
    (path := folder / f"{crd['metadata']['name']}.json").write_bytes(encode(crd))
    return Resource.from_crd(path)


def probe(name="a", **fields):
    return {"apiVersion": "example.com/v1", "kind": "Probe", "metadata": {"name": name}, **fields}


def without_rules(value):
    if type(value) is dict:
        return {key: without_rules(child) for key, child in value.items() if key != "x-kubernetes-validations"}
    return list(map(without_rules, value)) if type(value) is list else value


def _plain(field):
    """One spelling for `a[b].c` and `a["b"].c`. The API server calls the object itself `<nil>`."""
    return re.sub(r'[.\[\]"]+', ".", field.replace("<nil>", "")).strip(".")


def _said(message):
    """A rule's own words. Of an error in a rule, only which rule it was: crdhook gives the reason in its own words."""
    return _ERROR.sub("an error in: ", _PREFIX.sub("", message))


class Comparison:
    """Sends each write to the API server and to crdhook, and keeps what differs."""

    def __init__(self, cluster, resource, version="v1"):
        self._cluster, self._resource = cluster, resource
        crd = kind_of(resource).crd
        namespace = "/namespaces/default" if crd.namespaced else ""
        self.path = f"/apis/{crd.group}/{version}{namespace}/{crd.plural}"
        self.differences = []
        self.verdicts = Counter()

    def store(self, obj):
        return self._cluster.request("POST", self.path, obj).body

    def create(self, obj):
        return self._compare(obj, None, self._cluster.request("POST", self.path, obj, query=STRICT, check=False))

    def update(self, obj, old):
        obj = obj | {"metadata": old["metadata"]}
        path = f"{self.path}/{old['metadata']['name']}"
        return self._compare(obj, old, self._cluster.request("PUT", path, obj, query=STRICT, check=False))

    def assert_agreement(self):
        assert not self.differences, "\n".join(self.differences)

    def _compare(self, obj, old, response):
        """The verdict must be the same. So must each rule's path, reason and message, where the rules ran."""
        outcome = offline(self._resource, obj, old)
        accepted = response.status < 300
        causes = response.body.get("details", {}).get("causes", []) if response.status == 422 else []
        blocked = any(_BLOCKED in cause["message"] for cause in causes)
        self.verdicts["accepted" if accepted else "refused"] += 1
        found = [f"skipped: {skipped}" for skipped in outcome.skipped_rules]
        if accepted == bool(outcome.errors):
            found.append(f"the API server answers {response.status}; offline errors: {len(outcome.errors)}")
        if causes and blocked != outcome.rules_blocked:
            found.append(f"the API server {'does not run' if blocked else 'runs'} the rules: {causes}")
        if (accepted or causes) and not blocked:
            found += self._unlike_causes(outcome, causes, obj, old)
        if found:
            self.differences.append("\n    ".join([f"{_content(obj)}, was {old and _content(old)}", *found]))
        return accepted

    def _unlike_causes(self, outcome, causes, obj, old):
        """The rest of the schema's faults are worded differently on purpose, so only rules are compared in full."""
        kind = kind_of(self._resource)
        schema = kind.crd.version_of(obj).schema
        from_rules = set(evaluate_rules(schema, outcome.object, old).errors)
        ours = Counter((_plain(show(e.path)), e.reason, _said(e.message)) for e in outcome.errors if e in from_rules)
        others = {_plain(show(error.path)) for error in outcome.errors if error not in from_rules}
        theirs = Counter((_plain(c.get("field", "")), c["reason"], _said(c["message"])) for c in causes)
        self.verdicts["refused by a rule"] += bool(ours)
        unexplained = [cause for cause in theirs - ours if cause[0] not in others and not (others and not cause[0])]
        return [f"only offline: {cause}" for cause in ours - theirs] + [f"only live:    {c}" for c in unexplained]


def _content(obj):
    return str({key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata")})[:600]
