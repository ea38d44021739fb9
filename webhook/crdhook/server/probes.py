"""Plain HTTP for the kubelet and Prometheus."""

from collections.abc import Callable

from aiohttp import web
from prometheus_client import Gauge, generate_latest

from crdhook.metrics import REGISTRY

_PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"
_READY = Gauge("crdhook_ready", "1 while /readyz passes.", registry=REGISTRY)


class Probes:
    def __init__(self, unready: Callable[[], str | None], unhealthy: Callable[[], str | None]) -> None:
        """Each gives a reason, if there is one: why the server should get no traffic, and why it needs a restart."""
        self._unready, self._unhealthy = unready, unhealthy
        app = web.Application()
        app.add_routes([web.get("/healthz", self._health), web.get("/readyz", self._ready)])
        app.add_routes([web.get("/metrics", self._metrics)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def start(self, host: str, port: int) -> int:
        await self._runner.setup()
        await web.TCPSite(self._runner, host, port).start()
        return int(self._runner.addresses[0][1])

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _health(self, _: web.Request) -> web.Response:
        return _verdict(self._unhealthy())

    async def _ready(self, _: web.Request) -> web.Response:
        return _verdict(self._unready())

    async def _metrics(self, _: web.Request) -> web.Response:
        _READY.set(self._unready() is None)
        return web.Response(body=generate_latest(REGISTRY), headers={"Content-Type": _PROMETHEUS})


def _verdict(reason: str | None) -> web.Response:
    return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")
