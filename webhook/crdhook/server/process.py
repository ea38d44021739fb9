"""The life of a `serve` process: certificates, listeners, readiness, and a shutdown that drops no call."""

import asyncio
import logging
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from crdhook.admission.modes import UNKNOWN_KIND, Modes
from crdhook.app import App
from crdhook.certs.folder import Folder, make_local
from crdhook.certs.rotation import Lifetimes
from crdhook.certs.tls import Tls
from crdhook.cluster.client import ApiClient, object_path
from crdhook.cluster.lookups.live import LiveReader
from crdhook.cluster.reconcile.reconciler import Reconciler
from crdhook.cluster.reconcile.secret import MountedCertificates, SharedCertificates
from crdhook.cluster.rollout import Member
from crdhook.errors import CrdhookError
from crdhook.install.names import Service
from crdhook.install.webhooks import Policy
from crdhook.jsontree.values import Object
from crdhook.schema.cel.errors import NotEvaluated
from crdhook.schema.cel.rules import load_compiler, rule_tree
from crdhook.schema.definition import Definition
from crdhook.server import tuning
from crdhook.server.listener import Listener
from crdhook.server.probes import Probes
from crdhook.server.reviews import Reviews

_log = logging.getLogger(__name__)
_API_SECONDS = 8  # below the 10 s that the API server gives an admission call by default
_RELOAD_SECONDS = 1
_QUIET_SECONDS = 1
_INTERRUPT_SECONDS = 0.2  # neither Ctrl-C nor the restart of an unhealthy replica should wait for a stuck call
_LINGER_SECONDS = 15  # after the delay of 5 s, this leaves 40 s of the pod's 60 s for calls in flight

Announce = Callable[[str, str, Path], None]


@dataclass(frozen=True)
class Settings:
    """The flags of `crdhook serve`."""

    host: str
    port: int
    probe_port: int
    cert_dir: Path | None
    client_ca_file: str | None
    service: Service | None
    manage_crds: bool
    lifetimes: Lifetimes
    shutdown_delay: float
    max_body: int
    kubeconfig: str | None
    context: str | None
    policy: Policy
    check_modes: Modes


def run(app: App, settings: Settings, announce: Announce) -> None:
    """Serve until a signal. `announce` gets the two base URLs and the CA's file, outside a cluster only."""
    with asyncio.Runner(loop_factory=tuning.new_event_loop) as runner:
        runner.run(_Process(app, settings).serve(announce))


class _Process:
    def __init__(self, app: App, settings: Settings) -> None:
        _require_cel_engine(app)
        self._app = app
        self._settings = settings
        self._client = ApiClient(settings.kubeconfig, settings.context, timeout=_API_SECONDS)
        self._tls = Tls(settings.client_ca_file)
        self._cert_dir = settings.cert_dir or Path("certs")
        # With a Service and no folder given, the certificate comes from the Secret that the replicas share.
        self._folder: Folder | None = None
        if settings.cert_dir or not settings.service:
            self._folder = Folder(self._cert_dir, self._tls)
        self._reconciler: Reconciler | None = None
        self._stopping = asyncio.Event()
        self._hurry = asyncio.Event()
        """Set by Ctrl-C or a second signal, which cut the drain short."""
        self._interrupted = False
        """Whether calls in flight are not to be waited for."""

    async def serve(self, announce: Announce) -> None:
        settings = self._settings
        self._handle_signals()
        if settings.service:
            self._client.connect()
            self._reconciler = self._make_reconciler(settings.service)
        elif self._folder:
            make_local(self._cert_dir, settings.host)
            self._folder.load()
            if reason := self._tls.unready():
                raise CrdhookError(f"{reason}; replace tls.crt and tls.key in {self._cert_dir}, or delete both")
        self._prepare_lookups()
        modes = settings.check_modes
        if settings.service:  # replicas share their Service with those of the next release, and of the last
            modes = {UNKNOWN_KIND: "warn", **modes}
        reviews = Reviews(self._app, self._read_object, LiveReader(self._client), modes)
        webhook = Listener(reviews, max_body=settings.max_body)
        probes = Probes(self._unready, webhook.dispatcher.unhealthy)
        tuning.tune_interpreter()
        async with AsyncExitStack() as stack:
            stack.callback(asyncio.create_task(self._reload()).cancel)
            stack.callback(asyncio.create_task(webhook.dispatcher.watch()).cancel)
            port = await self._listen("port", webhook.start(settings.host, settings.port, self._tls.context))
            stack.push_async_callback(probes.stop)
            stack.push_async_callback(self._finish, webhook)
            probe_port = await self._listen("probe-port", probes.start(settings.host, settings.probe_port))
            names = [kind.definition.name for kind in self._app.kinds]
            fields = {"host": settings.host, "port": port, "probePort": probe_port, "resources": names}
            if others := [kind for kind in self._app.kinds if kind.not_converted]:
                fields["admissionOnly"] = {kind.definition.name: kind.configuration_name for kind in others}
            if settings.check_modes:
                fields["checkModes"] = settings.check_modes
            _log.info("listening", extra={"fields": fields})
            if self._reconciler:
                self._reconciler.start()
            else:
                host = _url_host(settings.host)
                announce(f"https://{host}:{port}", f"http://{host}:{probe_port}", self._cert_dir / "ca.crt")
            await self._stopping.wait()
            await self._drain(webhook)
        _log.info("stopped")

    def _prepare_lookups(self) -> None:
        """Load the credentials now. It is slow, and the first write should not be what finds them missing."""
        if not any(kind.admission.looks_up() for kind in self._app.kinds):
            return
        try:
            self._client.connect()
        except CrdhookError as error:
            _log.warning("look-ups will fail", extra={"fields": {"reason": str(error)}})

    def _make_reconciler(self, service: Service) -> Reconciler:
        loop = asyncio.get_running_loop()

        async def use(chain: bytes, key: bytes) -> None:
            self._tls.use(chain, key)

        def use_from_thread(chain: bytes, key: bytes) -> None:
            asyncio.run_coroutine_threadsafe(use(chain, key), loop).result()

        settings, kinds = self._settings, self._app.kinds
        certificates: SharedCertificates | MountedCertificates = MountedCertificates(self._cert_dir)
        if not self._folder:
            certificates = SharedCertificates(self._client, service, settings.lifetimes, use_from_thread)
        member = Member(self._client, service, kinds, manages_crds=settings.manage_crds)
        return Reconciler(self._client, kinds, member, settings.policy, certificates, self._tls.unready)

    async def _listen(self, flag: str, starting: Awaitable[int]) -> int:
        try:
            return await starting
        except OSError as error:
            port = self._settings.port if flag == "port" else self._settings.probe_port
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            where = f"{self._settings.host}:{port}"
            raise CrdhookError(f"cannot listen on {where}: {reason}; pass another --{flag} or --host") from None

    def _read_object(self, definition: Definition, version: str, namespace: str | None, name: str) -> Object:
        return self._client.get(object_path(definition, version, namespace, name))

    def _unready(self) -> str | None:
        if self._stopping.is_set():
            return "shutting down"
        if self._folder and self._tls.certificate is None:
            return self._folder.problem or self._tls.unready()
        if self._reconciler and self._reconciler.unready:
            return self._reconciler.unready
        return self._tls.unready()

    async def _reload(self) -> None:
        while self._folder:
            self._folder.reload()
            await asyncio.sleep(_RELOAD_SECONDS)

    def _handle_signals(self) -> None:
        def stop(number: int) -> None:
            self._interrupted |= number == signal.SIGINT
            if self._interrupted or self._stopping.is_set():
                self._hurry.set()
            self._stopping.set()

        for number in (signal.SIGTERM, signal.SIGINT):
            with suppress(NotImplementedError):  # Windows
                asyncio.get_running_loop().add_signal_handler(number, stop, number)

    async def _drain(self, webhook: Listener) -> None:
        """Endpoints take a moment to drop this pod, and the API server holds idle connections to it even then.

        Every reply now closes its connection, so traffic moves; it has moved once calls stop arriving.
        """
        _log.info("draining")
        if self._reconciler:
            self._reconciler.stop()
        webhook.drain()
        if reason := webhook.dispatcher.unhealthy():
            _log.error("stopping at once", extra={"fields": {"reason": reason}})
            self._interrupted = True
            return
        await self._pause(self._settings.shutdown_delay)
        for _ in range(_LINGER_SECONDS // _QUIET_SECONDS):
            before = webhook.answered
            await self._pause(_QUIET_SECONDS)
            if webhook.answered == before:
                return

    async def _finish(self, webhook: Listener) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(webhook.stop(), _INTERRUPT_SECONDS if self._interrupted else None)

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._hurry.wait(), seconds)


def _url_host(host: str) -> str:
    """How a URL on this machine names a server that listens on `host`."""
    if host in ("", "0.0.0.0"):
        return "127.0.0.1"
    if host == "::":
        return "[::1]"
    if ":" in host:
        return f"[{host}]"
    return host


def _require_cel_engine(app: App) -> None:
    """The API server runs only the CEL rules of the caller's version. Those of the others are this server's to run."""
    for kind in app.kinds:
        if kind.not_converted or not any(rule_tree(version.schema) for version in kind.definition.versions.values()):
            continue
        try:
            load_compiler()
        except NotEvaluated as why:
            raise CrdhookError(f"{kind.definition.name} has CEL rules, and {why}") from None
