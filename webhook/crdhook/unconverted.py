"""A kind that the app checks and mutates, but does not convert."""

from collections.abc import Sequence

from crdhook.admission.per_version import PerVersionAdmission
from crdhook.conversion.converter import Converter
from crdhook.conversion.routes import Route
from crdhook.conversion.rules import Rule
from crdhook.errors import ConversionError, DefinitionError
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, describe
from crdhook.app.kind import Kind
from crdhook.schema.crd import Crd


class UnconvertedKind(Kind):
    """As it stands, a CRD that something else owns and converts. `builtin` has the subclass for Kubernetes' own."""

    not_converted = 'has conversion="external"'
    admission: PerVersionAdmission

    def __init__(self, crd: Crd) -> None:
        self.crd = crd
        self.converter = NoConverter(crd, self.not_converted)
        self.admission = PerVersionAdmission(crd.versions)
        # The CRD's own name may be taken: another crdhook app could be what converts it.
        self.configuration_name = f"{crd.name}.crdhook"

    def require_complete(self) -> None:
        for version in self.crd.versions.values():
            admission = self.admission.in_version(version.name)
            if not version.served and (admission.checks or admission.mutators):
                raise DefinitionError(
                    f"{self.crd.name} {self.not_converted}, and {version.name} is not served, so its checks and "
                    f"mutators would never run; declare them on one of {', '.join(self.crd.served)}"
                )

    def admitted_versions(self) -> list[str]:
        """The versions that have checks or mutators."""
        versions = self.crd.versions
        return [name for name in versions if self.is_sent("mutate", name) or self.is_sent("validate", name)]

    def is_sent(self, webhook: str, version: str) -> bool:
        """Whether the app's own configurations send "mutate" or "validate" any objects in this version."""
        if version not in self.crd.versions:
            return False
        admission = self.admission.in_version(version)
        return bool(admission.mutates() if webhook == "mutate" else admission.validates())


class NoConverter(Converter):
    """Knows the versions, and refuses to go from one to another."""

    def __init__(self, crd: Crd, reason: str) -> None:
        super().__init__(crd)
        self._reason = f"{crd.name} {reason}"
        self.add_step = self._refuse_step
        self.translate = self._translate

    def route_of(self, obj: Object, version: str) -> Route:
        own = self.version_of(obj)
        if version in (own.name, own.api_version):
            return ()
        raise ConversionError(
            f"cannot convert {describe(obj)} from {own.name} to {version}: {self._reason}, so only a cluster can. "
            "Write it in that version, or get it from the cluster in that version"
        )

    def _refuse_step(self, older: str, newer: str, rules: Sequence[Rule]) -> None:
        raise DefinitionError(f"{self._reason}, so step({older!r}, {newer!r}) would never run; remove one of the two")

    def _translate(self, path: Path, source: str, target: str) -> Path | None:
        return path if source == target else None
