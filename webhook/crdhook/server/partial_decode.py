"""Decoding only those fields of an object that rules touch. The rest stays `Raw`, and is carried over as one value."""

import msgspec
from msgspec import Raw

from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, decode

FieldTree = dict[str, "FieldTree | None"]
"""The fields to decode, such as {"spec": {"size": None}}. None stands for the whole of a value."""

_decode_one_level = msgspec.json.Decoder(dict[str, Raw]).decode


def field_tree(paths: set[Path]) -> FieldTree | None:
    """All is decoded from a path's first wildcard down."""
    if not all(path and isinstance(path[0], str) for path in paths):
        return None
    names = sorted({str(path[0]) for path in paths})
    return {name: field_tree({path[1:] for path in paths if path[0] == name}) for name in names}


def decode_fields(fields: Object, tree: FieldTree | None) -> Object:
    """Replace the raw values that the tree names, in place."""
    if tree is None:
        tree = dict.fromkeys(fields)
    for name, below in tree.items():
        raw = fields.get(name)
        if type(raw) is not Raw:
            continue
        if below is None:
            fields[name] = decode(raw)
            continue
        try:
            fields[name] = decode_fields(_decode_one_level(raw), below)
        except msgspec.ValidationError:  # it is not an object
            fields[name] = decode(raw)
    return fields
