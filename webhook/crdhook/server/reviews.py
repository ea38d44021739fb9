"""Reviews as bytes in and bytes out: all of the server but its sockets and processes."""

from crdhook.admission.checks import Modes
from crdhook.admission.lookups import LookupReader
from crdhook.app.loading import App
from crdhook.cluster.tokens import Callers
from crdhook.server.admission_records import start_counters
from crdhook.server.admit import AdmissionCall, ReadObject, Webhook
from crdhook.server.convert import Conversions
from crdhook.server.envelopes import Body


class Reviews:
    """Each method raises `Rejected` for a body that is not a review."""

    def __init__(
        self,
        app: App,
        read_object: ReadObject | None = None,
        reader: LookupReader | None = None,
        modes: Modes | None = None,
        callers: Callers | None = None,
        *,
        has_peers: bool = False,
    ) -> None:
        """`read_object` serves /scale, and `reader` the look-ups. `callers` says who may have either of them used.

        `has_peers` says that other replicas share the Service, which may be of another release of the app.
        """
        self.app, self._read_object, self._callers, self._has_peers = app, read_object, callers, has_peers
        self._admissions = {kind: kind.admission.configured(reader, modes or {}) for kind in app.kinds}
        for kind, admission in self._admissions.items():
            start_counters(kind, admission)
        self.conversions = Conversions(app, has_peers)

    def convert(self, body: Body) -> bytes:
        return b"".join(self.conversions.answer(body))

    def admit(self, webhook: Webhook, body: Body, timeout: float | None = None, token: str = "") -> bytes:
        call = AdmissionCall(
            self.app,
            self._admissions,
            self._read_object,
            webhook,
            body,
            timeout,
            has_peers=self._has_peers,
            callers=self._callers,
            token=token,
        )
        return call.reply(call.answer())

    def validate(self, body: Body) -> bytes:
        return self.admit("validate", body)

    def mutate(self, body: Body) -> bytes:
        return self.admit("mutate", body)
