"""What replacing one CRD with another would break."""

from collections.abc import Iterator

from crdhook.jsontree.values import Object, member
from crdhook.problems import Finding
from crdhook.schema.changes import schema_changes
from crdhook.schema.crd import Crd
from crdhook.schema.unpruned import is_unpruned, unpruned_finding

_RECREATE = "keep it; or declare a second kind, copy the objects over, move the clients, and then delete this CRD"


def crd_changes(old: Crd, new: Crd) -> Iterator[Finding]:
    """The findings of `crdhook diff`: names first, then each version, then storage."""
    yield from _name_changes(old, new)
    may_stay_unpruned = is_unpruned(new.manifest) and len(new.versions) == 1
    if is_unpruned(old.manifest) and not may_stay_unpruned:
        yield unpruned_finding("error", old.name)
    before, after = _entries(old), _entries(new)
    for name in before:
        if name in after:
            yield from _serving(name, before[name], after[name])
            yield from _subresource_changes(name, before[name], after[name])
            yield from schema_changes(old.versions[name].schema, new.versions[name].schema, name)
        else:
            yield _removal(old, name)
    for name in after:
        if name not in before:
            yield Finding("info", "version-added", name, "is new")
    if new.storage != old.storage:
        yield _storage_change(old, new)


def _entries(crd: Crd) -> dict[str, Object]:
    return {entry["name"]: entry for entry in crd.manifest["spec"]["versions"]}


def _storage_change(old: Crd, new: Crd) -> Finding:
    message = f"becomes the storage version in place of {old.storage}"
    if new.storage in old.versions:
        return Finding("info", "storage", new.storage, message, f"afterwards, run `crdhook migrate {new.name}`")
    message += " in the release that adds it, so the release before cannot read what is written from then on"
    fix = "to be able to roll back, release the new version first and switch storage in the next release"
    return Finding("warning", "storage", new.storage, message, fix)


def disagreements(crd: Crd, source: str, target: str) -> list[Finding]:
    """What is lost or misread when an object only has its apiVersion changed, as under the strategy None."""
    changes = schema_changes(crd.versions[source].schema, crd.versions[target].schema, source)
    return [change for change in changes if change.check in ("field-removed", "type", "enum")]


def _names(crd: Crd) -> Object:
    """With the names that the API server fills in, and with the group and scope."""
    spec = crd.manifest["spec"]
    defaults = {"singular": crd.kind.lower(), "listKind": f"{crd.kind}List"}
    return {**defaults, **spec["names"], "group": spec["group"], "scope": spec["scope"]}


def _name_changes(old: Crd, new: Crd) -> Iterator[Finding]:
    before, after = _names(old), _names(new)
    effects = {
        "scope": "the API server refuses that",
        "kind": "the API server refuses that",
        "group": "that makes another CRD, without the objects of this one",
        "plural": "that makes another CRD, without the objects of this one",
        "singular": "kubectl commands that use the old name fail",
        "listKind": "typed clients fail to decode lists",
    }
    for key, effect in effects.items():
        follows_kind = old.kind != new.kind and key in ("singular", "listKind")
        if before[key] != after[key] and not follows_kind:
            message = f"changes from {before[key]} to {after[key]}: {effect}"
            yield Finding("error", "scope" if key == "scope" else "name", key, message, _RECREATE)
    for key in ("shortNames", "categories"):
        for name in before.get(key) or ():
            if name not in (after.get(key) or ()):
                message = f"loses {name}: kubectl commands that use it no longer find this kind"
                yield Finding("error", "name", key, message, "keep it until no script uses it")


def _removal(old: Crd, name: str) -> Finding:
    """The fix lists the steps that are still to take before the version can go."""
    stored = member(old.manifest, "status", "storedVersions")
    steps = [f"run `crdhook retire {old.name} {name}`", "remove it"]
    if old.versions[name].served:
        steps[:0] = ["move the clients that `crdhook audit` names", "release served=False"]
    if name == old.storage:
        steps.insert(0, "release another storage version")
    fix = "; ".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
    if name == old.storage or name in (stored or ()):
        message = "is removed while in storedVersions: the API server refuses that, since objects may be stored in it"
        return Finding("error", "version-stored", name, message, fix)
    if old.versions[name].served:
        return Finding("error", "version-removed", name, "is removed while served: its clients get 404", fix)
    if not stored:
        message = "is removed, and this CRD has no status to show that no object is stored in it"
        return Finding("error", "version-removed", name, message, f"{fix}. Compare with the cluster to confirm it")
    message = "is removed. It is neither served nor stored, but managedFields that name it would break apply"
    return Finding("warning", "version-removed", name, message, fix)


def _serving(name: str, old: Object, new: Object) -> Iterator[Finding]:
    if old.get("served") and not new.get("served"):
        fix = "release it as deprecated first, and move the clients that `crdhook audit` names"
        message = "is no longer served: its clients get 404"
        yield Finding("warning" if old.get("deprecated") else "error", "served", name, message, fix)
    elif new.get("served") and not old.get("served"):
        yield Finding("info", "served", name, "is now served")
    if new.get("deprecated") and not old.get("deprecated"):
        yield Finding("info", "deprecated", name, "is now deprecated: its clients get a warning")


def _subresource_changes(name: str, old: Object, new: Object) -> Iterator[Finding]:
    """Status and scale, and the selectable fields."""
    fix = "keep this version as it is, and make the change in a new version"
    for subresource in ("status", "scale"):
        was = member(old, "subresources", subresource)
        now = member(new, "subresources", subresource)
        subject = f"{name} /{subresource}"
        if was is not None and now is None:
            yield Finding("error", "subresource", subject, "is removed: its clients get 404", fix)
        elif was is None and now is not None and subresource == "status":
            yield Finding("error", "subresource", subject, "is new: status in other writes is now ignored", fix)
        elif was and any(now.get(key) != path for key, path in was.items()):
            yield Finding("error", "subresource", subject, "reads or writes other fields than before", fix)
    for field in old.get("selectableFields") or ():
        if field not in (new.get("selectableFields") or ()):
            subject = f"{name} {str(member(field, 'jsonPath')).removeprefix('.')}"
            yield Finding("error", "selectable", subject, "is no longer selectable: field selectors on it fail", fix)
