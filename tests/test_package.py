"""The public surface, which every later release must keep, and how an app is found."""

import subprocess
import sys
from importlib import import_module

import pytest

from crdhook import DefinitionError
from crdhook.testing import Client
from support.app_files import resources_of

PUBLIC = {
    "crdhook": """Builtin ClusterView ConversionError CrdhookError DefinitionError Model Problem Request Resource
        Unconvertible Version absent_means added by_position function immutable item_to_list keyed_by list_to_item
        list_to_map map_to_list number_to_quantity quantity removed rename split todo transform values""",
    "crdhook.transforms": """duration_to_seconds integer_to_quantity object_to_yaml quantity quantity_to_integer
        seconds_to_duration yaml_to_object""",
    "crdhook.fields": """Cel Column Condition Conditions EmbeddedResource Format Int32 Int64 ListMap ListType MapType
        Nullable ObjectMeta OwnerReference PreserveUnknown Quantity Scale""",
    "crdhook.testing": """Client Cluster Reply assert_allowed assert_converts assert_denied assert_golden assert_laws
        load objects""",
    "crdhook.kopf": "setup",
}
KIND = """
from pydantic import BaseModel
from crdhook import Resource
class V1(BaseModel):
    spec: dict[str, str]
resource = Resource("example.com", "{}", {{"v1": V1{}}}, "v1")
"""


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names(name):
    module = import_module(name)
    assert sorted(module.__all__) == PUBLIC[name].split()
    assert all(getattr(module, exported) for exported in module.__all__)


def test_importing_crdhook_is_light():
    code = (
        "import sys, crdhook; print(*{'aiohttp', 'kubernetes', 'pydantic', 'cryptography', 'yaml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def kinds_in(app):
    return [resource.crd()["spec"]["names"]["kind"] for resource in resources_of(app)]


@pytest.mark.parametrize("name", ["conversions", "json", "my-app"])
def test_a_folder_is_an_app_whatever_its_name(tmp_path, name):
    (folder := tmp_path / name).mkdir()
    (folder / "one.py").write_text(KIND.format("One", ""))
    (folder / "two.py").write_text(KIND.format("Two", "") + "from .one import resource as again\n")
    assert kinds_in(folder) == ["One", "Two"]
    assert kinds_in(folder / "one.py") == ["One"]


def test_a_module_is_an_app(run):
    done = run("check", "TRAINJOBS", "--app=conversions.trainjob", "--count=1")
    assert (done.exit_code, "trainjobs.ml.example.com: ok" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "no such file, folder or module"),
        ("", "has no Resource"),
        ("\n1 / 0", r"app\.py:2: ZeroDivisionError"),
        ("def", r"SyntaxError.*app\.py, line 1"),
        (KIND.format("One", ', "v2": V1'), "no steps lead from v2 to v1"),
        (KIND.format("One", "") + "other = resource\n" + KIND.format("One", ""), "declared twice"),
    ],
)
def test_an_app_that_cannot_load_says_why(tmp_path, source, message):
    if source is not None:
        (tmp_path / "app.py").write_text(source)
    with pytest.raises(DefinitionError, match=message):
        Client(tmp_path / "app.py")
