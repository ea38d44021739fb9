"""`Resource`: what a user declares about one kind."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, overload

from crdhook.admission.checks import declare, note_in_crd
from crdhook.admission.hooks import Check, Mutator, require_own_model
from crdhook.admission.pipeline import Admission
from crdhook.admission.updates import immutable_check
from crdhook.app import Kind
from crdhook.conversion.converter import Converter
from crdhook.conversion.explain import hidden_values
from crdhook.conversion.step.ops import Rule
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import parse, show
from crdhook.jsontree.values import Object, clone
from crdhook.models import Version
from crdhook.schema.crd import Crd, refuse_built_in_group

if TYPE_CHECKING:
    from pydantic import BaseModel

_Hook = TypeVar("_Hook", bound=Callable[..., Any])
_Model = TypeVar("_Model", bound="BaseModel")


class Declaration:
    """What can be declared about any kind: its checks and mutators."""

    _kind: Kind

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._kind.crd.name}>"

    def check(
        self,
        version: str,
        *,
        on: str | Iterable[str] = ("CREATE", "UPDATE"),
        warn: bool = False,
        ratchet: bool | Sequence[str] | None = False,
        inline: bool = False,
        looks_up: Iterable[str] = (),
    ) -> Callable[[_Hook], _Hook]:
        """Register a function that yields a `Problem` for each fault of an object, seen in `version`.

        It may also take parameters named `old` and `request`. `on` lists CREATE, UPDATE, DELETE and STATUS.
        With `warn`, its problems are warnings.

        Its problems count on every update that changes something. `ratchet=["spec.image"]` skips it where those paths
        are unchanged, so that objects which predate it stay writable. `ratchet=True` skips it where only metadata or
        status changes.

        `looks_up` lists the kinds that it may read through a parameter named `cluster`, such as `"v1/ConfigMap"` or
        `"apps/v1/Deployment"`. An irregular plural is given as in `"example.com/v1/Mouse=mice"`. To narrow one, add
        a namespace or a name: `"v1/ConfigMap namespace=platform name=limits"`.

        `inline` has no effect.
        """
        info = self._kind.crd.version(version)

        def register(function: _Hook) -> _Hook:
            require_own_model(function, info, self._kind.crd, "check")
            check = Check(function, info, on, warn=warn, ratchet=ratchet, looks_up=looks_up)
            self._kind.admission.checks.append(check)
            return function

        return register

    def immutable(self, version: str, *paths: str) -> None:
        """Refuse an update that changes, sets or clears one of these fields of `version`.

        `[*]` matches the items of a keyed list by their keys, and `.*` the entries of a map. Both may come and go.
        Another spelling of the same value, such as `1Gi` for `1024Mi`, is no change.
        Raises `DefinitionError` for a path that the version lacks.
        """
        crd = self._kind.crd
        info = replace(crd.version(version), model=None)  # dicts hold every field, metadata too
        if not paths:
            raise DefinitionError(f"{crd.kind}: immutable({version!r}) needs paths, such as 'spec.image'")
        for path in paths:
            function = immutable_check(info, path, f"{crd.kind}: immutable({path!r})")
            through_status = info.has_status and parse(path)[0] == "status"
            on = ("UPDATE", "STATUS") if through_status else ("UPDATE",)
            check = Check(function, info, on)
            check.fixed_path = parse(path)
            self._kind.admission.checks.append(check)

    def accept(self, *names: str) -> None:
        """Have `crdhook check` and `crdhook diff` leave out findings that are known.

        A name is `CHECK:SUBJECT` for one finding, or `CHECK` for all notes and warnings of that sort.
        """
        if not all(isinstance(name, str) for name in names):
            raise DefinitionError(f"{self._kind.crd.kind}: accept takes each name as its own string")
        self._kind.accepted |= set(names)

    def mutate(self, version: str, *, inline: bool = False, looks_up: Iterable[str] = ()) -> Callable[[_Hook], _Hook]:
        """Register a function that edits an object in place, seen in `version`, on CREATE and UPDATE.

        `inline` and `looks_up` are as for `check`.
        """
        info = self._kind.crd.version(version)

        def register(function: _Hook) -> _Hook:
            require_own_model(function, info, self._kind.crd, "mutator")
            self._kind.admission.mutators.append(Mutator(function, info, looks_up=looks_up))
            return function

        return register


class Resource(Declaration):
    """One kind: its versions, the steps between them, and its checks and mutators."""

    def __init__(
        self,
        group: str,
        kind: str,
        versions: Mapping[str, type[BaseModel] | Version],
        storage: str,
        *,
        plural: str | None = None,
        scope: Literal["Namespaced", "Cluster"] = "Namespaced",
        short_names: Sequence[str] = (),
        categories: Sequence[str] = (),
    ) -> None:
        from crdhook.models.crd import (
            build_crd,  # keeps pydantic out of `import crdhook`
            deprecated_fields,
        )

        refuse_built_in_group(group, kind, storage)
        declared = {name: v if isinstance(v, Version) else Version(v) for name, v in versions.items()}
        crd = build_crd(
            group, kind, declared, storage, plural=plural, scope=scope, short_names=short_names, categories=categories
        )
        self._kind = _kind(Crd(crd, {name: version.model for name, version in declared.items()}), converts=True)
        for name, version in declared.items():
            for path, message in deprecated_fields(version.model).items():
                self.deprecated(name, show(path), message)

    @classmethod
    def from_crd(
        cls, path: str | os.PathLike[str], *, kind: str | None = None, conversion: Literal["external"] | None = None
    ) -> Self:
        """Adopt a CRD that exists in a YAML or JSON file. Its checks and mutators take dicts.

        Where the file has several CRDs, `kind` names one by its kind, its plural or its full name.

        With `conversion="external"`, something else owns the CRD and converts it. It then takes no steps and is never
        written, and the API server converts each request to the version of each check and mutator.
        """
        from crdhook.files.crd import read_crd

        if conversion not in (None, "external"):
            raise DefinitionError(f'conversion= takes "external", not {conversion!r}; leave it out to convert by steps')
        resource = cls.__new__(cls)
        crd = Crd(read_crd(path, kind))
        refuse_built_in_group(crd.group, crd.kind, crd.storage)
        resource._kind = _kind(crd, converts=conversion is None)
        return resource

    def step(self, older: str, newer: str, *rules: Rule) -> None:
        """Join two versions. Raises `DefinitionError` if they differ in a way that no rule covers."""
        self._kind.require_converter().add_step(older, newer, rules)

    def deprecated(self, version: str, path: str, message: str) -> None:
        """Warn callers of `version` who set or change this field, and put a note in its description in the CRD.

        `message` says what to do instead. `[*]` stands for any item of a list, and `.*` for any entry of a map.
        In a model, `Field(deprecated=message)` does the same. Raises `DefinitionError` for a path that the version
        lacks.
        """
        crd, admission = self._kind.crd, self._kind.admission
        label = f"{crd.kind}: deprecated({path!r})"
        new = declare(crd.version(version), path, message, label)
        note_in_crd(crd.manifest, new)
        admission.deprecations = [each for each in admission.deprecations if not each.is_of_field(new)] + [new]

    def legacy_annotation(self, key: str, *, version: str, write: bool = False) -> None:
        """Read hidden fields from a Go webhook's annotation, which holds the JSON of the object in `version`.

        They come from it where the stash has none, and a later edit always wins over it. With `write` it is kept
        current, so that the CRD can be pointed back at the Go webhook. Without, a write moves its data into the stash.
        """
        self._kind.require_converter().add_legacy_annotation(key, version, write=write)

    def convert(self, obj: Mapping[str, Any], version: str) -> Object:
        """Return a new dict with the object in `version`, given as `v1` or as `group/v1`."""
        converter, copy = self._kind.converter, clone(dict(obj))
        if converter is None:
            return self._kind.convert(copy, version)
        converted: Object = clone(converter.follow(copy, converter.route_of(copy, version), []))
        return converted

    @overload
    def parse(self, obj: Mapping[str, Any]) -> BaseModel: ...
    @overload
    def parse(self, obj: Mapping[str, Any], model: type[_Model]) -> _Model: ...
    def parse(self, obj: Mapping[str, Any], model: type[BaseModel] | None = None) -> BaseModel:
        """The object as an instance of its version's model, or converted to the version of `model`.

        Nothing is validated, since a stored object may predate its schema: a required field that is absent is None.
        """
        from crdhook.models.instances import parse_object

        return parse_object(self._kind.crd, obj, model, self.convert)

    def dump(self, instance: BaseModel) -> Object:
        """The JSON of an object, or of a part such as its status.

        What `parse` read stays as it was unless edited, so fields that the model lacks survive. No default is added.
        """
        from crdhook.models.instances import dump_object

        return dump_object(self._kind.crd, instance)

    def hidden(self, obj: Mapping[str, Any]) -> dict[str, Object]:
        """The values that the object's stash holds, by version and path: `{"v2": {"spec.priority": 7}}`.

        List indexes are those that the items have now, in that version. A value that an edit has overtaken is left out.
        """
        found = {}
        for version, values in hidden_values(self._kind.require_converter(), clone(dict(obj))).items():
            found[version] = {show(path): value for path, value in values.items()}
        return found

    def crd(self) -> Object:
        """The CustomResourceDefinition. `crdhook register` and `crdhook manifests` add the conversion stanza."""
        crd: Object = clone(self._kind.crd.manifest)
        return crd


def _kind(crd: Crd, *, converts: bool) -> Kind:
    converter = Converter(crd) if converts else None
    return Kind(crd, converter, Admission(crd, converter))


def kind_of(resource: Declaration) -> Kind:
    return resource._kind
