"""Reviews as bytes in and bytes out: all of the server but its sockets and threads."""

from crdhook import metrics
from crdhook.admission.lookup.query import LookupReader
from crdhook.admission.modes import UNKNOWN_KIND, Modes
from crdhook.app import App
from crdhook.server.admission_records import start_counters
from crdhook.server.admit import AdmissionCall, ReadObject, Webhook
from crdhook.server.convert import Conversions, Progress
from crdhook.server.envelopes import Body


class Reviews:
    """Each method raises `Rejected` for a body that is not a review."""

    def __init__(
        self,
        app: App,
        read_object: ReadObject | None = None,
        reader: LookupReader | None = None,
        modes: Modes | None = None,
    ) -> None:
        """`read_object` serves /scale, and `reader` the look-ups."""
        self._app, self._read_object = app, read_object
        self._admissions = {kind: kind.admission.configured(reader, modes or {}) for kind in app.kinds}
        for kind, admission in self._admissions.items():
            start_counters(kind, admission)
        self._admits_unknown = (modes or {}).get(UNKNOWN_KIND) == "warn"
        if self._admits_unknown:
            metrics.WARNINGS.labels(metrics.UNKNOWN, UNKNOWN_KIND)
        self.resources = list(app.by_name)
        self.convert_in_parts = Conversions(app).answer

    def convert(self, body: Body) -> bytes:
        return b"".join(self.convert_in_parts(body, Progress()))

    def admit(self, webhook: Webhook, body: Body, timeout: float | None = None) -> AdmissionCall:
        return AdmissionCall(
            self._app, self._admissions, self._read_object, webhook, body, timeout, admits_unknown=self._admits_unknown
        )

    def validate(self, body: Body) -> bytes:
        call = self.admit("validate", body)
        return call.reply(call.answer())

    def mutate(self, body: Body) -> bytes:
        call = self.admit("mutate", body)
        return call.reply(call.answer())
