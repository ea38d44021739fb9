"""Admission for a kind that only the API server can convert: a built-in one, or a CRD with a webhook of its own.

Each version that has checks or mutators gets a webhook entry of its own. The API server converts the object for each
entry, so a review runs only what was declared for the version that it arrives in.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Self

from crdhook.admission.pipeline import Admission
from crdhook.admission.request import Cause, AdmissionResponse, AdmissionRequest
from crdhook.admission.target import Target
from crdhook.conversion.events import Event
from crdhook.errors import ConversionError, DefinitionError
from crdhook.jsontree.paths import Path, parse
from crdhook.jsontree.values import Object, describe
from crdhook.schema.crd import VersionInfo


class PlainTarget(Target):
    """Some versions of a kind, with no way from one to another and no rules of its own."""

    def __init__(self, versions: Mapping[str, VersionInfo]) -> None:
        self.versions = versions
        self.guard = None

    def version_of(self, obj: Object) -> VersionInfo:
        for version in self.versions.values():
            if version.api_version == obj.get("apiVersion"):
                return version
        known = ", ".join(version.api_version for version in self.versions.values())
        raise ConversionError(f"{describe(obj)} has apiVersion {obj.get('apiVersion')!r}; this app knows {known}")

    def convert(self, obj: Object, version: str, events: list[Event]) -> Object:
        return obj  # `PerVersionAdmission` asks only for the version that the object is in

    def translate(self, path: Path, source: str, target: str) -> Path | None:
        return path


class PerVersionAdmission(Admission):
    """Holds the checks and mutators of all versions, and answers each review with those of one."""

    def __init__(self, versions: Mapping[str, VersionInfo]) -> None:
        super().__init__(PlainTarget(versions))

    def in_version(self, name: str) -> Self:
        """What is declared for one version, as if the kind had no other."""
        if list(self._target.versions) == [name]:
            return self
        narrowed = copy(self)
        narrowed._target = PlainTarget({name: self._target.versions[name]})
        narrowed.checks = [check for check in self.checks if check.version.name == name]
        narrowed.mutators = [mutator for mutator in self.mutators if mutator.version.name == name]
        narrowed.deprecations = [each for each in self.deprecations if each.version.name == name]
        return narrowed

    def validate(self, request: AdmissionRequest) -> AdmissionResponse:
        version = self._target.version_of(request.object).name
        response = Admission.validate(self.in_version(version), request)
        if request.caller not in ("", version):
            response.denials = [self._for_caller(cause, version, request.caller) for cause in response.denials]
            response.warnings = [self._for_caller(cause, version, request.caller) for cause in response.warnings]
        return response

    def inspect(self, request: AdmissionRequest) -> AdmissionResponse:
        return Admission.inspect(self.in_version(self._target.version_of(request.object).name), request)

    def mutate(self, request: AdmissionRequest) -> AdmissionResponse:
        return Admission.mutate(self.in_version(self._target.version_of(request.object).name), request)

    def _for_caller(self, cause: Cause, version: str, caller: str) -> Cause:
        """Say which version a field is in, if the caller's has none of that name: `spec.size (in v1)`."""
        try:
            path = parse(cause.field)
        except DefinitionError:  # no field
            return cause
        known = self._target.versions.get(caller)
        if known and known.schema.at(path):
            return cause
        return replace(cause, field=f"{cause.field} (in {version})")

    def labels_outside(self, version: str) -> list[str]:
        return [hook.label for hook in (*self.mutators, *self.checks) if hook.version.name != version]
