"""Telling a story to a converted CRD and to twins that have one version each, and comparing what clients see."""

import copy
import itertools
import re

from crdhook.jsontree.values import MISSING
from support.apps.rigs import GROUP, RIGS
from support.kube import CRDS
from twin.stories import FOUNDED, REPLICAS, SHARED_LISTS, Write, schema_of, smaller

_names = (f"o{number}" for number in itertools.count())


def install_twins(cluster):
    names = []
    for version in RIGS[0].crd()["spec"]["versions"]:
        group = f"{version['name']}.{GROUP}"
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": "Twin", "plural": "twins"}}
        crd = {"metadata": {"name": f"twins.{group}"}, "spec": spec | {"versions": [version | {"storage": True}]}}
        names.append(cluster.request("POST", CRDS, crd).body["metadata"]["name"])
    cluster.settle(*names)
    return names


def lookup(obj, field):
    for key in field.split("."):
        obj = obj.get(key) if obj else None
    return obj


def assign(obj, field, value):
    *parents, last = field.split(".")
    for key in parents:
        if value is None and key not in obj:
            return
        obj = obj.setdefault(key, {})
    if value is None:
        obj.pop(last, None)
    else:
        obj[last] = value


class Client:
    """One object, through one version of one CRD."""

    def __init__(self, cluster, group, kind, version, name, owned):
        self.cluster, self.version, self.owned = cluster, version, owned
        self.head = {"apiVersion": f"{group}/{version}", "kind": kind, "metadata": {"name": name}}
        self.collection = f"/apis/{group}/{version}/namespaces/default/{kind.lower()}s"
        self.path = f"{self.collection}/{name}"
        self.seen = None

    def read(self):
        status, body = self.cluster.request("GET", self.path, check=False)
        assert status in (200, 404), body
        self.seen = body if status == 200 else None

    def write(self, write):
        path, query = self.path + "/status" * write.status, {"fieldManager": write.manager}
        method, patch = "PATCH", "merge"
        if write.verb == "scale":
            path, body = f"{path}/scale", {"spec": {"replicas": write.fields[REPLICAS[self.version]]}}
        elif write.verb in ("apply", "force"):
            patch, body = "apply", self._with(self.head, write.fields, write.metadata)
            query["force"] = "true" if write.verb == "force" else None
        elif write.verb == "create":
            method, path, body = "POST", self.collection, self._with(self.head, write.fields, write.metadata)
        elif write.verb == "put":
            method, body = "PUT", self._with(self.seen or self.head, self._beside_others(write.fields))
        elif write.verb == "replace":
            method, body = "PUT", self._replacement(write)
        elif write.verb == "merge":
            body = self._merge_patch(self._beside_others(write.fields))
        else:
            patch, body = "json", self._json_patch(self._beside_others(write.fields))
        response = self.cluster.request(method, path, body, patch=patch, query=query, check=False)
        if write.verb == "scale":
            self.read()
        elif response.status < 300:
            self.seen = response.body
        return response

    @staticmethod
    def _with(obj, fields, metadata=None):
        obj = copy.deepcopy(obj)
        obj["metadata"] |= metadata or {}
        for field, value in fields.items():
            assign(obj, field, value)
        return obj

    def _beside_others(self, fields):
        """Only apply merges lists, so every other write sends the other clients' items along, as it read them."""
        fields = dict(fields)
        for field in fields.keys() & SHARED_LISTS:
            if others := [item for item in lookup(self.seen, field) or () if not self._is_mine(item)]:
                fields[field] = others + (fields[field] or [])
        return fields

    def _is_mine(self, item):
        return item["name"].startswith(self.version)

    def _replacement(self, write):
        """A manifest: no annotations, no managedFields, and only the part of the object that the write is for."""
        part, seen = "status" if write.status else "spec", self.seen or self.head
        manifest = self.head | ({part: seen[part]} if part in seen else {})
        fields = dict.fromkeys(field for field in self.owned if field.startswith(part)) | write.fields
        version = {"resourceVersion": seen["metadata"].get("resourceVersion", "1")}
        return self._with(manifest, self._beside_others(fields), (write.metadata or {}) | version)

    @staticmethod
    def _merge_patch(fields):
        patch = {}
        for field, value in fields.items():
            *parents, last = field.split(".")
            node = patch
            for key in parents:
                node = node.setdefault(key, {})
            node[last] = value
        return patch

    def _json_patch(self, fields):
        obj, patch = copy.deepcopy(self.seen or {}), []
        for field, value in fields.items():
            keys = field.split(".")
            if value is None and lookup(obj, field) is not None:
                patch.append({"op": "remove", "path": "/".join(["", *keys])})
            elif value is not None:
                absent = (keys[:depth] for depth in range(1, len(keys)) if lookup(obj, ".".join(keys[:depth])) is None)
                patch += [{"op": "add", "path": "/".join(["", *parent]), "value": {}} for parent in absent]
                patch.append({"op": "add", "path": "/".join(["", *keys]), "value": value})
            assign(obj, field, copy.deepcopy(value))
        return patch

    def whole(self):
        """All that the law speaks of, for a client that is alone."""
        seen = self.seen or {"metadata": {}}
        annotations = {k: v for k, v in seen["metadata"].get("annotations", {}).items() if not k.endswith("/stash")}
        metadata = {key: seen["metadata"].get(key) for key in ("generation", "labels")}
        return {"spec": seen.get("spec"), "status": seen.get("status"), "annotations": annotations} | metadata

    def own_fields(self):
        """Other clients make and remove the parents, and with them the defaults, so an absent field is its default."""
        found = {}
        for field in self.owned:
            value = lookup(self.seen, field)
            value = schema_of(self.version, field).defaulted(MISSING if value is None else value)
            if field in SHARED_LISTS:
                value = [] if value is MISSING else [item for item in value if self._is_mine(item)]
            # An empty list is no member of a field set, so apply removes it along with a parent that nobody else uses.
            found[field] = MISSING if value in ([], {}) else value
        return found


def answer(response):
    """The status code, with the fields that were refused and the managers that they conflict with."""
    causes = lookup(response.body, "details.causes") if response.status >= 400 else None
    named = ((cause.get("field"), re.findall(r'with "(.*?)"', cause["message"])) for cause in causes or ())
    return response.status, sorted(named)


def is_left_invalid_by_apply(response):
    """An apply that lets go of fields leaves null in a parent that stays, or an item without a required field."""
    return response.status == 422 and any(text in response.body["message"] for text in (': "null"', "Required value"))


def is_idle_scale(write, twin):
    """With one version too, a /scale to the same number splits its owner's entry in two, and one half is then lost."""
    if write.verb != "scale":
        return False
    # A Scale shows an absent number as 0, so a /scale to 0 sets it and gives it no owner.
    return all((lookup(twin.seen, field) or 0) == count for field, count in write.fields.items())


def conflicts_on_the_bare_map(response):
    """A manager that made the annotations map still owns it when empty. The guard lets nobody: it holds the stash."""
    return response.status == 409 and any(field == ".metadata.annotations" for field, _ in answer(response)[1])


def conflicts_on_an_emptied_parent(write, response, owned):
    """The apply leaves null in a parent that a manager of another version made. With one version that is a 422."""

    def parents(fields):
        return {f".{field.rpartition('.')[0]}" for field in fields}

    emptied = parents(owned) - parents(field for field, value in write.fields.items() if value is not None)
    status, conflicts = answer(response)
    if (write.verb, status) != ("apply", 409):
        return False
    managers = [manager for _, named in conflicts for manager in named]
    return all(field in emptied for field, _ in conflicts) and not any(m.startswith(write.version) for m in managers)


def is_misled_by_an_empty_list(response, story):
    has_empty_list = any("[]" in repr(write.fields) for write in story)
    return has_empty_list and response.status == 422 and "an empty list beside it has" in response.body["message"]


class Telling:
    def __init__(self, cluster, kind):
        self.cluster, self.kind = cluster, kind
        self.writes = 0

    def divergence(self, story):
        """How many writes it took for a client to see a difference, and that difference. None if there is none."""
        name, alone = next(_names), len(story.owned) == 1
        pairs = {
            version: [
                Client(self.cluster, group, kind, version, name, owned)
                for group, kind in ((GROUP, self.kind), (f"{version}.{GROUP}", "Twin"))
            ]
            for version, owned in story.owned.items()
        }
        for count, write in enumerate(story.writes, 1):
            real, twin = pairs[write.version]
            if real.seen and not twin.seen:  # another client made the object
                twin.write(Write(write.version, "create", "founder", {}, metadata=FOUNDED))
            if is_idle_scale(write, twin):
                continue
            if not alone and write.verb == "scale" and 0 in write.fields.values():
                continue  # it leaves the number with no owner, so whether that stays depends on the other clients
            expected = twin.write(write)
            if conflicts_on_the_bare_map(expected):
                continue
            if not alone and is_left_invalid_by_apply(expected):
                continue  # what is left depends on the managers in other versions, so this twin is no guide
            got = real.write(write)
            if expected.status == 200 and conflicts_on_an_emptied_parent(write, got, real.owned):
                got = real.write(write._replace(verb="force"))  # the twin lacks that manager
            if is_misled_by_an_empty_list(got, story.writes[:count]):
                return None  # a listed limit, which is refused rather than lost. The twin has gone on alone
            self.writes += 1
            if answer(got) != answer(expected):
                return count, f"answered {answer(got)} {got.body.get('message', '')}; the twin {answer(expected)}"
            for version, (each, its_twin) in pairs.items():
                if each is not real and got.status < 300:
                    each.read()
                sees, wanted = (client.whole() if alone else client.own_fields() for client in (each, its_twin))
                for key in wanted:
                    if sees[key] != wanted[key]:
                        return count, f"{version} reads {key} as {sees[key]}; its twin has {wanted[key]}"
        return None

    def shrunk(self, story, found):
        """The API server visits versions in random order, so each smaller story gets a few tries."""
        story = story._replace(writes=story.writes[: found[0]])
        while True:
            tries = ((each, self.divergence(each)) for each in smaller(story) for _ in range(2))
            smallest = next(((each, again) for each, again in tries if again), None)
            if smallest is None:
                break
            story, found = smallest
            story = story._replace(writes=story.writes[: found[0]])
        return "\n".join([*map(_line, story.writes), f"then {self.kind} {found[1]}"])


def _line(write):
    return f"{write.manager} {write.verb}{' /status' * write.status} {write.fields} {write.metadata or ''}"
