"""Routes for health and metrics. Neither waits for a model."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from wyoming_pockettts.compat.qts.jobs.queue import JobQueue
from wyoming_pockettts.home_assistant.client import ConnectionStatus, HomeAssistant, status_of
from wyoming_pockettts.problems import Problem, Problems
from wyoming_pockettts.servers.http.access import is_keyless
from wyoming_pockettts.servers.http.routes import route
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.metrics import Metrics, Timing
from wyoming_pockettts.speech.monitor import Monitor, Status
from wyoming_pockettts.system.network import (
    is_loopback,
    is_wildcard,
    reachable_addresses,
    split_address,
)
from wyoming_pockettts.version import VERSION

_PROMETHEUS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass
class BriefHealth:
    """What a client without the key learns. `status` is `state`, with ok in place of ready."""

    status: str
    state: str


@dataclass
class WyomingAddress:
    """What to type into Home Assistant."""

    host: str
    port: int
    local_only: bool


@dataclass(frozen=True, kw_only=True)
class Health(Status):
    """The state of the whole server."""

    status: str
    version: str
    wyoming: WyomingAddress | None
    latency: list[Timing]
    mode: str | None
    model_dir: str | None
    queued_or_running_jobs: int
    problems: list[Problem]
    settings_problems: list[str]
    home_assistant: ConnectionStatus


class StatusRoutes:
    """`/health` answers 200 in every state: a restart cures no download and no missing token."""

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        settings: Settings,
        monitor: Monitor,
        metrics: Metrics,
        problems: Problems,
        ha: HomeAssistant | None,
        jobs: JobQueue,
        wyoming_port: Callable[[], int | None],
    ) -> None:
        self._settings, self._monitor, self._measures = settings, monitor, metrics
        self._ha = ha
        self._problems = problems
        self._jobs = jobs
        self._wyoming_port = wyoming_port

    @route("GET /health")
    async def _health(self, http: web.Request) -> Health | BriefHealth:
        """The state. The details need the key."""
        status = self._monitor.status()
        word = "ok" if status.state == "ready" else status.state  # A qts client waits for "ok".
        if is_keyless(http):
            return BriefHealth(word, status.state)
        model_dir = self._settings.model_dir
        return Health(
            **vars(status),
            status=word,
            version=VERSION,
            wyoming=await self._wyoming(),
            latency=list(self._measures.recent),
            mode=self._settings.mode,
            model_dir=str(model_dir) if model_dir else None,
            queued_or_running_jobs=len(self._jobs),
            problems=list(self._problems),
            settings_problems=list(map(str, self._problems.of("settings"))),
            home_assistant=status_of(self._ha),
        )

    async def _wyoming(self) -> WyomingAddress | None:
        scheme, _, address = self._settings.uri.partition("://")
        if scheme != "tcp":
            return None
        host, port = split_address(address)
        if is_wildcard(host):
            host = next(iter(await asyncio.to_thread(reachable_addresses, host)), "127.0.0.1")
        return WyomingAddress(host, self._wyoming_port() or port, is_loopback(host))

    @route("GET /metrics", answer="text/plain")
    async def _metrics(self, _: web.Request) -> web.Response:
        """Prometheus metrics."""
        headers = {"Content-Type": _PROMETHEUS_TYPE}
        return web.Response(body=self._measures.render(), headers=headers)
