"""Wires the service to its servers, and owns start-up and shutdown."""

import asyncio
import logging
import resource
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.api import make_service
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.listening.service import Listening
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.servers.discovery import Discovery
from wyoming_pockettts.servers.wyoming.server import WyomingServer
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.live import LiveSettings, StartNotes
from wyoming_pockettts.settings.upgrade import upgrade_text_files
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.validation import check_settings, refusals
from wyoming_pockettts.version import VERSION

_LOGGER = logging.getLogger(__name__)

_OPEN_FILES = 10240

Part = TypeVar("Part")


@dataclass(frozen=True)
class App:
    """A running server."""

    service: SpeechService
    announcer: Announcer
    wyoming: WyomingServer
    http_port: int | None
    live: LiveSettings
    listening: Listening
    problems: Problems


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


def _allow_open_files() -> None:
    """The usual 1,024 would run out before the ports' limits refuse a crowd."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@asynccontextmanager
async def run_app(
    settings: Settings, models: Sequence[Model] | None = None, notes: StartNotes | None = None
) -> AsyncIterator[App]:
    """Serve for the length of the block. Every port is open before any model is ready."""
    _allow_open_files()
    problems = Problems()
    await asyncio.to_thread(upgrade_text_files, settings)
    live = await asyncio.to_thread(LiveSettings, settings, check_settings, notes)
    settings = live.current
    for _, error in await asyncio.to_thread(list, refusals(settings)):
        raise error
    async with AsyncExitStack() as stack:
        service = await stack.enter_async_context(make_service(settings, models))
        parts = _Parts()
        stack.push_async_callback(parts.stop)
        wyoming = await parts.start(WyomingServer(service))
        announcer = await parts.start(Announcer(settings, service, live.given))
        live.follow(announcer.apply_settings)
        live.follow(service.apply_settings)
        listening = await parts.start(Listening(service))
        live.follow(listening.apply_settings)
        if announcer.home:
            from wyoming_pockettts.home_assistant.events import HomeAssistantEvents
            from wyoming_pockettts.servers.clips import serving_clips

            await parts.start(serving_clips(settings, announcer.clips))
            await parts.start(HomeAssistantEvents(announcer, announcer.home))
        http_port = None
        if settings.http:
            from wyoming_pockettts.servers.http.server import HttpServer

            http = HttpServer(live, service, announcer, listening)
            http.wyoming_port = wyoming.port
            await parts.start(http)
            http_port = http.port
        if settings.mqtt:
            from wyoming_pockettts.servers.mqtt.client import MqttClient

            await parts.start(MqttClient(settings, service, announcer))
        if wyoming.host and settings.wants_discovery(wyoming.host):
            await parts.start(Discovery(settings, wyoming.host, wyoming.port))
        _LOGGER.info("wyoming-pockettts %s has started", VERSION)
        yield App(service, announcer, wyoming, http_port, live, listening, problems)
