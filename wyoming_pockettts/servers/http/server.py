"""The HTTP server: puts the routes behind the access rules and the limits."""

import logging
from contextlib import AsyncExitStack
from typing import Self

from aiohttp import web

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.compat.qts.jobs.queue import JobQueue
from wyoming_pockettts.listening.service import Listening
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.servers.http.access import ACCESS, Access
from wyoming_pockettts.servers.http.announcements import AnnouncementRoutes
from wyoming_pockettts.servers.http.backup import BackupRoutes
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.chimes import ChimeRoutes
from wyoming_pockettts.servers.http.connections import serving
from wyoming_pockettts.servers.http.failures import answer_failures, explain
from wyoming_pockettts.servers.http.jobs import JobRoutes
from wyoming_pockettts.servers.http.languages import LanguageRoutes
from wyoming_pockettts.servers.http.lexicon import LexiconRoutes
from wyoming_pockettts.servers.http.listening import ListeningRoutes
from wyoming_pockettts.servers.http.page import PageRoutes
from wyoming_pockettts.servers.http.routes import add_routes
from wyoming_pockettts.servers.http.settings import SettingsRoutes
from wyoming_pockettts.servers.http.speech import SpeechRoutes
from wyoming_pockettts.servers.http.status import StatusRoutes
from wyoming_pockettts.servers.http.voices import VoiceRoutes
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.network import join_address

_LOGGER = logging.getLogger(__name__)


class HttpServer:
    """Listens while it is entered. Raises SettingsError if it cannot, or should not.

    Attributes:
        port: The port that it listens on, once entered.
        wyoming_port: The port to show for Home Assistant, if not the one in the settings.

    """

    def __init__(
        self,
        live: LiveSettings,
        service: SpeechService,
        announcer: Announcer,
        listening: Listening,
        problems: Problems,
    ) -> None:
        self._settings = settings = live.current
        self._host, self.port = settings.http_address
        self.wyoming_port: int | None = None
        self._jobs = JobQueue(service, explain)
        self._stack = AsyncExitStack()
        access, bodies = Access(settings), Bodies(settings)
        self.app = web.Application(middlewares=[answer_failures, access.guard])
        self.app[ACCESS] = access
        self.app.on_response_prepare.append(access.add_headers)
        for group in (
            SpeechRoutes(service, bodies),
            VoiceRoutes(service, bodies),
            LexiconRoutes(service, bodies),
            ChimeRoutes(service.chimes, bodies),
            SettingsRoutes(service, bodies, live),
            LanguageRoutes(service, live),
            ListeningRoutes(service, listening),
            BackupRoutes(service, bodies, live),
            JobRoutes(service, bodies, self._jobs),
            AnnouncementRoutes(service, bodies, announcer),
            StatusRoutes(service, problems, announcer, self._jobs, lambda: self.wyoming_port),
        ):
            add_routes(self.app, group)
        self.app.add_routes(PageRoutes().routes())

    async def __aenter__(self) -> Self:
        settings, address = self._settings, join_address(self._host, self.port)
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._jobs)
            self.port = await stack.enter_async_context(
                serving(self.app, settings, address, "http", settings.http_allow)
            )
            self._stack = stack.pop_all()
        _LOGGER.info("The web page and API are at http://%s/", join_address(self._host, self.port))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()
