"""Label selectors: from kubectl's `-l` syntax to the form that the API takes, and matching labels against that."""

import re

from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
LABEL_KEY = rf"(?:[a-z0-9][-a-z0-9.]{{0,252}}/)?{_NAME}"
LABEL_VALUE = f"(?:{_NAME})?"
_TERM = re.compile(
    rf"!\s*(?P<absent>{LABEL_KEY})"
    rf"|(?P<key>{LABEL_KEY})(?:\s*(?P<sign>==?|!=)\s*(?P<value>{LABEL_VALUE})"
    rf"|\s+(?P<word>in|notin)\s*\(\s*(?P<values>{LABEL_VALUE}(?:\s*,\s*{LABEL_VALUE})*)\s*\))?",
    re.ASCII,
)
_COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^(]*\))")
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


def parse_selector(text: str) -> Object:
    """A LabelSelector, without the parts that would be empty.

    `team=ml,!legacy` gives {matchLabels: {team: ml}, matchExpressions: [{key: legacy, operator: DoesNotExist}]}.
    """
    if not text.strip():
        return {}
    labels: dict[str, str] = {}
    expressions: list[Object] = []
    for term in _COMMA_OUTSIDE_PARENTHESES.split(text):
        match = _TERM.fullmatch(term.strip())
        if not match:
            raise CrdhookError(f"{term!r} is not a label selector such as team=ml, !legacy or env notin (dev,test)")
        # A map holds a key once, so a second `=` for that key has to be an expression.
        if match["sign"] in ("=", "==") and match["key"] not in labels:
            labels[match["key"]] = match["value"]
        else:
            expressions.append(_expression(match))
    parts = {"matchLabels": labels, "matchExpressions": expressions}
    return {name: part for name, part in parts.items() if part}


def _expression(term: re.Match[str]) -> Object:
    if term["absent"]:
        return {"key": term["absent"], "operator": "DoesNotExist"}
    comparison = term["sign"] or term["word"]
    if not comparison:
        return {"key": term["key"], "operator": "Exists"}
    values = [value.strip() for value in (term["values"] or term["value"] or "").split(",")]
    return {"key": term["key"], "operator": _OPERATORS[comparison], "values": values}


def show_selector(selector: Object) -> str:
    """A LabelSelector in kubectl's syntax, which `parse_selector` reads back."""
    terms = [f"{key}={value}" for key, value in sorted(selector.get("matchLabels", {}).items())]
    for expression in selector.get("matchExpressions", ()):
        key, operator = expression["key"], expression["operator"]
        if operator == "Exists":
            terms.append(key)
        elif operator == "DoesNotExist":
            terms.append(f"!{key}")
        else:
            terms.append(f"{key} {operator.lower()} ({','.join(expression.get('values', ()))})")
    return ",".join(terms)


def selects(selector: Object, labels: Object) -> bool:
    """Whether a LabelSelector matches an object with these labels. An empty one matches all."""
    if any(labels.get(key) != value for key, value in selector.get("matchLabels", {}).items()):
        return False
    return all(_holds(expression, labels) for expression in selector.get("matchExpressions", ()))


def _holds(expression: Object, labels: Object) -> bool:
    key, operator = expression["key"], expression["operator"]
    if operator == "Exists":
        return key in labels
    if operator == "DoesNotExist":
        return key not in labels
    is_listed = labels.get(key) in expression["values"]
    return is_listed if operator == "In" else not is_listed
