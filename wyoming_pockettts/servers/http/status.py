"""Routes for health and metrics. Neither waits for a model."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from aiohttp import web

from wyoming_pockettts.jobs.queue import JobQueue
from wyoming_pockettts.network import is_loopback, is_wildcard, reachable_addresses, split_address
from wyoming_pockettts.servers.http.access import Access
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.version import VERSION

_PROMETHEUS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class StatusRoutes:
    """`/health` answers 200 in every state: a restart cures no download and no missing token."""

    def __init__(
        self,
        service: SpeechService,
        access: Access,
        jobs: JobQueue,
        wyoming_port: Callable[[], int | None],
    ) -> None:
        self._service = service
        self._settings = service.settings
        self._access = access
        self._jobs = jobs
        self._wyoming_port = wyoming_port

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/health", self._health), web.get("/metrics", self._metrics)]

    async def _health(self, http: web.Request) -> web.Response:
        status = self._service.status()
        # A qts client waits for "ok".
        brief = {"status": "ok" if status.state == "ready" else status.state, "state": status.state}
        if not self._access.has_key(http):
            return web.json_response(brief)
        model_dir = self._settings.model_dir
        return web.json_response(
            {
                **brief,
                **asdict(status),
                "version": VERSION,
                "wyoming": await self._wyoming(),
                "latency": [asdict(timing) for timing in self._service.metrics.recent],
                "mode": self._settings.mode,
                "model_dir": str(model_dir) if model_dir else None,
                "queued_or_running_jobs": len(self._jobs),
            }
        )

    async def _wyoming(self) -> dict[str, Any] | None:
        """What to type into Home Assistant."""
        scheme, _, address = self._settings.uri.partition("://")
        if scheme != "tcp":
            return None
        host, port = split_address(address)
        if is_wildcard(host):
            host = next(iter(await asyncio.to_thread(reachable_addresses, host)), "127.0.0.1")
        return {"host": host, "port": self._wyoming_port() or port, "local_only": is_loopback(host)}

    async def _metrics(self, _: web.Request) -> web.Response:
        headers = {"Content-Type": _PROMETHEUS_TYPE}
        return web.Response(body=self._service.metrics.render(), headers=headers)
