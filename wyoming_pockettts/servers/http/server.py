"""The HTTP server: puts the routes behind the access rules and the limits."""

import asyncio
import logging
import socket
from contextlib import AsyncExitStack
from typing import Any, Self, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.jobs.queue import JobQueue
from wyoming_pockettts.network import join_address, listen_error
from wyoming_pockettts.servers.http.access import Access
from wyoming_pockettts.servers.http.announcements import AnnouncementRoutes
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.connections import Connections, track_answers
from wyoming_pockettts.servers.http.failures import answer_failures
from wyoming_pockettts.servers.http.jobs import JobRoutes
from wyoming_pockettts.servers.http.page import PageRoutes
from wyoming_pockettts.servers.http.routes import add_routes
from wyoming_pockettts.servers.http.speech import SpeechRoutes, TextRoutes
from wyoming_pockettts.servers.http.status import StatusRoutes
from wyoming_pockettts.servers.http.voices import VoiceRoutes
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 0.4


class HttpServer:
    """Listens while it is entered. Raises SettingsError if it cannot, or should not.

    Attributes:
        port: The port that it listens on, once entered.
        wyoming_port: The port to show for Home Assistant, if not the one in the settings.

    """

    def __init__(self, settings: Settings, service: SpeechService, announcer: Announcer) -> None:
        self._settings = settings
        self._host, self.port = settings.http_address
        self.wyoming_port: int | None = None
        self._jobs = JobQueue(service)
        self._stack = AsyncExitStack()
        access, bodies = Access(settings), Bodies(settings)
        self.app = web.Application(middlewares=[track_answers, answer_failures, access.guard])
        self.app.on_response_prepare.append(access.add_headers)
        for group in (
            SpeechRoutes(service, bodies),
            VoiceRoutes(service, bodies),
            TextRoutes(service, bodies),
            JobRoutes(service, bodies, self._jobs),
            AnnouncementRoutes(service, bodies, announcer),
            StatusRoutes(service, access, self._jobs, lambda: self.wyoming_port),
        ):
            add_routes(self.app, group)
        self.app.add_routes(PageRoutes(settings).routes())

    async def __aenter__(self) -> Self:
        runner = web.AppRunner(
            self.app,
            handler_cancellation=True,  # A client that leaves cancels the work.
            shutdown_timeout=_SHUTDOWN_SECONDS,
            keepalive_timeout=self._settings.idle_timeout,
            auto_decompress=False,
            access_log=None,
            logger=_ProtocolLog(_LOGGER),
        )
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._jobs)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            connections = Connections(self._settings, cast("web.Server", runner.server))
            stack.callback(connections.abort)
            listener = await self._listen(connections)
            stack.callback(listener.close)
            self._stack = stack.pop_all()
        self.port = listener.sockets[0].getsockname()[1]
        _LOGGER.info("The web page and API are at http://%s/", join_address(self._host, self.port))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _listen(self, connections: Connections) -> asyncio.Server:
        loop, backlog = asyncio.get_running_loop(), socket.SOMAXCONN
        try:
            if self._host == "::" and socket.has_dualstack_ipv6():
                both = socket.create_server(
                    (self._host, self.port), family=socket.AF_INET6, dualstack_ipv6=True
                )
                return await loop.create_server(connections, sock=both, backlog=backlog)
            return await loop.create_server(connections, self._host, self.port, backlog=backlog)
        except OSError as error:
            raise listen_error(join_address(self._host, self.port), "--http", error) from error


class _ProtocolLog(logging.LoggerAdapter[logging.Logger]):
    """aiohttp logs a traceback for malformed HTTP, with the line at fault, which may be the key."""

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        error = kwargs.get("exc_info")
        if isinstance(error, HttpProcessingError | web.RequestPayloadError):
            self.logger.debug("Refused malformed HTTP: %s", type(error).__name__)
        else:
            super().log(level, msg, *args, **kwargs)
