"""The guard is the trust boundary. A row is a stored object, a request with its managedFields, and the result."""

import json

import pytest

from crdhook.admission.request import AdmissionRequest
from crdhook.app.resource import kind_of
from crdhook.conversion.stash.annotation import note_entry
from support.apps.rigs import GROUP, stored_as_v1

KIND = kind_of(stored_as_v1)
STASH, FORGET = KIND.converter.stash.key, KIND.converter.stash.forget_key


def rig(version, spec, status=None, *, annotations=None, managers=None):
    metadata = {"name": "r", "uid": "u", "annotations": annotations, "managedFields": managers}
    obj = {"apiVersion": f"{GROUP}/{version}", "kind": "Rigv1", "spec": spec, "status": status}
    return {key: value for key, value in obj.items() if value is not None} | {
        "metadata": {key: value for key, value in metadata.items() if value is not None}
    }


def stored(spec, status=None, *, managers=None, version="v1"):
    """Written as v2, and seen as `version`."""
    return stored_as_v1.convert(rig("v2", spec, status, managers=managers), version)


def stash_of(obj):
    return {STASH: obj["metadata"]["annotations"][STASH]}


def forged(path, value, version="v2", **record):
    entries = [{"path": path.split("."), "value": value}]
    return {STASH: json.dumps({"v": 1, "records": [{"version": version, "entries": entries, **record}]})}


def owner(manager, version, *paths, operation="Apply", subresource=None):
    fields = {}
    for path in paths:
        node = fields
        for key in path.split(" ") if " " in path else path.split("."):
            node = node.setdefault(key if key == "." else f"f:{key}", {})
    entry = {"manager": manager, "operation": operation, "apiVersion": f"{GROUP}/{version}", "fieldsV1": fields}
    return entry | ({"subresource": subresource} if subresource else {})


def admit(new, old=None, subresource="", manager="me"):
    """Both webhooks, with what the API server does between them. Gives the object, the denials and the warnings."""
    write = AdmissionRequest(new, old, "UPDATE" if old else "CREATE", subresource, manager=manager)
    mutated = KIND.admission.mutate(write)
    obj = mutated.object or new
    kept, source = ({key: obj.get(key) for key in ("spec", "metadata")}, old or {})
    if subresource:
        managers = {"managedFields": obj["metadata"].get("managedFields", [])}
        kept, source = {"spec": old.get("spec"), "metadata": old["metadata"] | managers}, obj
    obj = {key: value for key, value in (obj | kept | {"status": source.get("status")}).items() if value is not None}
    verdict = KIND.admission.validate(AdmissionRequest(obj, old, write.operation, subresource, manager=manager))
    told = (mutated.denials + verdict.denials, mutated.warnings + verdict.warnings)
    return obj, *(list(dict.fromkeys((each.source, each.field) for each in causes)) for causes in told)


def as_v2(obj):
    view = stored_as_v1.convert(obj, "v2")
    return view.get("spec"), view.get("status")


HIDDEN = {"to": "v1", "hid": {"spec.retries": 1, "status.replicas": 0}}
CREATES = {
    "a backup": (stash_of(stored({"priority": 7})), {"priority": 7}, [], []),
    "a value out of bounds": (
        forged("spec.priority", 101),
        {"priority": 101},
        [("hidden-fields", "spec.priority (in v2)")],
        [],
    ),
    "a wrongly typed value": (forged("spec.priority", "high"), {}, [], [("stash-dropped", "spec.priority (in v2)")]),
    "status": (forged("status.epoch", 9), {}, [], [("stash-dropped", "status.epoch (in v2)")]),
    "status that claims to have been hidden": (
        forged("status.replicas", 9, **HIDDEN),
        {},
        [],
        [("stash-dropped", "status.replicas (in v2)")],
    ),
    "a field that the client can see": (forged("spec.image", "x"), {}, [("stash-dropped", "spec.image (in v2)")], []),
    "the client's own version": (forged("spec.image", "x", "v1"), {}, [("stash-dropped", "spec.image")], []),
    "junk": ({STASH: "{"}, {}, [], [("stash-dropped", f'metadata.annotations["{STASH}"]')]),
    "forgotten at once": (stash_of(stored({"priority": 7})) | {FORGET: "v2"}, {}, [], []),
}


@pytest.mark.parametrize("name", CREATES)
def test_create(name):
    annotations, spec, denials, warnings = CREATES[name]
    obj, *told = admit(rig("v1", {}, annotations=annotations))
    assert told == [denials, warnings]
    with_status = admit(obj | {"status": {"ready": True}}, obj, "status")[0]
    assert as_v2(with_status) == (spec, {"ready": True})


def test_a_forged_claim_of_an_earlier_release_sets_the_field_where_the_schema_and_checks_see_it():
    obj, *_ = admit(rig("v1", {}, annotations=forged("spec.retries", 99, **HIDDEN)))
    assert obj["spec"] == {"retries": 99}


OLD = stored({"replicas": 1, "priority": 7, "tls": {"issuer": "i"}}, {"epoch": 5})
SPEC = {"size": 1, "tls": {}}
WHOLE = {"replicas": 1, "priority": 7, "tls": {"issuer": "i"}}
UPDATES = {
    "no stash": (rig("v1", SPEC), WHOLE, {"epoch": 5}),
    "a stale stash": (rig("v1", SPEC, annotations=stash_of(stored({"priority": 1}))), WHOLE, {"epoch": 5}),
    "forged status": (rig("v1", SPEC, annotations=forged("status.epoch", 9)), WHOLE, {"epoch": 5}),
    "a parent removed": (rig("v1", {"size": 1}), {"replicas": 1, "priority": 7}, {"epoch": 5}),
}


@pytest.mark.parametrize("name", UPDATES)
def test_update(name):
    new, spec, status = UPDATES[name]
    obj, *told = admit(new, OLD)
    assert (as_v2(obj), told) == ((spec, status), [[], []])
    assert FORGET not in obj["metadata"].get("annotations", {})


def test_forgetting_leaves_hidden_status_to_a_write_of_status():
    obj, *told = admit(rig("v1", SPEC, annotations={FORGET: "v3, v2"}), OLD)
    assert as_v2(obj) == ({"replicas": 1, "tls": {}}, {"epoch": 5})
    assert told == [[], [("hidden-fields", "status (in v2)")]]


def test_a_dead_entry_goes_for_good():
    removed = admit(rig("v1", {"size": 1}), OLD)[0]
    assert as_v2(admit(rig("v1", SPEC), removed)[0])[0]["tls"] == {}


@pytest.mark.parametrize("old", [None, OLD], ids=["create", "update"])
def test_a_clients_status_note_is_removed(old):
    forged_note = note_entry(OLD if old else rig("v1", SPEC), STASH, forged("status.epoch", 9)[STASH])
    obj = admit(rig("v1", SPEC, managers=[forged_note]), old)[0]
    assert obj["metadata"]["managedFields"] == []


BARE = rig("v1", {})
STATUS_WRITES = {
    "removing and adding again revives nothing": (
        stored({}, {"conditions": [{"type": "A", "reason": "x"}]}),
        [({"conditions": []}, None), ({"conditions": [{"type": "A"}]}, None)],
        {"conditions": [{"type": "A"}]},
        [],
    ),
    "a later write cannot change entries": (OLD, [({}, forged("status.epoch", 9))], {"epoch": 5}, []),
    "a later write cannot bring entries": (OLD, [({}, forged("status.shard", 9, "v3"))], {"epoch": 5}, []),
    "the first may": (BARE, [({}, forged("status.epoch", 9))], {"epoch": 9}, []),
    "for any version": (BARE, [({}, forged("status.shard", 9, "v3"))], {"shard": 9}, []),
    "but none for spec": (BARE, [({}, forged("spec.priority", 9))], {}, []),
    "and none that break a schema": (
        BARE,
        [({}, forged("status.epoch", 101))],
        {"epoch": 101},
        [("hidden-fields", "status.epoch (in v2)")],
    ),
}


@pytest.mark.parametrize("name", STATUS_WRITES)
def test_status(name):
    obj, writes, expected, denials = STATUS_WRITES[name]
    spec = as_v2(obj)[0]
    for status, annotations in writes:
        obj, refused, _ = admit(rig("v1", None, status, annotations=annotations), obj, "status")
    as_v3 = stored_as_v1.convert(obj, "v3")  # which shows every field of status that these rows use
    assert (as_v2(obj)[0], as_v3["status"], refused) == (spec, expected, denials)


OTHER = owner("old", "v1", "spec.size")
BOTH = owner("me", "v2", "spec.priority", "spec.tls.issuer")
PRIORITY = owner("me", "v2", "spec.priority")
HOST = owner("me", "v2", "spec.host")
REMOVALS = {
    "a released hidden field goes": ([OTHER, PRIORITY], [OTHER], {"priority"}),
    "a part of a string goes": ([OTHER, HOST], [OTHER], {"host"}),
    "unless the string has an owner": (
        [owner("old", "v1", "spec.address"), HOST],
        [owner("old", "v1", "spec.address")],
        set(),
    ),
    "one that another manager shares stays": (
        [OTHER, BOTH, owner("two", "v3", "spec.tls.issuer")],
        [OTHER, PRIORITY, owner("two", "v3", "spec.tls.issuer")],
        set(),
    ),
    "an entry deleted by hand takes no visible field": (
        [OTHER, owner("me", "v2", "spec.image")],
        [OTHER],
        set(),
    ),
    "a reset of managedFields takes nothing": ([OTHER, BOTH], [], set()),
    "nor does another manager's write": ([OTHER, BOTH | {"manager": "two"}], [OTHER], set()),
}


@pytest.mark.parametrize("name", REMOVALS)
def test_apply(name):
    before, after, gone = REMOVALS[name]
    spec = {"replicas": 1, "priority": 7, "tls": {"issuer": "i"}, "host": "db", "port": 80, "image": "x"}
    obj = admit(rig("v2", spec, managers=after), rig("v2", spec, managers=before))[0]
    assert obj["spec"] == {key: value for key, value in spec.items() if key not in gone}


def test_a_released_hidden_field_goes_and_its_visible_parent_stays():
    spec = {"priority": 7, "tls": {"issuer": "i"}}
    obj = admit(rig("v2", spec, managers=[OTHER, PRIORITY]), rig("v2", spec, managers=[OTHER, BOTH]))[0]
    assert obj["spec"] == {"priority": 7, "tls": {}}


def test_apply_to_status_removes_a_released_hidden_field():
    def managers(*paths):
        return [OTHER, owner("me", "v2", *paths, subresource="status")]

    status = {"phase": "Up", "epoch": 1}
    old = rig("v2", {}, status, managers=managers("status.phase", "status.epoch"))
    obj = admit(rig("v2", {}, status, managers=managers("status.phase")), old, "status")[0]
    assert obj["status"] == {"phase": "Up"}


NOTE = owner("old", "v1", "metadata annotations note")
OWNERS = {
    "nobody owns the stash": ([OTHER], [owner("old", "v1", "spec.size", f"metadata annotations {STASH}")], [OTHER]),
    "or the bare map": ([OTHER], [OTHER, owner("two", "v1", "metadata.annotations")], [OTHER]),
    "other annotations keep their owner": ([NOTE], [NOTE], [NOTE]),
    "a replace takes no hidden field": ([BOTH, OTHER], [OTHER], [BOTH, OTHER]),
    "but may take a visible one": (
        [owner("me", "v2", "spec.priority", "spec.replicas"), OTHER],
        [OTHER],
        [PRIORITY, OTHER],
    ),
}


@pytest.mark.parametrize("name", OWNERS)
def test_ownership(name):
    before, sent, expected = OWNERS[name]
    obj = admit(rig("v1", SPEC | {"size": 2}, managers=sent), stored(WHOLE, managers=before), manager="old")[0]
    assert obj["metadata"]["managedFields"] == expected


@pytest.mark.parametrize(
    ("spec", "managers", "expected"),
    [
        ({"tls": {"secret": "s", "issuer": "i"}}, [BOTH], {"tls": {}}),
        ({"tls": {"secret": "s"}}, [owner("two", "v2", "spec.tls")], {"tls": {}}),
        ({"tls": {"secret": "s"}}, [PRIORITY], {}),
        ({"tls": {"secret": "s"}}, [OTHER], {"tls": None}),
    ],
    ids=["hidden data", "owned", "neither", "one version"],
)
def test_a_parent_that_apply_emptied(spec, managers, expected):
    obj = admit(rig("v1", {"tls": None}, managers=managers), stored(spec, managers=managers), manager="old")[0]
    assert obj["spec"] == expected
