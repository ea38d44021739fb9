"""Updates that only respell a value whose spelling is not kept.

With keep_spelling=False, `90s` is stored as 90 and reads as `1m30s`. Applying the manifest with `90s` again would look
like an edit: it would raise the generation, and be refused where the field is immutable.
"""

from functools import cache

from crdhook.conversion.converter import Converter
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.paths import get
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema.structural import ENVELOPE


def with_stored_spellings(converter: Converter, obj: Object, old: Object) -> Object:
    """The object with the old value wherever the new one would read back as that anyway."""
    if not _drops_spellings(converter, obj["apiVersion"]):
        return obj
    storage = converter.crd.versions[converter.crd.storage]
    changed = [path for path in differing_paths(obj, old) if path[0] not in ENVELOPE]
    if not changed:
        return obj
    stored = storage.schema.defaulted(converter.convert(obj, storage.name, storable=False))
    reread = converter.convert(stored, obj["apiVersion"], storable=False)
    draft = Draft(obj)
    for path in changed:
        before = get(old, path)
        is_replaced = before is not MISSING and get(obj, path) is not MISSING
        if is_replaced and same(get(reread, path), before):
            draft.set(path, before)
    return draft.root


@cache
def _drops_spellings(converter: Converter, api_version: str) -> bool:
    """Whether a rule on the way from this version to storage has keep_spelling=False."""
    route = converter.route(api_version.rpartition("/")[2], converter.crd.storage)
    return any(direction.drops_spellings for direction in route)
