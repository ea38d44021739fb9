"""Random stories: sequences of writes to one object, by one client or by one in each version."""

import random
from typing import NamedTuple

from crdhook.app.resource import kind_of
from support.apps.rigs import RIGS

VERSIONS = kind_of(RIGS[0]).crd.versions
SHARED_LISTS = ("spec.pools", "status.workers")
"""Keyed lists in which each client has items of its own."""
REPLICAS = {"v1": "spec.size", "v2": "spec.replicas", "v3": "spec.replicas"}
FOUNDED = {"labels": {"founded": "yes"}}
"""The API server tracks no managers on an object that has none, so a shared object and its twins always have one."""

# Each row is one piece of data, by its names in v1, v2 and v3. It has one owner in a story.
_DATA = [
    ("spec.size", "spec.replicas", "spec.replicas"),
    ("spec.timeout", "spec.timeoutSeconds", "spec.limits.seconds"),
    ("spec.address", "spec.host spec.port", "spec.host spec.port"),
    ("status.state", "status.phase", "status.phase"),
    *((f"spec.{name}",) * 3 for name in ("image", "retries", "mode", "env", "routes", "tls.secret", "quotas")),
    *((f"spec.{name}",) * 3 for name in ("tasks", "ports", "steps", "hooks")),
    *((f"status.{name}",) * 3 for name in ("ready", "replicas", "conditions")),
    *((name, "", "") for name in ("spec.legacy", "status.message")),
    *(("", name, name) for name in ("spec.priority", "spec.tls.issuer", "status.epoch")),
    *(("", "", name) for name in ("spec.limits.memory", "spec.tier", "status.shard")),
]
_DEFAULTED = {"spec.retries", "spec.steps", "spec.tier"}
"""Every client's PUT writes these fields' defaults, so no client can have them to itself."""
_TEXTS = {"timeout": ["90s", "1m30s", "5s", "1.5m"], "address": ["a:1", "b", ":2", "a:01"]}
_VERBS = ["put", "replace", "merge", "json", *["apply"] * 3, *["force"] * 2]


class Write(NamedTuple):
    version: str
    verb: str
    manager: str
    fields: dict
    """By dotted path. None removes a field. A manifest, which replace, create and apply send, has only these."""
    status: bool = False
    metadata: dict | None = None


class Story(NamedTuple):
    owned: dict[str, list[str]]
    """The fields of each client, by its version."""
    writes: list[Write]


def schema_of(version, field):
    return VERSIONS[version].schema.at(tuple(field.split(".")))


def story(seed, clients, length):
    rng = random.Random(f"{seed} of {clients}")
    versions = rng.sample(list(VERSIONS), clients)
    owned = {version: [] for version in versions}
    # A few fields at a time, so that parents are emptied and managers meet.
    for row in rng.sample(_DATA, rng.choice([3, 6, 12, len(_DATA)])):
        names = dict(zip(VERSIONS, row, strict=True))
        able = [version for version in versions if names[version]]
        if able and (clients == 1 or not _DEFAULTED.intersection(row)):
            owner = rng.choice(able)
            owned[owner] += names[owner].split()
    for field in SHARED_LISTS:
        if rng.random() < 0.5:
            for version in versions:
                owned[version].append(field)
    first = _write(
        rng, rng.choice(versions), owned, "create" if clients > 1 else rng.choice(["create", "apply"]), status=False
    )
    rest = [_write(rng, rng.choice(versions), owned, None, rng.random() < 0.35) for _ in range(length - 1)]
    return Story(owned, [first, *rest])


def _write(rng, version, owned, verb, status):
    verb = verb or rng.choice(_VERBS)
    manager = f"{version}-{rng.choice('ab')}"
    if not status and verb == "put" and REPLICAS[version] in owned[version] and rng.random() < 0.5:
        return Write(version, "scale", manager, {REPLICAS[version]: rng.randrange(4)})
    share = rng.choice([0.2, 0.5, 0.9])
    chosen = [field for field in owned[version] if field.startswith("status") == status and rng.random() < share]
    fields = {field: _value(rng, schema_of(version, field), field.rpartition(".")[2], version) for field in chosen}
    if verb in ("put", "merge", "json"):
        fields = {field: None if rng.random() < 0.3 else value for field, value in fields.items()}
    metadata = FOUNDED if len(owned) > 1 and verb in ("create", "replace") else None
    if not status and verb in ("create", "replace", "apply", "force") and len(owned) == 1:
        metadata = rng.choice([None, None, {"annotations": {"note": rng.choice("xy")}}, {"labels": {"a": "b"}}])
    return Write(version, verb, manager, fields, status, metadata)


def _value(rng, schema, name, version):
    if "enum" in schema.openapi:
        return rng.choice(schema.openapi["enum"])
    if schema.type == "array":
        items = [_value(rng, schema.items, name, version) for _ in range(rng.choice([0, 1, 2, 2, 3]))]
        if schema.keys:
            return [item | {"name": f"{version}{key}"} for item, key in zip(items, rng.sample("abc", 3), strict=False)]
        return items
    if schema.values:
        return {key: _value(rng, schema.values, name, version) for key in rng.sample("abc", rng.randrange(3))}
    if schema.type == "object":
        chosen = (key for key in schema.properties if key in schema.openapi.get("required", ()) or rng.random() < 0.6)
        return {key: _value(rng, schema.properties[key], key, version) for key in chosen}
    if schema.type == "integer":
        return rng.choice([0, 1, 2, 3, 90])  # the last is too many retries
    if schema.type == "boolean":
        return rng.random() < 0.5
    return rng.choice(_TEXTS.get(name, ["x", "y", "z"]))


def smaller(told):
    """Stories with one thing less, the largest steps first."""
    writes = told.writes
    for size in (8, 4, 2, 1):
        for start in range(1 if len(told.owned) > 1 else 0, len(writes), size):
            yield told._replace(writes=writes[:start] + writes[start + size :])
    for index, write in enumerate(writes):
        lighter = [write._replace(metadata=None)] if write.metadata not in (None, FOUNDED) else []
        for field, value in write.fields.items():
            if write.verb != "scale":
                lighter.append(write._replace(fields={k: v for k, v in write.fields.items() if k != field}))
            for at in range(len(value)) if type(value) is list and len(value) > 1 else ():
                lighter.append(write._replace(fields=write.fields | {field: value[:at] + value[at + 1 :]}))
        for each in lighter:
            yield told._replace(writes=[*writes[:index], each, *writes[index + 1 :]])
