"""What a user declares, a `Resource` or a `Builtin`, and the `Kind` and the `App` that the rest of crdhook sees."""

from dataclasses import dataclass

from crdhook.admission.builtin import EVERYTHING, Selection
from crdhook.admission.pipeline import Admission
from crdhook.conversion.converter import Converter
from crdhook.errors import DefinitionError
from crdhook.jsontree.values import Object
from crdhook.schema.crd import Crd


@dataclass(eq=False)
class Kind:
    """One kind of an app, as the server and the commands see it."""

    crd: Crd
    converter: Converter | None
    """None for a built-in kind, and for a CRD that something else owns and converts. Those have only admission."""
    admission: Admission
    selection: Selection = EVERYTHING
    """Only a built-in kind leaves any objects out."""
    configuration_name: str = ""
    """The name of its webhook configurations."""
    accepted: frozenset[str] = frozenset()
    """The names of the findings that `check` and `diff` leave out."""

    def __post_init__(self) -> None:
        # Where we do not convert it, the CRD's own name may be taken by another crdhook app that does.
        self.configuration_name = self.crd.name if self.converter else f"{self.crd.name}.crdhook"

    @property
    def why_no_converter(self) -> str:
        return f"{self.crd.name} " + ('has conversion="external"' if self.crd.is_custom else "is a built-in kind")

    def require_converter(self) -> Converter:
        if self.converter is None:
            raise DefinitionError(f"{self.why_no_converter}, so this app cannot convert it")
        return self.converter

    def convert(self, obj: Object, version: str) -> Object:
        """The object in `version`, given as `v1` or `group/v1`. With no converter, that has to be its own."""
        return self.admission.views(obj).json(version.removeprefix(f"{self.crd.group}/"))

    def require_complete(self) -> None:
        """Raises `DefinitionError` if it cannot be served as declared."""
        if self.converter:
            self.converter.require_complete()
            return
        for hook in (*self.admission.checks, *self.admission.mutators):
            if not hook.version.served:
                raise DefinitionError(
                    f"{self.why_no_converter}, and {hook.version.name} is not served, so its checks and mutators "
                    f"would never run; declare them on one of {', '.join(self.crd.served)}"
                )

    def admitted_versions(self) -> list[str]:
        """The versions in which the app's webhook configurations ask for objects."""
        return [name for name in self.crd.versions if self.is_sent("mutate", name) or self.is_sent("validate", name)]

    def is_sent(self, webhook: str, version: str) -> bool:
        """Whether those configurations send "mutate" or "validate" any objects in this version."""
        if version not in self.crd.versions:
            return False
        admission = self.admission.in_version(version)
        return bool(admission.mutates() if webhook == "mutate" else admission.validates())
