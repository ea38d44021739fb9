"""`Resource.from_crd` on the files that teams have."""

import pytest
import yaml

from crdhook import DefinitionError, Resource
from support.shapes import crd

THING = crd(v1={"size": int})
OTHER = {"kind": "CustomResourceDefinition", "spec": {"group": "a.b", "names": {"kind": "Fan", "plural": "fans"}}}


def test_a_kind_is_read_from_a_bundle(tmp_path):
    (path := tmp_path / "all.yaml").write_text(yaml.safe_dump_all([OTHER, {"kind": "Service"}, THING]))
    assert Resource.from_crd(path, kind="Thing").crd() == THING
    with pytest.raises(DefinitionError, match=r"2 CRDs \(fans.a.b, things.example.com\); choose one with kind="):
        Resource.from_crd(path)
    with pytest.raises(DefinitionError, match=r"all\.yaml: holds no CRD of the kind 'Lamp'; name one of: fans"):
        Resource.from_crd(path, kind="Lamp")


def test_an_export_loses_what_ties_it_to_its_cluster(tmp_path):
    kept = {"name": "things.example.com", "labels": {"a": "b"}}
    exported = THING | {"metadata": kept | {"uid": "1", "resourceVersion": "7", "generation": 2, "managedFields": []}}
    (path := tmp_path / "crd.yaml").write_text(yaml.safe_dump(exported))
    assert Resource.from_crd(path).crd() == THING | {"metadata": kept}
