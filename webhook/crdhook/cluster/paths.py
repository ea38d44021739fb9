"""Where the objects of a live CRD are: their paths, and the versions that they are read and stored in."""

from urllib.parse import quote

from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import Crd


def group_path(group: str, version: str) -> str:
    """`/apis/example.com/v1`, or `/api/v1` for the core group."""
    parts = ["apis", group, version] if group else ["api", version]
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def object_path(crd: Crd, version: str, namespace: str | None = None, name: str | None = None) -> str:
    """The path of one object or, without a name, of the collection: `/apis/example.com/v1/namespaces/a/lamps/b`."""
    parts = []
    if namespace and crd.namespaced:
        parts += ["namespaces", namespace]
    parts.append(crd.plural)
    if name:
        parts.append(name)
    return group_path(crd.group, version) + "".join(f"/{quote(part, safe='')}" for part in parts)


def path_of(crd: Crd, version: str, obj: Object) -> str:
    """The URL path of an object, in `version`."""
    return object_path(crd, version, obj["metadata"].get("namespace"), obj["metadata"]["name"])


def storage_key(obj: Object) -> str:
    """What the API server sorts a list by. It is one string, so `team-a/x` comes before `team/x`."""
    return f"{obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}"


def readable_version(crd: Crd) -> str:
    """The storage version if it is served, since migrated objects are read in it without the webhook."""
    if not crd.served:
        raise CrdhookError(f"the CRD {crd.name} serves no version, so its objects cannot be read; serve one")
    if crd.storage in crd.served:
        return crd.storage
    return str(crd.served[0])


def stored_versions(crd: Crd) -> list[str]:
    return member(crd.manifest, "status", "storedVersions") or []


def stale_versions(crd: Crd) -> list[str]:
    """The versions besides the storage version that etcd may still hold objects in."""
    return [name for name in stored_versions(crd) if name != crd.storage]


def has_webhook(crd: Crd) -> bool:
    return bool(member(crd.manifest, "spec", "conversion", "strategy") == "Webhook")
