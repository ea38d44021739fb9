"""What a CRD cannot say is refused at load, with the field and the fix."""

import re
import sys
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, create_model, field_validator

from crdhook import DefinitionError, Resource, Version
from crdhook.fields import Cel, Column, EmbeddedResource, Format, ListMap, ListType, MapType, PreserveUnknown, Scale
from support.apps.zoo import Port, Zoo


class Cat(BaseModel):
    pet: Literal["cat"]


class Dog(BaseModel):
    pet: Literal["dog"]


class Tree(BaseModel):
    branches: "list[Tree]"


class Early(BaseModel):
    late: "NeverDefined"  # noqa: F821


@dataclass
class Plain:
    size: int


ONE_FIELD = ConfigDict(json_schema_extra={"maxProperties": 1})


def declare(root, **options):
    arguments = {"group": "example.com", "kind": "Thing", "versions": {"v1": root}, "storage": "v1"}
    return Resource(**arguments | options).crd()


def with_field(annotation, default=...):
    spec = create_model("Spec", __config__=ConfigDict(regex_engine="python-re"), my_field=(annotation, default))
    return create_model("Root", spec=(spec, ...))


@pytest.mark.parametrize(
    ("annotation", "default", "fix"),
    [
        (Cat | Dog, Field(discriminator="pet"), "one optional field for each alternative"),
        (str | bool, ..., "one type, or is int | str"),
        (tuple[int, str], ..., "a field for each position"),
        (dict[int, str], ..., "use dict[str, ...]"),
        (dict[Annotated[str, Field(pattern="^a")], str], ..., "a Cel rule to limit them"),
        (dict[Literal["a", "b"], str], ..., "use dict[str, ...]"),
        (str, Field(pattern="^(?!kube-)"), "RE2 has no lookaround"),
        (str, Field(pattern=re.compile("a", re.IGNORECASE)), "(?i)"),
        (int, Field(0, ge=1), "the default 0 breaks the field's own schema: must be at least 1"),
        (Port, {"containerPort": 1, "nmae": "x"}, "nmae is an unknown field"),
        (Any, object(), "is not JSON"),
        (float, Field(le=float("inf")), "finite"),
        (int, Field(le=sys.maxsize), "refuses every whole number; remove it"),
        (float, Field(lt=1e300), "refuses every whole number; remove it"),
        (int, Field(json_schema_extra={"maximum": sys.maxsize}), "refuses every whole number; remove it"),
        (int, Field(ge=2**53 + 1), "becomes 9007199254740992 in the API server"),
        (int, Field(ge=-sys.maxsize), "to hold exactly; remove it"),
        (int, Field(ge=-(10**400)), "finite"),
        (int, Field(json_schema_extra={"anyOf": [{"default": 1}]}), "cannot have default inside allOf"),
        (Annotated[create_model("Empty"), EmbeddedResource()], ..., "a model with fields, or for dict[str, Any]"),
        (Annotated[Port, Cel("true", field_path="nmae")], ..., "fieldPath '.nmae' must name a field"),
        (str, Field(json_schema_extra={"patternProperties": {}}), "no keyword 'patternProperties'"),
        (str, Field(json_schema_extra={"type": ["string", "null"]}), "type must be a str"),
        (str, Field(json_schema_extra=lambda schema: None), "not a function"),
        (Annotated[str, Format("url")], ..., "knows no format 'url'"),
        (Annotated[str, ListMap("name")], ..., "ListMap is for a value of type array"),
        (Annotated[list[str], ListMap("name")], ..., "for scalars use set[...]"),
        (Annotated[list[Port], ListMap("container_port")], ..., "use one of containerPort"),
        (Annotated[list[Port], ListMap("name")], ..., "must be required or have a default"),
        (Annotated[list[Port], ListType("set")], ..., 'MapType("atomic")'),
        (Annotated[list[str], ListType("map")], ..., "ListMap"),
        (Annotated[Port, MapType("whole")], ..., '"atomic" or "granular"'),
        (Annotated[Port, PreserveUnknown], ..., "must be called"),
        (set[str | None], ..., "cannot be None"),
        (Literal["a", True], ..., "all be strings"),
        (Annotated[Port, Cel("self.container_port > 1")], ..., "CEL uses the wire name, containerPort"),
        (timedelta, ..., 'Format("duration")'),
        (bytes, ..., 'Format("byte")'),
        (Plain, ..., "a pydantic model"),
        (RootModel[list[str]], ..., "use its type directly"),
    ],
)
def test_a_field(annotation, default, fix):
    with pytest.raises(DefinitionError, match=r"^Thing v1: Spec\.my_field: .*" + re.escape(fix)):
        declare(with_field(annotation, default))


@pytest.mark.parametrize(
    ("root", "message"),
    [
        (Tree, "Tree.branches: Tree contains itself"),
        (Early, "NeverDefined, which is not defined"),
        (create_model("Root", a_b=(int, ...), aB=(int, ...)), "Root.aB: another field is also named 'aB'"),
        (create_model("Root", metadata=(Port, ...)), "declare it as crdhook.fields.ObjectMeta"),
        (create_model("Root", metadata=(dict[str, str], ...)), "declare it as crdhook.fields.ObjectMeta"),
        (create_model("Root", status=(str, ...)), "Root.status: must be a model"),
        (create_model("Root", status=(Cat, ...), __config__=ONE_FIELD), "cannot have maxProperties"),
        (Cat(pet="cat"), "is not a pydantic model"),
        (Version(Zoo, deprecated="two\nlines"), "one line"),
        (Version(Zoo, scale=Scale("spec.replica")), "did you mean 'replicas'?"),
        (Version(Zoo, scale=Scale("spec.colour")), "it must be integer"),
        (Version(Zoo, scale=Scale("status.replicas")), "must be under spec"),
        (Version(Zoo, scale=True), "Scale("),
        (Version(Zoo, columns=[Column("X", "spec.tls_ca")]), "the column X names spec.tls_ca, which is not in"),
        (Version(Zoo, columns=[Column("X", ".spec['flag','flog']")]), "did you mean 'flag'?"),
        (Version(Zoo, columns=[("X", "spec.flag")]), "Column(name, path)"),
        (Version(Zoo, columns={"X": "spec.flag"}), "Column(name, path)"),
        (Version(Zoo, selectable=["spec.ratio"]), "string or integer or boolean"),
        (Version(Zoo, selectable=["metadata.name"]), "must be under spec or status"),
        (Version(Zoo, selectable="spec.flag"), "is a list"),
    ],
)
def test_a_version(root, message):
    with pytest.raises(DefinitionError, match="^Thing v1: .*" + re.escape(message)):
        declare(root)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "example"}, "domain name"),
        ({"kind": "My Thing"}, "CamelCase"),
        ({"plural": "Things"}, "'Things' in plural"),
        ({"scope": "cluster"}, '"Namespaced" or "Cluster"'),
        ({"storage": "v2"}, "not among the versions: v1"),
        ({"versions": {"V1": Cat}, "storage": "V1"}, "'V1' in versions"),
        ({"short_names": "th"}, "write ['th']"),
    ],
)
def test_a_name(options, message):
    with pytest.raises(DefinitionError, match=re.escape(message)):
        declare(Cat, **options)


@pytest.mark.parametrize(("kind", "plural"), [("Policy", "policies"), ("Gateway", "gateways"), ("Class", "classes")])
def test_plurals(kind, plural):
    assert declare(Cat, kind=kind)["metadata"]["name"] == f"{plural}.example.com"


def test_a_pydantic_validator_gets_a_warning_as_it_never_runs(caplog):
    class Checked(BaseModel):
        size: int

        @field_validator("size")
        @classmethod
        def even(cls, size):
            return size

    declare(Checked)
    assert caplog.messages == ["Checked.even is a pydantic validator, which never runs; make it a check"]
