"""Differences between the app and a CRD that is someone else's, which a replica reports but must not repair."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from crdhook.app.kind import Kind
from crdhook.jsontree.values import Object, member, same
from crdhook.schema.crd import Crd

_WORDING = ("description", "title", "example", "externalDocs")
_SHOWN = 10


def drift(kind: Kind, crd: Object | None) -> list[str]:
    """Each difference in words, such as "v1.spec.priority differs". Descriptions and the like do not count."""
    if crd is None:
        return ["the CRD does not exist"] if kind.crd.is_custom else []
    if kind.converter:
        return _crd_drift(kind, crd)
    served = Crd(crd).served  # its owner may change the rest as it likes
    return [
        f"{name} has checks or mutators but is not served" for name in kind.admitted_versions() if name not in served
    ]


def _crd_drift(kind: Kind, crd: Object) -> list[str]:
    ours, live = _schemas(kind.crd.manifest), _schemas(crd)
    found = [f"{name} is in the CRD but not in the app" for name in live if name not in ours]
    found += [f"{name} is in the app but not in the CRD" for name in ours if name not in live]
    for name in ours:
        if name in live:
            paths = _differences(ours[name], live[name], name)
            found += [f"{path} differs" for path in islice(paths, _SHOWN)]
    return found


def _schemas(crd: Object) -> dict[str, Object | None]:
    return {version["name"]: member(version, "schema", "openAPIV3Schema") for version in crd["spec"]["versions"]}


def _differences(ours: Any, live: Any, path: str) -> Iterator[str]:
    """The paths of the fields at which two OpenAPI schemas differ."""
    if type(ours) is not dict or type(live) is not dict:
        if not same(ours, live):
            yield path
        return
    below = ("properties", "items", "additionalProperties")
    keywords = (ours.keys() | live.keys()) - {*below, *_WORDING}
    if any(not same(_stored(ours, key), _stored(live, key)) for key in keywords):
        yield path
    yield from _differences(ours.get("items"), live.get("items"), f"{path}[*]")
    yield from _differences(ours.get("additionalProperties"), live.get("additionalProperties"), f"{path}.*")
    left, right = ours.get("properties") or {}, live.get("properties") or {}
    for name in sorted(left.keys() | right.keys()):
        yield from _differences(left.get(name), right.get(name), f"{path}.{name}")


def _stored(schema: Object, keyword: str) -> Any:
    """The keyword's value as the API server would store it: it drops those that are empty or false."""
    value = schema.get(keyword)
    if keyword != "default" and (value is False or value in ("", [])):
        return None
    return value
