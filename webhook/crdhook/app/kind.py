"""`Kind`: one kind of an app, as the server and the commands see it."""

from crdhook.admission.guard.target import LosslessTarget
from crdhook.admission.pipeline import Admission
from crdhook.conversion.converter import Converter
from crdhook.schema.crd import Crd


class Kind:
    """The parts of a declaration that the server and the commands work with."""

    not_converted = ""
    """Why crdhook does not convert this kind, such as "is a built-in kind". Empty if it does.

    Such a kind has only admission. Its `converter` knows the versions, and refuses to go from one to another.
    """

    accepted: frozenset[str] = frozenset()
    """The names of the findings that `check` and `diff` leave out."""

    def __init__(self, crd: Crd) -> None:
        self.crd = crd
        self.converter = Converter(crd)
        self.admission = Admission(LosslessTarget(self.converter))
        self.configuration_name = crd.name
        """The name of its webhook configurations."""

    def require_complete(self) -> None:
        """Raises `DefinitionError` if it cannot be served as declared."""
        self.converter.require_complete()
