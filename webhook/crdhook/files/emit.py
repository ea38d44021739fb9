"""YAML that kubectl reads back as the same value."""

from typing import Any

import yaml

from crdhook.files.scalars import resolve


class _Dumper(yaml.SafeDumper):
    """Writes a shared value out each time, with no anchors."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


class _QuickDumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """The same, on libyaml."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _style(text: str) -> str | None:
    """Double quotes, a literal block, or None to let PyYAML choose."""
    if not text.replace("\n", "").isprintable():
        return '"'
    if resolve(text) is not text:  # PyYAML would leave y and 1e3 bare
        return '"'
    if "\n" not in text:
        return None
    if not text.strip() or text.endswith("\n\n"):  # such a block would take in the blank lines after it
        return '"'
    return "|"


def _string(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, _style(text))


_Dumper.add_representer(str, _string)
_QuickDumper.add_representer(str, _string)


def dump(value: Any, *, flow: bool = False) -> str:
    """One document, with keys in their order and no line folded."""
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30, default_flow_style=flow)
    return text.removesuffix("\n...\n").removesuffix("\n") + "\n"


def dump_quoted(text: str) -> str:
    """A string in double quotes, on one line."""
    quoted: str = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30)
    return quoted.removesuffix("\n")


def dump_quickly(value: dict[str, Any] | list[Any]) -> str:
    """One document with sorted keys, several times as fast as `dump`. Unlike that, it escapes emoji."""
    text: str = yaml.dump(value, Dumper=_QuickDumper, allow_unicode=True, width=2**30)
    return text
