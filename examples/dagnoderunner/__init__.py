"""A CRD that exists as YAML, adopted as it is. Its checks take dicts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crdhook import Problem, Resource

runner = Resource.from_crd(Path(__file__).parent / "crd.yaml")


@runner.check("v1beta1", warn=True, ratchet=["spec.foo"])
def foo_is_not_blank(obj: dict[str, Any]) -> Iterator[Problem]:
    if "spec" in obj and not obj["spec"]["foo"].strip():
        yield Problem("spec.foo", "is blank")
