"""Converted documents as text: one stream of JSON or YAML, or each file's new content."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from crdhook.cli.converting.documents import ConvertedDocument
from crdhook.files.documents import as_parsed
from crdhook.files.emit import dump
from crdhook.files.rewrite import rewrite
from crdhook.files.sources import Source
from crdhook.jsontree.values import member

_SEPARATOR = "---\n"


@dataclass(frozen=True)
class ConvertedFile:
    """A file, and its text after conversion."""

    source: Source
    documents: list[ConvertedDocument]
    text: str


def converted_files(results: list[ConvertedDocument]) -> Iterator[ConvertedFile]:
    """Each file with its documents rewritten. Comments, and all the text between documents, stay."""
    for source, group in groupby(results, lambda result: result.document.source):
        documents = list(group)
        parts = []
        copied_to = 0
        for result in documents:
            parts.append(source.text[copied_to : result.document.start])
            parts.append(rewrite(result.document, result.value))
            copied_to = result.document.end
        parts.append(source.text[copied_to:])
        yield ConvertedFile(source, documents, "".join(parts))


def as_json(results: list[ConvertedDocument]) -> str:
    """One document as it is, or the objects of several in a List, as kubectl prints them."""
    if len(results) == 1:
        value = results[0].value
    else:
        items = []
        for result in results:
            items += [obj for obj in result.objects if member(obj, "kind")]
        value = {"apiVersion": "v1", "kind": "List", "items": items}
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def as_yaml(results: list[ConvertedDocument]) -> str:
    """One stream of documents. Those that were YAML keep their comments."""
    texts = []
    for file in converted_files(results):
        if file.documents[0].document.is_json:
            texts += [dump(result.value) for result in file.documents]
        else:
            texts.append(as_parsed(file.text).removeprefix(_SEPARATOR))
    parts = []
    for text in texts:
        parts.append(text)
        if not text.endswith(f"\n{_SEPARATOR}"):
            parts.append(_SEPARATOR)
    return "".join(parts).removesuffix(_SEPARATOR)
