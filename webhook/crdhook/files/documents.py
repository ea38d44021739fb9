"""A file's documents, split and read as kubectl does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crdhook.errors import Unconvertible
from crdhook.files.nodes import MAX_ALIASED, Builder, Node, events, parse, values
from crdhook.files.scalars import dump_quickly
from crdhook.files.sources import FileError, Source
from crdhook.files.syntax import Malformed, explain
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, clone, member

_SEPARATOR = re.compile(r"^---(.*)\n?", re.MULTILINE)
_STARTS_LIKE_JSON = re.compile(r'\s*\{\s*"')


@dataclass(frozen=True)
class Document:
    """One YAML document or JSON value of a file."""

    source: Source
    start: int
    end: int
    """Where it stands in the source's text."""
    line: int
    """Its first, counted from 1."""
    root: Node
    is_json: bool = False

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def locate(self, path: Path) -> tuple[int, Node | None]:
        """The line and the node of a field; for one that is absent, the line of its nearest parent."""
        node = self.root
        for segment in path:
            if segment not in node.children:
                return self.line + node.line, None
            node = node.children[segment]
        return self.line + node.line, node

    def objects(self) -> Iterator[tuple[Path, Any]]:
        """A copy of the document's value, or of each item of a list, with its path."""
        return _flatten(clone(self.root.value), (), {})


def _flatten(value: Any, path: Path, inherited: Object) -> Iterator[tuple[Path, Any]]:
    """The objects in a value. The items of a `LampList` that name no kind or version inherit them from it."""
    kind = member(value, "kind")
    if type(kind) is str and kind.endswith("List") and type(value.get("items")) is list:
        envelope = {}
        if kind != "List":
            envelope = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
        for index, item in enumerate(value["items"]):
            yield from _flatten(item, (*path, "items", index), envelope)
    elif type(value) is dict and not kind and not value.get("apiVersion"):
        yield path, inherited | value
    else:
        yield path, value


def as_parsed(text: str) -> str:
    """YAML as kubectl hands it to its parser: every line ends in a line feed."""
    return re.sub("\r\n?", "\n", text).removesuffix("\n") + "\n"


def read_documents(source: Source, *, most_aliased: int = MAX_ALIASED) -> list[Document]:
    """The documents that are not empty. Raises `FileError`."""
    if not source.text.lstrip().startswith("{"):
        return list(_yaml(source, most_aliased))
    try:
        spans = values(source.text)
    except Malformed as error:
        return _yaml_after_all(source, error, most_aliased)
    return list(_json(source, spans))


def _yaml_after_all(source: Source, json_error: Malformed, most_aliased: int) -> list[Document]:
    """Flow style starts with a brace too. If the text is neither, the error is of the one that it looks like."""
    try:
        return list(_yaml(source, most_aliased))
    except FileError:
        if not _STARTS_LIKE_JSON.match(source.text):
            raise
    _, message = explain(source.text, json_error)
    raise FileError(source.name, json_error.line + 1, message) from None


def _json(source: Source, spans: list[tuple[int, int]]) -> Iterator[Document]:
    builder = Builder()
    line, previous_start = 1, 0
    for start, end in spans:
        line += source.text.count("\n", previous_start, start)
        previous_start = start
        try:
            root = builder.document(events(source.text[start:end]))
        except Malformed as error:
            raise FileError(source.name, line + error.line, str(error)) from None
        if root:
            yield Document(source, start, end, line, root, is_json=True)


def _yaml(source: Source, most_aliased: int) -> Iterator[Document]:
    builder = Builder(most_aliased)
    for start, end, line in _between_separators(source):
        text = as_parsed(source.text[start:end])
        if start == 0 and _is_json_object(text):  # kubectl turns to YAML only where JSON fails
            yield from _json(source, values(source.text[:end]))
            continue
        try:
            root = parse(text, builder)
        except Malformed as error:
            at, message = explain(text, error)
            raise FileError(source.name, line + at, message) from None
        if root:
            yield Document(source, start, end, line, root)


def _is_json_object(text: str) -> bool:
    try:
        return bool(_STARTS_LIKE_JSON.match(text)) and len(values(text)) == 1
    except Malformed:
        return False


def _between_separators(source: Source) -> Iterator[tuple[int, int, int]]:
    """The start, the end and the first line of each document. kubectl splits at `---` before it parses anything."""
    start, line = 0, 1
    for separator in _SEPARATOR.finditer(source.text):
        yield start, separator.start(), line
        line += source.text.count("\n", start, separator.start())
        rest = separator[1].strip()
        if rest and not rest.startswith("#"):
            raise FileError(source.name, line, "only a comment may follow --- on its line; move the rest down")
        start, line = separator.end(), line + 1
    yield start, len(source.text), line


# YAML inside a string field, such as a config file. Conversion reads and writes it, so its cost is bounded.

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
