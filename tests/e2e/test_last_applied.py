"""Client-side apply of a manifest that moves to another version, with the real kubectl."""

import json

import pytest

from support import APPS
from support.kube import LAST_APPLIED, Api, warnings_of

OLD = {"size": 3, "timeout": "90s", "legacy": "<a&b> é\u2028", "pools": [{"name": "a", "zone": "z"}]}
NEW = {"timeoutSeconds": 90, "pools": [{"name": "a", "zone": "z"}]}


@pytest.fixture
def cluster_app():
    return APPS / "fleets.py"


def kubectl(api, verb, spec, *flags, **more):
    return api.cluster.kubectl(verb, *flags, "-f-", stdin=api.manifest(spec, **more), check=verb != "diff")


def changed_lines(diff):
    return [line for line in diff.stdout.splitlines() if line[:2] in ("+ ", "- ") and "generation" not in line]


def test_a_manifest_that_moves_on_can_drop_a_renamed_field(old, new):
    kubectl(old, "apply", OLD)
    new.put(new.get() | {"spec": new.spec() | {"tier": "gold"}})  # a controller, which writes back what it read
    assert "unchanged" in kubectl(old, "apply", OLD).stdout
    assert changed_lines(kubectl(new, "diff", NEW)) == ["-  replicas: 3"]
    assert warnings_of(kubectl(new, "apply", NEW)) == []
    assert new.spec() == NEW | {"tier": "gold"}
    assert old.spec()["legacy"] == OLD["legacy"]

    kubectl(old, "apply", {"pools": OLD["pools"]})  # and back, as after a revert
    assert new.spec() == {"pools": NEW["pools"], "tier": "gold"}


def test_it_can_move_on_to_server_side_apply_at_the_same_time(old, new):
    kubectl(old, "apply", OLD)
    moved = NEW | {"pools": [{"name": "a", "zone": "y"}]}
    kubectl(new, "apply", moved, "--server-side")  # the zone conflicts unless the annotation reads as v2
    assert new.spec()["pools"] == moved["pools"]


def test_where_it_has_no_room_to_grow_the_caller_is_warned(old, new):
    kubectl(old, "apply", OLD)
    size = len(old.get()["metadata"]["annotations"][LAST_APPLIED].encode())
    stash = new.stash()
    filler = 262_144 - len(LAST_APPLIED) - size - len(new.stash_key) - len(stash.encode()) - len("big")
    old.patch({"metadata": {"annotations": {"big": "x" * filler}}})
    assert json.loads(new.get()["metadata"]["annotations"][LAST_APPLIED])["apiVersion"] == old.api_version
    [warning] = warnings_of(kubectl(new, "apply", NEW))
    assert warning.startswith("spec.replicas: was last applied in example.com/v1 and is not in this manifest")


def test_a_text_that_kubectl_did_not_write_is_left_alone(cluster):
    old, new = (Api(cluster, f"example.com/{version}", "NewFleet") for version in ("v1", "v2"))
    manifest = old.manifest({"size": 1}, metadata={"annotations": {}})
    retired = json.dumps(manifest | {"apiVersion": "example.com/v0"}, separators=(",", ":"), sort_keys=True) + "\n"
    old.create({"size": 1})
    for text in ("", "{", "[]", "[" * 5000, json.dumps(manifest), retired):
        old.patch({"metadata": {"annotations": {LAST_APPLIED: text}}})
        assert [api.get()["metadata"]["annotations"][LAST_APPLIED] for api in (old, new)] == [text, text]
