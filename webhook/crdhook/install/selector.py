"""Label selectors, from kubectl's `-l` syntax to the form that the API takes."""

import re

from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9][-a-z0-9.]{{0,252}}/)?{_NAME}"
_TERM = re.compile(
    rf"!\s*(?P<absent>{_KEY})"
    rf"|(?P<key>{_KEY})(?:\s*(?P<sign>==?|!=)\s*(?P<value>{_NAME}|)"
    rf"|\s+(?P<word>in|notin)\s*\(\s*(?P<values>{_NAME}(?:\s*,\s*{_NAME})*)\s*\))?",
    re.ASCII,
)


def parse_selector(text: str) -> Object:
    labels: dict[str, str] = {}
    expressions: list[Object] = []
    for term in re.split(r",(?![^(]*\))", text) if text.strip() else ():
        match = _TERM.fullmatch(term.strip())
        if not match:
            raise CrdhookError(f"{term!r} is not a label selector such as team=ml, !legacy or env notin (dev,test)")
        key = match["key"]
        if match["sign"] in ("=", "==") and key not in labels:
            labels[key] = match["value"]
        elif match["sign"] or match["word"]:
            operator = "NotIn" if match["sign"] == "!=" or match["word"] == "notin" else "In"
            values = [value.strip() for value in (match["values"] or match["value"]).split(",")]
            expressions.append({"key": key, "operator": operator, "values": values})
        else:
            expressions.append({"key": key or match["absent"], "operator": "Exists" if key else "DoesNotExist"})
    return {name: part for name, part in (("matchLabels", labels), ("matchExpressions", expressions)) if part}
