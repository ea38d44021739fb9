"""Public CRDs with CEL: their own examples and generated objects, created and updated, against the real API server.

CI runs this on the corpus. `make test-cel CRDS=FOLDER` runs it at length on any folder of CRDs and examples.
"""

import json
import os
import random
from collections import Counter
from pathlib import Path

import pytest
import yaml

from crdhook.app.resource import kind_of
from crdhook.cel.rules import has_rules, rule_tree
from crdhook.cel.validator import lint_rules
from crdhook.check.cases import edit
from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.jsontree.values import clone, member
from support.apps.zoo import install
from support.cel import Comparison, resource_of, without_rules

FOLDER = Path(os.environ.get("CEL_CRDS") or os.environ.get("CRDHOOK_CORPUS") or "absent")
COUNT = int(os.environ.get("CEL_OBJECTS", "15"))


def documents():
    for path in sorted(FOLDER.rglob("*.yaml")):
        text = path.read_text()
        if "CEL_CRDS" not in os.environ and "x-kubernetes-validations" not in text and len(text) > 20_000:
            continue  # a large CRD without rules
        try:
            found = json.loads(json.dumps(list(yaml.load_all(text, yaml.CSafeLoader)), default=str))
        except yaml.YAMLError:
            continue  # a template
        yield from (document for document in found if type(member(document, "metadata")) is dict)


def newest_with_rules(crd):
    """The CRD with one version, so that it needs no webhook. None if no served version has rules."""
    versions = [v for v in crd["spec"]["versions"] if v["served"] and has_rules(v["schema"]["openAPIV3Schema"])]
    if not versions:
        return None
    version = max(versions, key=lambda version: version["storage"]) | {"storage": True}
    metadata = {"name": crd["metadata"]["name"], "annotations": {"api-approved.kubernetes.io": "unapproved"}}
    spec = {key: crd["spec"][key] for key in ("group", "names", "scope")} | {"versions": [version]}
    return {"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": metadata, "spec": spec}


DOCUMENTS = list(documents())
CRDS = list(filter(None, (newest_with_rules(d) for d in DOCUMENTS if d.get("kind") == "CustomResourceDefinition")))


@pytest.fixture(scope="module")
def totals():
    counts = Counter()
    yield counts
    print(f"\n{dict(counts)}")


def generated(generator, crd, version):
    """Objects that lean towards the fields with rules. Every other one is made to obey them."""
    places = [path for path, node in rule_tree(version.schema).walk() if node.rules]
    for number in range(COUNT):
        focus = [generator.pick(places) for _ in range(2)]
        generator.focus(version.schema, focus)
        try:
            obj = generator.object(crd, version.name)
            if number % 2:
                obj |= {key: v for key, v in generator.value(version.schema, 16).items() if key in ("spec", "status")}
        except Unsatisfiable:
            continue
        yield obj, focus


@pytest.mark.long
@pytest.mark.parametrize("crd", CRDS, ids=lambda crd: crd["metadata"]["name"])
def test_verdicts_paths_and_messages(api_server, tmp_path, totals, crd):
    name, resource = crd["metadata"]["name"], resource_of(crd, tmp_path)
    definition = kind_of(resource).crd
    [version] = definition.versions.values()
    report = lint_rules(version.schema)
    assert (report.errors, report.skipped) == ([], [])

    generator = Generator(random.Random(name).randrange)
    own = [d for d in DOCUMENTS if (d.get("apiVersion"), d.get("kind")) == (version.api_version, definition.kind)]
    cases = [(clone(example), [("spec",)]) for example in own] + list(generated(generator, definition, version))
    comparison = Comparison(api_server, resource, version.name)

    # Objects are stored while no rule is in force, so that updates meet old violations too.
    install(api_server, without_rules(crd))
    stored = []
    for number, (obj, focus) in enumerate(cases):
        obj["metadata"].pop("namespace", None)
        response = api_server.request("POST", comparison.path, obj | {"metadata": {"name": f"o{number}"}}, check=False)
        if response.status == 201:
            stored.append((response.body, focus))
    api_server.request("PATCH", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}", crd)
    api_server.settle(name)

    for obj, _ in cases:
        comparison.create(obj)
    for old, focus in stored:
        for _ in range(3):
            try:
                comparison.update(edit(generator, version.schema, old, focus).apply(old), old)
            except Unsatisfiable:
                continue
    api_server.remove(name)
    totals.update(comparison.verdicts, crds=1, rules=report.compiled, examples=len(own))
    totals.update(disagreements=len(comparison.differences))
    comparison.assert_agreement()
    assert comparison.verdicts.total() >= COUNT // 2
