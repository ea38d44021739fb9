"""`format.dns1123Label().validate(text)` and its kin. Rules put the complaints in messages, so they are Kubernetes'."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from crdhook.cel.errors import EvaluationError
from crdhook.cel.library.urls import parse_request_uri
from crdhook.cel.values import LibraryValue
from crdhook.schema.formats import DNS_LABEL, compile_pattern, has_format

_ENDS = "must start and end with an alphanumeric character"
_LOWER = "must consist of lower case alphanumeric characters"
_NAME = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"


@dataclass(frozen=True)
class NamedFormat(LibraryValue):
    type_name = "kubernetes.NamedFormat"
    name: str


class _Syntax(NamedTuple):
    longest: int
    pattern: str
    explanation: str
    examples: tuple[str, ...]

    def matches(self, text: str) -> bool:
        return bool(compile_pattern(f"^{self.pattern}$")(text))

    @property
    def mismatch(self) -> str:
        examples = " or ".join(f"'{example}', " for example in self.examples)
        return f"{self.explanation} (e.g. {examples}regex used for validation is '{self.pattern}')"

    def complaints(self, text: str) -> list[str]:
        found = [f"must be no more than {self.longest} characters"] if len(text.encode()) > self.longest else []
        return found if self.matches(text) else [*found, self.mismatch]


_LABEL = _Syntax(63, DNS_LABEL, f"a lowercase RFC 1123 label {_LOWER} or '-', and {_ENDS}", ("my-name", "123-abc"))
_SUBDOMAIN = _Syntax(
    253,
    rf"{DNS_LABEL}(\.{DNS_LABEL})*",
    f"a lowercase RFC 1123 subdomain {_LOWER}, '-' or '.', and {_ENDS}",
    ("example.com",),
)
_LABEL_1035 = _Syntax(
    63,
    "[a-z]([-a-z0-9]*[a-z0-9])?",
    f"a DNS-1035 label {_LOWER} or '-', start with an alphabetic character, and end with an alphanumeric character",
    ("my-name", "abc-123"),
)
_NAME_PART = _Syntax(
    63,
    _NAME,
    f"must consist of alphanumeric characters, '-', '_' or '.', and {_ENDS}",
    ("MyName", "my.name", "123-abc"),
)
_LABEL_VALUE = _Syntax(
    63,
    f"({_NAME})?",
    f"a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and {_ENDS}",
    ("MyValue", "my_value", "12345"),
)


def _label(text: str) -> list[str]:
    found = _LABEL.complaints(text)
    if "." in text and _SUBDOMAIN.matches(text):
        found[-1] = "must not contain dots"
    return found


def _qualified_name(text: str) -> list[str]:
    if text.count("/") > 1:
        prefix_hint = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"
        return [f"a qualified name {_NAME_PART.mismatch} {prefix_hint}"]
    prefix, slash, name = text.rpartition("/")
    found = []
    if slash:
        found += [
            f"prefix part {each}" for each in (_SUBDOMAIN.complaints(prefix) if prefix else ["must be non-empty"])
        ]
    if not name:
        found.append("name part must be non-empty")
    return found + [f"name part {each}" for each in _NAME_PART.complaints(name)]


def _prefix(complaints: Callable[[str], list[str]], text: str) -> list[str]:
    """A generateName may end in a dash. Kubernetes masks the character before it too."""
    return complaints(f"{text[:-2]}a" if len(text) > 1 and text.endswith("-") else text)


def _uri(text: str) -> list[str]:
    try:
        parse_request_uri(text)
    except EvaluationError as error:
        return [str(error)]
    return []


def _schema_format(name: str, complaint: str, text: str) -> list[str]:
    return [] if has_format(text, name) else [complaint]


_FORMATS: dict[str, Callable[[str], list[str]]] = {
    "dns1123Label": _label,
    "dns1123Subdomain": _SUBDOMAIN.complaints,
    "dns1035Label": _LABEL_1035.complaints,
    "dns1123LabelPrefix": partial(_prefix, _label),
    "dns1123SubdomainPrefix": partial(_prefix, _SUBDOMAIN.complaints),
    "dns1035LabelPrefix": partial(_prefix, _LABEL_1035.complaints),
    "qualifiedName": _qualified_name,
    "labelValue": _LABEL_VALUE.complaints,
    "uri": _uri,
    "uuid": partial(_schema_format, "uuid", "does not match the UUID format"),
    "byte": partial(_schema_format, "byte", "invalid base64"),
    "date": partial(_schema_format, "date", "invalid date"),
    "datetime": partial(_schema_format, "date-time", "invalid datetime"),
}

_F = NamedFormat.type_name
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"format.{name}() -> {_F}": partial(NamedFormat, name) for name in _FORMATS},
    f"format.named(string) -> optional_type<{_F}>": lambda name: NamedFormat(name) if name in _FORMATS else None,
    f"{_F}.validate(string) -> optional_type<list<string>>": lambda named, text: _FORMATS[named.name](text) or None,
}
