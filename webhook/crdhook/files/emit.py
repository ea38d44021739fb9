"""YAML that kubectl reads back as the same value."""

from typing import Any

import yaml

from crdhook.files.nodes import resolve


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _string(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = None
    if not text.replace("\n", "").isprintable() or resolve(text) is not text:  # PyYAML would leave y and 1e3 bare
        style = '"'
    elif "\n" in text:
        style = "|" if text.strip() and not text.endswith("\n\n") else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _string)


def dump(value: Any, *, flow: bool = False) -> str:
    """One document, with keys in their order and no line folded."""
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30, default_flow_style=flow)
    return text.removesuffix("\n...\n").removesuffix("\n") + "\n"
