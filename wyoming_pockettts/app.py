"""Wires the service to its servers, and owns start-up and shutdown."""

import asyncio
import logging
import resource
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.speakers import Speakers
from wyoming_pockettts.api import SpeechParts, open_speech
from wyoming_pockettts.checks.startup import check_settings, refusals
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.listening.service import Listening
from wyoming_pockettts.listening.verification import Sources
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.servers.discovery import Discovery
from wyoming_pockettts.servers.wyoming.server import WyomingServer
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.layers import Layer, Values
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.settings.upgrade import upgrade_data_folder
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.threads import in_background
from wyoming_pockettts.version import VERSION

if TYPE_CHECKING:
    from wyoming_pockettts.home_assistant.client import HomeAssistant
    from wyoming_pockettts.home_assistant.players import Players
    from wyoming_pockettts.home_assistant.scripts import Scripts

_LOGGER = logging.getLogger(__name__)

_OPEN_FILES = 10240

Part = TypeVar("Part")


@dataclass(frozen=True)
class App:
    """A running server."""

    speech: SpeechParts
    service: SpeechService
    announcer: Announcer
    wyoming: WyomingServer
    http_port: int | None
    live: LiveSettings
    listening: Listening
    problems: Problems
    speakers: Speakers
    home_assistant: "HomeAssistant | None"
    players: "Players | None"


class _Parts:
    """Starts parts one by one and stops them all at once, so that their goodbyes overlap."""

    def __init__(self) -> None:
        self._started: list[AbstractAsyncContextManager[object]] = []

    async def start(self, part: AbstractAsyncContextManager[Part]) -> Part:
        started = await part.__aenter__()
        self._started.append(part)
        return started

    async def stop(self) -> None:
        await asyncio.gather(*(part.__aexit__(None, None, None) for part in self._started))


@asynccontextmanager
async def _following_broker(
    live: LiveSettings, client: Callable[[], AbstractAsyncContextManager[object]]
) -> AsyncIterator[None]:
    """Keep a client of the present broker, which an add-on may learn of late."""
    broker = None

    async def follow(settings: Settings) -> None:
        nonlocal broker
        if settings.mqtt != broker:
            broker = settings.mqtt
            await connection.aclose()
            if broker:
                await connection.enter_async_context(client())

    async with AsyncExitStack() as connection:
        await follow(live.current)
        live.follow(follow)
        yield


@asynccontextmanager
async def open_home_assistant(
    live: LiveSettings, problems: Problems
) -> AsyncIterator[tuple["HomeAssistant | None", "Players | None"]]:
    """The connection, if there is access, and its players, unless announcements are off."""
    settings = live.current
    if not settings.ha_access:
        yield None, None
        return
    from wyoming_pockettts.home_assistant.client import HomeAssistant
    from wyoming_pockettts.home_assistant.players import Players

    async with (
        HomeAssistant(*settings.ha_access, settings.target_timeout, problems) as ha,
        Players(ha, live) if settings.announcements else nullcontext() as players,
    ):
        yield ha, players


@asynccontextmanager
async def _keeping_up(
    ha: "HomeAssistant", speech: SpeechParts, announcer: Announcer
) -> AsyncIterator["Scripts | None"]:
    """What the server does in Home Assistant unasked. Only the scripts need announcements."""
    from wyoming_pockettts.home_assistant.cache import SpeechCache
    from wyoming_pockettts.home_assistant.notifications import Notifications
    from wyoming_pockettts.home_assistant.scripts import Scripts

    settings, scripts = speech.live.current, None
    notifications = Notifications(ha, settings, speech.problems)
    jobs = [
        SpeechCache(ha, settings, speech.marks, speech.voices).run(),
        notifications.run(),
        notifications.follow(announcer.events.cursor()),
    ]
    if settings.announcements:
        scripts = Scripts(ha, speech.live, speech.voices, speech.chimes, notifications)
        jobs.append(scripts.run())
    async with in_background(*jobs):
        yield scripts


def _allow_open_files() -> None:
    """The usual 1,024 would run out before the ports' limits refuse a crowd."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@asynccontextmanager
async def run_app(
    given: Settings | Sequence[Layer],
    models: Sequence[Model] | None = None,
    found: Values | None = None,
) -> AsyncIterator[App]:
    """Serve for the length of the block. Every port is open before any model is ready."""
    _allow_open_files()
    problems = Problems()
    live = await asyncio.to_thread(LiveSettings, given, check_settings, problems, found)
    settings = live.current
    await asyncio.to_thread(upgrade_data_folder, settings)
    for _, error in await asyncio.to_thread(list, refusals(settings)):
        raise error
    async with AsyncExitStack() as stack:
        speech = await stack.enter_async_context(open_speech(live, problems, models))
        service = speech.service
        ha, players = await stack.enter_async_context(open_home_assistant(live, problems))
        speakers = await stack.enter_async_context(Speakers(live, problems, players))
        parts = _Parts()
        stack.push_async_callback(parts.stop)
        wyoming = await parts.start(WyomingServer(speech))
        announcer = await parts.start(Announcer(live, speakers, service, speech.chimes))
        stack.push_async_callback(announcer.halt)  # While its last events can still be sent.
        sources = Sources(live, service, speech.attempts, speech.voices, speech.models, speech.pool)
        listening = await parts.start(Listening(sources, problems))
        live.follow(listening.apply_settings)
        if ha and players:
            from wyoming_pockettts.home_assistant.events import HomeAssistantEvents
            from wyoming_pockettts.home_assistant.states import following_states
            from wyoming_pockettts.servers.clips import serving_clips

            await parts.start(serving_clips(settings, players.clips, players.links))
            await parts.start(HomeAssistantEvents(announcer, ha))
            await parts.start(following_states(announcer, ha, live, problems))
        scripts = await parts.start(_keeping_up(ha, speech, announcer)) if ha else None
        http_port = None
        if settings.http:
            from wyoming_pockettts.servers.http.server import HttpServer

            http = HttpServer(speech, announcer, listening, speakers, ha, scripts=scripts)
            http.wyoming_port = wyoming.port
            await parts.start(http)
            http_port = http.port

        def mqtt_client() -> AbstractAsyncContextManager[object]:
            from wyoming_pockettts.servers.mqtt.client import MqttClient
            from wyoming_pockettts.servers.mqtt.device import Device

            device = Device(live, problems, announcer, speech.monitor, speech.metrics)
            return MqttClient(live, problems, announcer, device, speech.voices)

        await parts.start(_following_broker(live, mqtt_client))
        if wyoming.host and settings.wants_discovery(wyoming.host):
            await parts.start(Discovery(settings, wyoming.host, wyoming.port))
        _LOGGER.info("wyoming-pockettts %s has started", VERSION)
        yield App(
            speech,
            service,
            announcer,
            wyoming,
            http_port,
            live,
            listening,
            problems,
            speakers,
            ha,
            players,
        )
