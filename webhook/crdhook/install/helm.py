"""Objects with slots as the text of a Helm template."""

import json
import re
from collections.abc import Iterator
from typing import Any

from crdhook.files.emit import dump, dump_quoted
from crdhook.install.names import Service
from crdhook.install.slots import Each, Extended, Slot, When
from crdhook.jsontree.values import MISSING

RELEASE = Service("crdhook-slot-for-namespace", "crdhook-slot-for-name")
"""Describe the objects for this Service. Wherever its names turn up in a string, the release's take their place."""

_PRELUDE = """\
{{- $name := include "crdhook.fullname" . }}
{{- $namespace := (.Values.namespace).name | default .Release.Namespace }}
"""
_REPLACEMENTS = {RELEASE.namespace: "{{ $namespace }}", RELEASE.name: "{{ $name }}", "{{": '{{ "{{" }}'}
_REPLACED = re.compile("|".join(map(re.escape, _REPLACEMENTS)))
_NO_VALUE = "<no value>"  # Helm deletes these words from whatever it renders
_END = "{{- end }}"


def template(objects: list[Any]) -> str:
    """A template that renders as these objects, one YAML document each."""
    return _PRELUDE + "".join(f"{line}\n" for obj in objects for line in _lines("---", obj, ""))


def text_template(text: str) -> str:
    """A template that renders as this text."""
    return _PRELUDE + _escaped(text)


def _lines(lead: str, node: Any, indent: str) -> Iterator[str]:
    """The lines of one field, item or document. `lead` begins it, as `  name:` or `  -`; `indent` is its content's."""
    match node:
        case When():
            yield f"{{{{- if {node.condition.helm} }}}}"
            yield from _lines(lead, node.then, indent)
            if node.otherwise is not MISSING:
                yield "{{- else }}"
                yield from _lines(lead, node.otherwise, indent)
            yield _END
        case Each():
            yield from (f"{{{{- range {node.items.helm} }}}}", f"{lead} {{{{ toJson . }}}}", _END)
        case Slot():
            # JSON is YAML, so whatever users put in a value stays that value.
            yield f"{lead} {{{{ toJson {node.helm} }}}}"
        case Extended():
            yield from _lines(lead, node.fixed, indent)
            others = f"omit ({node.more.helm} | default dict) {' '.join(map(json.dumps, node.fixed))}"
            yield f"{{{{- range $key, $value := {others} }}}}"
            yield from (f"{indent}{{{{ toJson $key }}}}: {{{{ toJson $value }}}}", _END)
        case dict() | list() if node:
            yield from _block(lead, list(_children(node, indent)))
        case _:
            yield f"{lead} {_scalar(node)}"


def _children(node: dict[str, Any] | list[Any], indent: str) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _lines(f"{indent}-", item, f"{indent}  ")
    else:
        for key, child in node.items():
            yield from _lines(f"{indent}{_scalar(key)}:", child, f"{indent}  ")


def _block(lead: str, lines: list[str]) -> list[str]:
    """An item's first line goes beside its dash, as people write it, unless that line is an action."""
    first, *rest = lines
    if lead.strip() == "-" and not first.startswith("{{"):
        return [f"{lead} {first.lstrip()}", *rest]
    return [lead, *lines]


def _scalar(value: Any) -> str:
    """On one line. A name is in quotes, since a release called `no` is not false."""
    if isinstance(value, str) and ("\n" in value or _NO_VALUE in value or _REPLACED.search(value)):
        return _escaped(dump_quoted(value).replace(_NO_VALUE, r"\x3cno value>"))
    return dump(value).removesuffix("\n")


def _escaped(text: str) -> str:
    return _REPLACED.sub(lambda match: _REPLACEMENTS[match[0]], text)
