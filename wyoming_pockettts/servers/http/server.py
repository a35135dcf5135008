"""The HTTP server: puts the routes behind the access rules and the limits."""

import logging
from contextlib import AsyncExitStack
from typing import Self

from aiohttp import web

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.speakers import Speakers
from wyoming_pockettts.api import SpeechParts
from wyoming_pockettts.compat.qts.jobs.queue import JobQueue
from wyoming_pockettts.home_assistant.client import HomeAssistant
from wyoming_pockettts.home_assistant.scripts import Scripts
from wyoming_pockettts.listening.service import Listening
from wyoming_pockettts.servers.http.access import ACCESS, Access
from wyoming_pockettts.servers.http.announcements import AnnouncementRoutes
from wyoming_pockettts.servers.http.backup import BackupRoutes
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.chimes import ChimeRoutes
from wyoming_pockettts.servers.http.connections import serving
from wyoming_pockettts.servers.http.failures import answer_failures, explain
from wyoming_pockettts.servers.http.home_assistant import HomeAssistantRoutes
from wyoming_pockettts.servers.http.jobs import JobRoutes
from wyoming_pockettts.servers.http.languages import LanguageRoutes
from wyoming_pockettts.servers.http.lexicon import LexiconRoutes
from wyoming_pockettts.servers.http.listening import ListeningRoutes
from wyoming_pockettts.servers.http.page import PageRoutes
from wyoming_pockettts.servers.http.players import PlayerRoutes
from wyoming_pockettts.servers.http.routes import add_routes
from wyoming_pockettts.servers.http.settings import SettingsRoutes
from wyoming_pockettts.servers.http.speech import SpeechRoutes
from wyoming_pockettts.servers.http.status import StatusRoutes
from wyoming_pockettts.servers.http.voices import VoiceRoutes
from wyoming_pockettts.system.network import join_address

_LOGGER = logging.getLogger(__name__)


class HttpServer:
    """Listens while it is entered. Raises SettingsError if it cannot, or should not.

    Attributes:
        port: The port that it listens on, once entered.
        wyoming_port: The port to show for Home Assistant, if not the one in the settings.

    """

    def __init__(  # noqa: PLR0913
        self,
        parts: SpeechParts,
        announcer: Announcer,
        listening: Listening,
        speakers: Speakers,
        ha: HomeAssistant | None,
        *,
        scripts: Scripts | None = None,
    ) -> None:
        live, service, models, catalog = parts.live, parts.service, parts.models, parts.voices
        self._settings = settings = live.current
        self._host, self.port = settings.http_address
        self.wyoming_port: int | None = None
        self._jobs = JobQueue(settings, service, explain)
        self._stack = AsyncExitStack()
        access, bodies = Access(settings), Bodies(settings)
        self._backups = BackupRoutes(catalog, parts.library, bodies, live)
        self.app = web.Application(middlewares=[answer_failures, access.guard])
        self.app[ACCESS] = access
        self.app.on_response_prepare.append(access.add_headers)
        for group in (
            SpeechRoutes(live, service, bodies, models=models, catalog=catalog, rules=parts.rules),
            VoiceRoutes(service, catalog, parts.resolver, parts.editor, bodies),
            LexiconRoutes(parts.rules, bodies),
            ChimeRoutes(parts.chimes, bodies),
            SettingsRoutes(parts, bodies, live),
            LanguageRoutes(models, live),
            ListeningRoutes(settings, listening),
            self._backups,
            JobRoutes(settings, service, bodies, self._jobs, models=models, catalog=catalog),
            AnnouncementRoutes(live, parts.chimes, bodies, announcer, ha),
            PlayerRoutes(speakers),
            HomeAssistantRoutes(scripts),
            StatusRoutes(
                settings,
                parts.monitor,
                parts.metrics,
                parts.problems,
                ha,
                self._jobs,
                lambda: self.wyoming_port,
            ),
        ):
            add_routes(self.app, group)
        self.app.add_routes(PageRoutes().routes())

    async def __aenter__(self) -> Self:
        settings, address = self._settings, join_address(self._host, self.port)
        async with AsyncExitStack() as stack:
            await self._backups.recover()
            await stack.enter_async_context(self._jobs)
            self.port = await stack.enter_async_context(
                serving(self.app, settings, address, "http", settings.http_allow)
            )
            self._stack = stack.pop_all()
        _LOGGER.info("The web page and API are at http://%s/", join_address(self._host, self.port))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()
