"""The rules for the entries of x-kubernetes-validations that need no CEL engine."""

import re
from collections.abc import Iterator
from typing import Any

from crdhook.jsontree.values import Object
from crdhook.schema.json_paths import declared_field
from crdhook.schema.lint.fault import SchemaFault
from crdhook.schema.validation import shown

_TYPES = dict.fromkeys(("rule", "message", "messageExpression", "reason", "fieldPath"), str) | {"optionalOldSelf": bool}
_REASONS = ("FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate")
_LINE_BREAK = re.compile(r"[\r\n]")


def validation_faults(node: Object) -> Iterator[SchemaFault]:
    for entry in node.get("x-kubernetes-validations", ()):
        if not _well_formed(entry):
            fix = f"give it a rule, and no fields but {', '.join(_TYPES)}"
            yield SchemaFault(f"has the validation {shown(entry)}, which is not well formed", fix)
            continue
        for problem in _problems(entry, node):
            yield SchemaFault(f"has the rule {shown(entry['rule'])}, {problem}")


def _well_formed(entry: Any) -> bool:
    if type(entry) is not dict or not entry.get("rule"):
        return False
    return all(key in _TYPES and (value is None or type(value) is _TYPES[key]) for key, value in entry.items())


def _problems(entry: Object, node: Object) -> Iterator[str]:
    for key in ("rule", "message", "messageExpression"):
        if (entry.get(key) or "").isspace():
            yield f"whose {key} is blank"
    message = (entry.get("message") or "").strip()
    if _LINE_BREAK.search(message):
        yield "whose message must be one line"
    if _LINE_BREAK.search(entry["rule"].strip()) and not message:
        yield "which needs a message, since it has several lines"
    if entry.get("reason") not in (None, *_REASONS):
        yield f"whose reason must be one of {', '.join(_REASONS)}"
    path = entry.get("fieldPath")
    if path and (_LINE_BREAK.search(path) or declared_field(node, path) is None):
        yield f"whose fieldPath {path!r} must name a field below it, as in .a.b or .a['x.y/z'], with no list index"
