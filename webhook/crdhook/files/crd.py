"""A CRD that exists as a file."""

import os
from pathlib import Path

from crdhook.errors import DefinitionError
from crdhook.files.nodes import parse
from crdhook.jsondata import Object, clone


def read_crd(path: str | os.PathLike[str]) -> Object:
    root = parse(Path(path).read_text(encoding="utf-8-sig"))
    if root is None:
        raise DefinitionError(f"{path} holds no CustomResourceDefinition")
    crd: Object = clone(root.value)
    return crd
