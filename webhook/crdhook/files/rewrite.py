"""A document's text with a new value. Lines that need no change are kept byte for byte, and so is every comment.

A round-trip YAML library would re-indent the whole document and drop the comments of a field that moves.
"""

import json
import re
from typing import Any

from crdhook.files.documents import Document, as_parsed
from crdhook.files.editor import Editor
from crdhook.files.emit import dump
from crdhook.files.layout import UNICODE_BREAKS, comments
from crdhook.files.nodes import Node, parse
from crdhook.files.syntax import Malformed
from crdhook.jsontree.edit import in_order
from crdhook.jsontree.values import same

_PASSES = 4


def rewrite(document: Document, value: Any) -> str:
    """The text to put in place of `document.text`, so that it reads as `value`."""
    if same(document.root.value, value):
        return document.text
    write = _json if document.is_json else _yaml
    return _with_line_endings_of(document.text, write(document, value))


def _with_line_endings_of(original: str, text: str) -> str:
    first_ending = re.search("\r\n?|\n", original)
    newline = first_ending[0] if first_ending else "\n"
    text = text.replace("\n", newline)
    if original.endswith(("\n", "\r")):
        return text
    return text.removesuffix(newline)


def _json(document: Document, value: Any) -> str:
    """JSON has no comments, so it is written anew with the old spacing."""
    value = in_order(document.root.value, value)
    indent = re.search(r"\n([ \t]*)", document.text)
    if indent:
        return json.dumps(value, ensure_ascii=False, indent=indent[1])
    if '": ' in document.text:
        return json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _yaml(document: Document, value: Any) -> str:
    """The edited lines, or failing that, all the comments and then the value written anew."""
    original = as_parsed(document.text)
    edited = _edited(original, document.root, value)
    if edited is not None:
        return edited
    heading = "".join(f"{comment}\n" for comment in comments(original).values())
    return heading + dump(in_order(document.root.value, value))


def _edited(text: str, root: Node, value: Any) -> str | None:
    """Edit the text until it reads back as the value. None if it never does.

    The first pass lets aliases follow their anchors. Those that should not have are written out in the next.
    """
    if re.search(UNICODE_BREAKS, text):  # the parser's line numbers would not be the editor's
        return None
    for attempt in range(_PASSES):
        if not root.written:  # all in flow style
            return None
        try:
            text = Editor(text, root, value, keep_aliases=attempt == 0).text()
            read_back = parse(text)
        except Malformed:  # an anchor went away
            return None
        if read_back is None:
            return None
        if same(read_back.value, value):
            return text
        root = read_back
    return None
