"""What the rules for schemas give back, and how they read a keyword."""

from dataclasses import dataclass

from crdhook.jsontree.values import Object

_SET_WHEN_EMPTY = {
    *("minimum", "maximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems"),
    *("minProperties", "maxProperties", "default", "example", "externalDocs", "items", "not", "additionalProperties"),
    *("x-kubernetes-list-type", "x-kubernetes-map-type", "x-kubernetes-preserve-unknown-fields"),
}
"""The keywords that Go holds as pointers."""


@dataclass(frozen=True)
class SchemaFault:
    """It reads on from the name of a field: `spec.tags` + `is an array, so it needs items`."""

    problem: str
    fix: str = ""
    topic: str = ""
    """Set where a model's author needs the fix in other words than a CRD's."""

    def __str__(self) -> str:
        return f"{self.problem}; {self.fix}" if self.fix else self.problem


def keywords_in_use(node: Object) -> Object:
    """The node without what the API server cannot tell from absent, such as `nullable: false`. `minimum: 0` stays."""
    return {key: value for key, value in node.items() if value or (value is not None and key in _SET_WHEN_EMPTY)}
