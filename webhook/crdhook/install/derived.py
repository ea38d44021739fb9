"""Slots that take more than one step to compute. Each has a twin of the same name in templates/_helpers.tpl."""

from crdhook.install.slots import Slot
from crdhook.jsontree.values import Object, member
from crdhook.schema.selector import show_selector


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
