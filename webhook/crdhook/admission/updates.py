"""What an update changes, leaving aside what the API server and the guard do to every write."""

from functools import cached_property

from crdhook.admission.request import Write
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.annotation import annotated
from crdhook.jsontree.values import Object, member, same
from crdhook.schema.definition import VersionInfo

BOOKKEEPING = ("managedFields", "resourceVersion", "generation")
"""The metadata that changes as a side effect of other changes."""
# A client can change none of these, but may leave them out of what a mutator sees.
_FIXED = ("uid", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")


class Update:
    """An update's object, compared with the stored one. Versions are converted only when asked about."""

    def __init__(self, converter: Converter, write: Write, old: Object) -> None:
        self._converter, self._write, self._old = converter, write, old
        self._own = converter.version_of(write.object)
        self._versions = converter.definition.versions
        self._same_fields: dict[str, bool] = {}

    def changes_only_metadata(self) -> bool:
        """The stash does not count as metadata, since it holds the fields of other versions."""
        return all(map(self._keeps_fields, self._versions.values()))

    def only_removes_finalizers(self) -> bool:
        before = member(self._old, "metadata", "finalizers")
        if not before or type(before) is not list:
            return False
        after = member(self._write.object, "metadata", "finalizers") or []
        if type(after) is not list or len(after) >= len(before) or not all(name in before for name in after):
            return False
        new, old = (self._metadata(obj) | {"finalizers": None} for obj in (self._write.object, self._old))
        return same(new, old) and self.changes_only_metadata()

    def changes_nothing_in(self, version: VersionInfo) -> bool:
        return self._same_metadata and self._keeps_fields(version)

    def changes_only_the_stash(self) -> bool:
        """Neither the writer's version nor the stored one shows a change, as when `retire` drops a version's data."""
        storage = self._versions[self._converter.definition.storage]
        return self.changes_nothing_in(self._own) and self.changes_nothing_in(storage)

    @cached_property
    def _same_metadata(self) -> bool:
        return same(self._metadata(self._write.object), self._metadata(self._old))

    def _metadata(self, obj: Object) -> Object:
        for key in (self._converter.stash.key, self._converter.stash.forget_key):
            obj = annotated(obj, key, "")
        metadata = obj.get("metadata")
        entries = metadata.items() if type(metadata) is dict else ()
        return {key: value for key, value in entries if value and key not in BOOKKEEPING and key not in _FIXED}

    def _keeps_fields(self, version: VersionInfo) -> bool:
        if version.name not in self._same_fields:
            new, old = (views.defaulted(version) | {"metadata": None} for views in self._views)
            self._same_fields[version.name] = same(new, old)
        return self._same_fields[version.name]

    @cached_property
    def _views(self) -> tuple[Views, Views]:
        # The API server defaults the request, but not a stored object that it had to convert.
        new, old = (self._own.schema.defaulted(obj) for obj in (self._write.object, self._old))
        if self._own.has_status and not self._write.subresource:
            # The request's status is discarded, though only after the mutators have seen it.
            new = {key: value for key, value in new.items() if key != "status"}
            new |= {key: value for key, value in old.items() if key == "status"}
        return Views(self._converter, new), Views(self._converter, old)
