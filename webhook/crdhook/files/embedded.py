"""YAML inside a string field, such as a config file. Conversion reads and writes it, so its cost is bounded."""

from typing import Any

from crdhook.errors import Unconvertible
from crdhook.files.documents import read_documents
from crdhook.files.emit import dump_quickly
from crdhook.files.nodes import MAX_ALIASED
from crdhook.files.sources import FileError, Source

_EXPANSION = 32
"""How many times its own size aliases may add to a text. One object can hold thousands of texts."""


def load(text: str) -> dict[str, Any] | list[Any] | None:
    """The mapping or list in the text, or None if it has only comments and blanks. Raises `Unconvertible`."""
    source = Source("", text.removeprefix("\ufeff"))
    try:
        documents = read_documents(source, most_aliased=min(_EXPANSION * len(text), MAX_ALIASED))
    except FileError as error:
        raise Unconvertible(f"must be YAML that Kubernetes can read; on line {str(error).removeprefix(':')}") from None
    if not documents:
        return None
    if len(documents) > 1:
        raise Unconvertible(f"must be one YAML document, but another starts on line {documents[1].line}")
    value = documents[0].root.value
    if not isinstance(value, dict | list):
        raise Unconvertible("must be a YAML mapping or list, such as key: value")
    return value


def save(value: Any) -> str:
    """The text that `load` reads as this value. Raises `Unconvertible`."""
    if not isinstance(value, dict | list):
        raise Unconvertible("must be an object or a list")
    return dump_quickly(value)
