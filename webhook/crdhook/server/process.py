"""The life of a `serve` process: certificates, listeners, readiness, and a shutdown that drops no call."""

import asyncio
import logging
import math
import os
import signal
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import uvloop
from prometheus_client import generate_latest

from crdhook import metrics
from crdhook.admission.checks import Modes
from crdhook.app.loading import App
from crdhook.cel.rules import load_compiler, rule_tree
from crdhook.cel.shapes import NotEvaluated
from crdhook.certs.rotation import Lifetimes
from crdhook.certs.tls import Folder, Tls, make_local
from crdhook.cluster.client import ApiClient
from crdhook.cluster.lookups import LiveReader
from crdhook.cluster.reconciler import Reconciler
from crdhook.cluster.rollout import Member
from crdhook.cluster.secret import MountedCertificates, SharedCertificates
from crdhook.cluster.tokens import Callers, TokenRotation, calls_this_server
from crdhook.cluster.wiring import WebhookReference
from crdhook.errors import CrdhookError
from crdhook.install.names import Service, object_path
from crdhook.install.webhooks import Policy
from crdhook.jsontree.values import Object
from crdhook.lifecycle.release.replica import Releases
from crdhook.lifecycle.release.steps import Timing
from crdhook.schema.crd import Crd
from crdhook.server.dispatch import Dispatcher
from crdhook.server.envelopes import Body
from crdhook.server.http import Connection, HttpServer
from crdhook.server.reviews import Reviews
from crdhook.workers.child import MEMORY, container_cores, container_memory
from crdhook.workers.worker import Board

_log = logging.getLogger(__name__)
_API_SECONDS = 8  # below the 10 s that the API server gives an admission call by default
_RELOAD_SECONDS = 1
_QUIET_SECONDS = 1
_INTERRUPT_SECONDS = 0.2  # Ctrl-C should not wait for a stuck call
_MOST_CORES = 8  # by default; one process reads all calls, and cannot keep more than this busy
_LEAST_ROOM = 24 << 20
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
    timing: Timing
    lifetimes: Lifetimes
    shutdown_delay: float
    max_body: int
    max_memory: int | None
    cores: int | None
    kubeconfig: str | None
    context: str | None
    policy: Policy
    check_modes: Modes


def run(app: App, settings: Settings, announce: Announce) -> None:
    """Serve until a signal. `announce` gets the two base URLs and the CA's file, outside a cluster only."""
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(_Process(app, settings, runner.get_loop()).serve(announce))


class _Process:
    def __init__(self, app: App, settings: Settings, loop: asyncio.AbstractEventLoop) -> None:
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
        self._releases: Releases | None = None
        self._stopping = asyncio.Event()
        self._hurry = asyncio.Event()
        """Set by Ctrl-C or a second signal, which cut the drain short."""
        self._interrupted = False
        """Whether calls in flight are not to be waited for."""
        self._tokens = TokenRotation(self._client, app.kinds, self._takes_token)
        self._cores = settings.cores or math.ceil(min(container_cores(), _machine_cores(), _MOST_CORES))
        self._memory = _memory_limit(settings)
        self._dispatcher = self._make_dispatcher(loop)

    async def serve(self, announce: Announce) -> None:
        settings = self._settings
        self._handle_signals()
        if settings.service:
            self._client.connect()
            self._join_replicas(settings.service)
        elif self._folder:
            make_local(self._cert_dir, settings.host)
            self._folder.load()
            if reason := self._tls.unready():
                raise CrdhookError(f"{reason}; replace tls.crt and tls.key in {self._cert_dir}, or delete both")
        self._tokens.start()
        webhook = HttpServer(self._dispatcher.handle, settings.max_body)
        probes = HttpServer(self._probe, max_body=0)
        async with AsyncExitStack() as stack:
            stack.callback(self._dispatcher.close)
            stack.callback(asyncio.create_task(self._reload()).cancel)
            port = await webhook.start(settings.host, settings.port, "--port", self._tls.context)
            stack.push_async_callback(self._finish, webhook)
            probe_port = await probes.start(settings.host, settings.probe_port, "--probe-port")
            names = [kind.crd.name for kind in self._app.kinds]
            fields = {"host": settings.host, "port": port, "probePort": probe_port, "resources": names}
            fields |= {"cores": self._cores, "maxMemory": self._memory}
            if others := [kind for kind in self._app.kinds if not kind.converter]:
                fields["admissionOnly"] = {kind.crd.name: kind.configuration_name for kind in others}
            if settings.check_modes:
                fields["checkModes"] = settings.check_modes
            _log.info("listening", extra={"fields": fields})
            if self._reconciler and self._releases:
                self._releases.start()
                self._reconciler.start()
            else:
                host = _url_host(settings.host)
                announce(f"https://{host}:{port}", f"http://{host}:{probe_port}", self._cert_dir / "ca.crt")
            await self._stopping.wait()
            await self._drain(webhook)
        _log.info("stopped")

    def _make_dispatcher(self, loop: asyncio.AbstractEventLoop) -> Dispatcher:
        """Whatever is loaded by now, workers share."""
        app, settings = self._app, self._settings
        # This process never uses that client, so no two processes share a connection.
        client = ApiClient(settings.kubeconfig, settings.context, timeout=_API_SECONDS)
        _log_in(client, app, settings)

        def read_object(crd: Crd, version: str, namespace: str | None, name: str) -> Object:
            return client.get(object_path(crd, version, namespace, name))

        if threads := [thread.name for thread in threading.enumerate() if thread is not threading.main_thread()]:
            message = "the app has started threads, which do not run in workers; start them on first use"
            _log.warning(message, extra={"fields": {"threads": threads}})
        board = Board(lookup_budget=self._memory // 16)  # of JSON, which takes several times that once it is decoded
        reader = LiveReader(client, board.take_for_lookup)
        has_peers = settings.service is not None
        reviews = Reviews(app, read_object, reader, settings.check_modes, Callers(client), has_peers=has_peers)
        return Dispatcher(loop, reviews, self._tokens, board, self._cores, self._memory)

    def _takes_token(self, link: WebhookReference) -> bool:
        if self._reconciler:
            return self._reconciler.takes_token(link)
        return calls_this_server(link, self._tls.certificate)

    def _join_replicas(self, service: Service) -> None:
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
        self._reconciler = Reconciler(self._client, kinds, member, settings.policy, certificates, self._held_up)
        address_for = self._reconciler.address_for
        self._releases = Releases(self._client, member, kinds, settings.timing, address_for, self._dispatcher.call)

    def _held_up(self) -> str | None:
        return (self._releases.unready() if self._releases else None) or self._tls.unready()

    def _probe(self, connection: Connection, method: bytes, url: bytes, body: Body) -> None:
        """Plain HTTP for the kubelet and Prometheus."""
        path = url.partition(b"?")[0]
        if method != b"GET":
            connection.answer_text(405, "", headers="Allow: GET\r\n")
        elif path == b"/healthz":
            connection.answer_text(200, "ok\n")
        elif path == b"/readyz":
            reason = self._unready()
            connection.answer_text(503 if reason else 200, f"{reason or 'ok'}\n")
        elif path == b"/metrics":
            metrics.READY.set(self._unready() is None)
            self._dispatcher.update_gauges()
            connection.answer_text(200, generate_latest(metrics.REGISTRY).decode(), "text/plain; version=0.0.4")
        else:
            connection.answer_text(404, "no such route; the routes are /healthz, /readyz, /metrics\n")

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
            asyncio.get_running_loop().add_signal_handler(number, stop, number)

    async def _drain(self, webhook: HttpServer) -> None:
        """Endpoints take a moment to drop this pod, and the API server holds idle connections to it even then.

        Every reply now closes its connection, so traffic moves; it has moved once calls stop arriving.
        """
        _log.info("draining")
        if self._reconciler and self._releases:
            self._releases.stop()
            self._reconciler.stop()
        webhook.draining = True
        await self._pause(self._settings.shutdown_delay)
        for _ in range(_LINGER_SECONDS // _QUIET_SECONDS):
            before = webhook.answered
            await self._pause(_QUIET_SECONDS)
            if webhook.answered == before:
                return

    async def _finish(self, webhook: HttpServer) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(webhook.stop(), _INTERRUPT_SECONDS if self._interrupted else None)

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._hurry.wait(), seconds)


def _log_in(client: ApiClient, app: App, settings: Settings) -> None:
    """Load the credentials now. It is slow, and the first write should not be what finds them missing."""
    looks_up = any(kind.admission.looks_up() for kind in app.kinds)
    if not (looks_up or settings.service or settings.kubeconfig):
        return
    try:
        client.connect()
    except CrdhookError as error:
        if looks_up:
            _log.warning("look-ups will fail", extra={"fields": {"reason": str(error)}})


def _machine_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _memory_limit(settings: Settings) -> int:
    """For the server and its workers together. A large review is in memory four times at the most."""
    limit = int(min(settings.max_memory or max(MEMORY, 8 * settings.max_body), container_memory()))
    loaded = psutil.Process().memory_info().rss
    if loaded + _LEAST_ROOM > limit:
        raise CrdhookError(
            f"the app takes {loaded >> 20} MiB once it is loaded, which leaves its workers too little of "
            f"{limit >> 20} MiB; raise --max-memory, and the container's limit"
        )
    return limit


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
        if not kind.converter or not any(rule_tree(version.schema) for version in kind.crd.versions.values()):
            continue
        try:
            load_compiler()
        except NotEvaluated as why:
            raise CrdhookError(f"{kind.crd.name} has CEL rules, and {why}") from None
