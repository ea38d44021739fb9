"""docs/reference.md is what scripts/reference.py writes, and that misses nothing."""

import inspect
import re
import runpy
from importlib import import_module

import pytest
from pydantic import BaseModel

from crdhook import Model
from support import ROOT

SCRIPT = runpy.run_path(str(ROOT / "scripts/reference.py"))


@pytest.fixture(scope="module")
def rendered():
    return SCRIPT["render"]()


def test_the_page_is_fresh(rendered):
    if SCRIPT["PAGE"].read_text(encoding="utf-8") != rendered:
        pytest.fail("docs/reference.md is stale; run: python scripts/reference.py", pytrace=False)


def test_it_has_a_section_for_every_public_module(rendered):
    for name in runpy.run_path(str(ROOT / "tests/test_package.py"))["PUBLIC"]:
        assert f"\n## `{name}`\n" in rendered, "add the module to scripts/reference.py"


@pytest.mark.parametrize("name", SCRIPT["MODULES"])
def test_it_has_every_name_and_method_that_python_finds(rendered, name):
    """The script reads the source, so it could miss what a class inherits."""
    module = import_module(name)
    for exported in module.__all__:
        assert f"### `{name}.{exported}`" in rendered
        if inspect.isclass(cls := getattr(module, exported)):
            for method, function in inspect.getmembers(cls, inspect.isroutine):
                if hasattr(BaseModel, method) and issubclass(cls, BaseModel):
                    continue  # pydantic's own, even where crdhook wraps it
                if cls is not Model and hasattr(Model, method) and issubclass(cls, Model):
                    continue  # the entry points to that of Model
                if not method.startswith("_") and (getattr(function, "__module__", "") or "").startswith("crdhook"):
                    assert f"#### `{exported}.{method}`" in rendered


def test_signatures_name_no_private_module(rendered):
    signatures = "\n".join(re.findall(r"^#+ .*\n\n```text\n([^`]*)```", rendered, re.MULTILINE))
    assert "rename(old: str, new: str) -> Rule" in signatures
    assert re.findall(r"crdhook\.\w+|\b_\w+", signatures) == []
