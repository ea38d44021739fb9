"""A file's documents, split and read as kubectl does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crdhook.files import jsonstream
from crdhook.files.nodes import Builder, Malformed, Node, parse
from crdhook.files.sources import FileError, Source
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, clone, member

_SEPARATOR = re.compile(r"^---(.*)\n?", re.MULTILINE)
_PLACEHOLDER = re.compile(r"^[ \t]*(- +)*([^\s#][^#\n]*?: +)?\{\{")


@dataclass(frozen=True)
class Document:
    source: Source
    start: int
    end: int
    """Where it stands in the source's text."""
    line: int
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
    kind = member(value, "kind")
    if type(kind) is str and kind.endswith("List") and type(value.get("items")) is list:
        envelope = {"apiVersion": value.get("apiVersion"), "kind": kind[:-4]} if kind != "List" else {}
        for index, item in enumerate(value["items"]):
            yield from _flatten(item, (*path, "items", index), envelope)
    else:
        yield path, inherited | value if type(value) is dict and not kind and not value.get("apiVersion") else value


def as_parsed(text: str) -> str:
    """YAML as kubectl hands it to its parser: every line ends in a line feed."""
    return re.sub("\r\n?", "\n", text).removesuffix("\n") + "\n"


def read_documents(source: Source) -> list[Document]:
    """The documents that are not empty. Raises `FileError`."""
    if not source.text.lstrip().startswith("{"):
        return list(_yaml(source))
    try:
        spans = jsonstream.values(source.text)
    except Malformed as error:
        try:
            return list(_yaml(source))  # flow style also starts with a brace
        except FileError:
            if not re.match(r'\s*\{\s*"', source.text):
                raise
        raise FileError(source.name, error.line + 1, _explain(source.text, error)[1]) from None
    return list(_json(source, spans))


def _json(source: Source, spans: list[tuple[int, int]]) -> Iterator[Document]:
    builder, line, counted = Builder(), 1, 0
    for start, end in spans:
        line, counted = line + source.text.count("\n", counted, start), start
        try:
            root = builder.document(jsonstream.events(source.text[start:end]))
        except Malformed as error:
            raise FileError(source.name, line + error.line, str(error)) from None
        if root:
            yield Document(source, start, end, line, root, is_json=True)


def _yaml(source: Source) -> Iterator[Document]:
    builder = Builder()
    start, line = 0, 1
    for separator in [*_SEPARATOR.finditer(source.text), None]:
        end = separator.start() if separator else len(source.text)
        text = as_parsed(source.text[start:end])
        try:
            root = parse(text, builder)
        except Malformed as error:
            at, message = _explain(text, error)
            raise FileError(source.name, line + at, message) from None
        if root:
            yield Document(source, start, end, line, root)
        if separator:
            line += source.text.count("\n", start, end)
            if separator[1].strip()[:1] not in ("", "#"):
                raise FileError(source.name, line, "only a comment may follow --- on its line; move the rest down")
            start, line = separator.end(), line + 1


def _explain(text: str, error: Malformed) -> tuple[int, str]:
    """The line and the cause of a syntax error, in the author's terms where it is a common slip."""
    lines = text.removesuffix("\n").split("\n")
    at = min(error.line, len(lines) - 1)
    for number in (at, max(at - 1, 0)):
        if "{{" in lines[number] and _PLACEHOLDER.match(lines[number][:500]):
            return (
                number,
                "{{ starts a template placeholder; render the file first, as in `helm template ... | crdhook`",
            )
    for number in (0, at):
        if str(error).startswith("this is not") and lines[number].lstrip().startswith(("```", "//")):
            return number, "a Markdown fence or a // comment is neither YAML nor JSON; remove this line"
    if str(error).startswith("this is not YAML"):
        indentation = lines[at][: len(lines[at]) - len(lines[at].lstrip())]
        if "\t" in indentation:
            return at, "a tab indents this line, which YAML does not allow; use spaces"
        if lines[0].startswith("%"):
            return 0, "kubectl does not read % directives; remove this line"
        if "\xa0" in lines[at] + lines[max(at - 1, 0)]:
            return at if "\xa0" in lines[at] else at - 1, "this line has a no-break space; use ordinary spaces"
    return at, str(error)
