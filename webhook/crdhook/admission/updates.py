"""What an update changes, leaving aside what the API server and the guard do to every write."""

from functools import cached_property

from crdhook.admission.request import Write
from crdhook.admission.target import Target
from crdhook.admission.views import Views
from crdhook.conversion.stash.annotation import annotated
from crdhook.jsontree.values import Object, member, same
from crdhook.schema.definition import VersionInfo

BOOKKEEPING = ("managedFields", "resourceVersion", "generation")
"""The metadata that changes as a side effect of other changes."""
# A client can change none of these, but may leave them out of what a mutator sees.
_READ_ONLY = ("uid", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
_NOT_COMPARED = BOOKKEEPING + _READ_ONLY


class Update:
    """An update's object, compared with the stored one. Versions are converted only when asked about."""

    def __init__(self, target: Target, write: Write, old: Object) -> None:
        self._target, self._write, self._old = target, write, old
        self._same_fields: dict[str, bool] = {}

    def changes_only_metadata(self) -> bool:
        """The stash does not count as metadata, since it holds the fields of other versions."""
        return all(map(self._keeps_fields, self._target.versions.values()))

    def only_removes_finalizers(self) -> bool:
        before = member(self._old, "metadata", "finalizers")
        if not before or type(before) is not list:
            return False
        after = member(self._write.object, "metadata", "finalizers") or []
        if type(after) is not list or len(after) >= len(before):
            return False
        if any(name not in before for name in after):
            return False
        new = self._metadata(self._write.object) | {"finalizers": None}
        old = self._metadata(self._old) | {"finalizers": None}
        return same(new, old) and self.changes_only_metadata()

    def changes_nothing_in(self, version: VersionInfo) -> bool:
        """Whether a client of `version` would see no change, in metadata or elsewhere."""
        return self._same_metadata and self._keeps_fields(version)

    def changes_only_the_stash(self) -> bool:
        """Neither the writer's version nor the stored one shows a change, as when `retire` drops a version's data.

        Also true of an update that changes nothing at all.
        """
        storage = self._target.versions[self._target.storage]
        return self.changes_nothing_in(self._version) and self.changes_nothing_in(storage)

    @cached_property
    def _version(self) -> VersionInfo:
        return self._target.version_of(self._write.object)

    @cached_property
    def _same_metadata(self) -> bool:
        return same(self._metadata(self._write.object), self._metadata(self._old))

    def _metadata(self, obj: Object) -> Object:
        """The metadata that a client chooses. An empty field counts as absent."""
        for key in self._target.own_annotations():
            obj = annotated(obj, key, "")
        metadata = obj.get("metadata")
        if type(metadata) is not dict:
            return {}
        return {key: value for key, value in metadata.items() if value and key not in _NOT_COMPARED}

    def _keeps_fields(self, version: VersionInfo) -> bool:
        """Whether all but the metadata is unchanged in `version`."""
        if version.name not in self._same_fields:
            new, old = (views.defaulted(version) | {"metadata": None} for views in self._views)
            self._same_fields[version.name] = same(new, old)
        return self._same_fields[version.name]

    @cached_property
    def _views(self) -> tuple[Views, Views]:
        """The object as it would be stored, and as it is."""
        # The API server defaults the request, but not a stored object that it had to convert.
        new = self._version.schema.defaulted(self._write.object)
        old = self._version.schema.defaulted(self._old)
        if self._version.has_status and not self._write.subresource:
            # The request's status is discarded, though only after the mutators have seen it.
            new = {key: value for key, value in new.items() if key != "status"}
            if "status" in old:
                new["status"] = old["status"]
        return Views(self._target, new), Views(self._target, old)
