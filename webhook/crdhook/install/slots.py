"""The parts of an object that depend on an install's values.

Each is said twice, side by side: as Python for `fill`, and as a Helm pipeline for `helm.template`.

    {"replicas": value("replicas"), "priorityClassName": optional("priorityClassName")}

fills in as {"replicas": 2}, and becomes a template that renders as that.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crdhook.jsontree.values import MISSING, Object, member
from crdhook.schema.objectmeta import show_selector


@dataclass(frozen=True)
class Slot:
    """A JSON value that follows from the values. As a condition, it is false if it is absent, zero or empty."""

    compute: Callable[[Object], Any]
    helm: str
    """One operand of a Helm pipeline, so in parentheses if it has several words."""


@dataclass(frozen=True)
class When:
    """A field, an item or a whole object that is there only on a condition, unless it has an `otherwise`."""

    condition: Slot
    then: Any
    otherwise: Any = MISSING


@dataclass(frozen=True)
class Each:
    """In a list, stands for all the items of another."""

    items: Slot


@dataclass(frozen=True)
class Extended:
    """A map with the user's entries, which cannot replace the `fixed` ones."""

    fixed: Object
    more: Slot


def value(path: str) -> Slot:
    """One of the values, such as `networkPolicy.enabled`. None where a null has removed it or its parent."""
    first, *rest = keys = path.split(".")
    helm = f"$.Values.{first}"
    for key in rest:
        helm = f"({helm}).{key}"  # without the parentheses, Helm fails on a missing parent
    return Slot(lambda values: member(values, *keys), helm)


def optional(path: str) -> When:
    """The value, left out where it is empty."""
    return When(value(path), value(path))


def is_set(slot: Slot) -> Slot:
    """True for a zero too."""
    return Slot(lambda values: slot.compute(values) is not None, f'(not (kindIs "invalid" {slot.helm}))')


def is_off(slot: Slot) -> Slot:
    return Slot(lambda values: not slot.compute(values), f"(not {slot.helm})")


def either(left: Slot, right: Slot) -> Slot:
    return Slot(lambda values: left.compute(values) or right.compute(values), f"(or {left.helm} {right.helm})")


def merged(first: Slot, second: Slot) -> Slot:
    """Two maps as one. Of a key that both have, `first` decides."""
    helm = f"(merge (dict) ({first.helm} | default dict) ({second.helm} | default dict))"
    return Slot(lambda values: (second.compute(values) or {}) | (first.compute(values) or {}), helm)


def differs(slot: Slot, usual: str | int) -> Slot:
    # Compared as text, since Helm holds a number as a float or as an integer, by where it came from.
    return Slot(lambda values: slot.compute(values) != usual, f"(ne (toString {slot.helm}) {json.dumps(str(usual))})")


def prefixed(text: str, slot: Slot) -> Slot:
    return Slot(lambda values: f"{text}{slot.compute(values)}", f"(print {json.dumps(text)} {slot.helm})")


def fill(node: Any, values: Object) -> Any:
    """The plain JSON that `node` stands for under these values. MISSING for a `When` that does not hold."""
    match node:
        case Slot():
            return node.compute(values)
        case When():
            return fill(node.then if node.condition.compute(values) else node.otherwise, values)
        case Extended():
            more = node.more.compute(values) or {}
            return fill(node.fixed, values) | {key: each for key, each in more.items() if key not in node.fixed}
        case dict():
            filled = {key: fill(child, values) for key, child in node.items()}
            return {key: child for key, child in filled.items() if child is not MISSING}
        case list():
            return [item for child in node for item in _items(child, values)]
    return node


def _items(node: Any, values: Object) -> list[Any]:
    if isinstance(node, Each):
        return list(node.items.compute(values) or ())
    filled = fill(node, values)
    return [] if filled is MISSING else [filled]


# Slots that take more than one step to compute. Each has a twin of the same name in templates/_helpers.tpl.


def _image(values: Object) -> str:
    image = values["image"]
    if isinstance(image, str):
        return image
    name: str = image["repository"]
    if image.get("tag"):
        name += f":{image['tag']}"
    if image.get("digest"):
        name += f"@{image['digest']}"
    return name


def check_modes(values: Object) -> dict[str, str]:
    """The mode of each check that has one. YAML reads a bare `off` as false."""
    return {name: mode or "off" for name, mode in sorted(values.get("checkModes", {}).items())}


def _check_mode_flags(values: Object) -> list[str]:
    return [f"--check-mode={name}={mode}" for name, mode in check_modes(values).items()]


IMAGE = Slot(_image, '(include "crdhook.image" $)')
PULL_POLICY = Slot(lambda values: member(values, "image", "pullPolicy"), '(include "crdhook.pullPolicy" $)')
NAMESPACE_SELECTOR = Slot(
    lambda values: show_selector(values.get("namespaceSelector", {})), '(include "crdhook.namespaceSelector" $)'
)
CHECK_MODE_FLAGS = Slot(_check_mode_flags, '(include "crdhook.checkModeFlags" $ | fromJsonArray)')
