"""What an app's checks and mutators say of stored objects, with look-ups made as the user."""

from collections.abc import Iterator
from functools import lru_cache

from crdhook.admission.checks import Modes
from crdhook.admission.guard import losses
from crdhook.admission.lookups import LookupKind, LookupReader, Query
from crdhook.admission.request import AdmissionRequest, AdmissionResponse
from crdhook.app.kind import Kind
from crdhook.cluster.client import ApiClient
from crdhook.cluster.lookups.live import LiveReader
from crdhook.conversion.stash.annotation import annotated
from crdhook.jsontree.values import Object
from crdhook.lifecycle.report import name_of
from crdhook.problems import Cause, Finding

_REMEMBERED = 16


class _Remembering(LookupReader):
    """Keeps the last few answers, since most objects ask the same."""

    def __init__(self, reader: LookupReader) -> None:
        self._reader = reader
        self._read = lru_cache(_REMEMBERED)(lambda query: reader.read(query, None))

    def is_namespaced(self, kind: LookupKind, deadline: float | None) -> bool | None:
        return self._reader.is_namespaced(kind, deadline)

    def read(self, query: Query, deadline: float | None) -> list[Object]:
        return self._read(query)


class StoredObjectChecks:
    def __init__(self, client: ApiClient, kind: Kind, modes: Modes) -> None:
        self._kind = kind
        self._admission = kind.admission.configured(_Remembering(LiveReader(client)), modes)

    def findings(self, obj: Object) -> Iterator[Finding]:
        """An error for each reason to refuse an update of its metadata or status. A warning if none is refused."""
        yield from self._findings(obj, "")
        if self._kind.crd.version_of(obj).has_status:
            yield from self._findings(obj, "status")

    def _findings(self, obj: Object, subresource: str) -> Iterator[Finding]:
        response = self._touch(obj, subresource)
        # The update's own messages end in advice for whoever made it, and a check with `ratchet=` gave none at all.
        plain = []
        if response.denials or response.ratcheted:
            plain = self._admission.inspect(AdmissionRequest(obj, obj, "UPDATE", subresource, dry_run=True)).denials
        for source in dict.fromkeys(cause.source for cause in response.denials):
            causes = [cause for cause in plain if cause.source == source]
            for cause in causes or [cause for cause in response.denials if cause.source == source]:
                yield self._refusal(obj, cause, subresource)
        tolerated = [cause for cause in plain if cause.source in response.ratcheted]
        for cause in (*tolerated, *response.warnings):
            if cause.source != losses.SOURCE:  # the audit has those by itself
                yield Finding("warning", "check", name_of(obj), f"{cause} ({cause.source})")

    def _touch(self, obj: Object, subresource: str) -> AdmissionResponse:
        """The answer to an update that takes an annotation away, so that the checks see the object as it is."""
        request = AdmissionRequest(obj, annotated(obj, "crdhook/audit", "true"), "UPDATE", subresource, dry_run=True)
        mutated = self._admission.mutate(request)
        if not mutated.allowed:
            return mutated
        request.object = mutated.object or obj
        return self._admission.validate(request)

    def _refusal(self, obj: Object, cause: Cause, subresource: str) -> Finding:
        is_check = any(check.name == cause.source for check in self._admission.checks)
        if cause.unjudged:
            fix = "mend the code; for a look-up, get the permission to read that kind"
            if is_check:
                fix += f"; or pass --skip {cause.source}"
            return Finding("error", "unjudged", name_of(obj), str(cause), fix)
        fix = f"an update that changes only {subresource or 'metadata'} would be refused; mend the object"
        if is_check:
            fix += f", or give the check {cause.source} ratchet=[the paths it reads]"
            fix += "" if subresource else " or ratchet=True"
        return Finding("error", "check", name_of(obj), f"{cause} ({cause.source})", fix)
