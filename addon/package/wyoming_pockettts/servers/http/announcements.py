"""Routes for announcements. They take the payloads of the MQTT topics."""

import asyncio
from dataclasses import asdict

from aiohttp import web

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.events import Event
from wyoming_pockettts.announce.message import Stop
from wyoming_pockettts.errors import LimitError
from wyoming_pockettts.servers.http.bodies import Bodies, parse
from wyoming_pockettts.servers.http.speech_body import AnyFields
from wyoming_pockettts.servers.http.streaming import EVENT_HEADERS, event
from wyoming_pockettts.speech.service import SpeechService

_MAX_UNSENT_EVENTS = 2048
_HEARTBEAT_SECONDS = 30  # Proxies close a stream that is silent for a minute.


class AnnouncementRoutes:
    """Submit, stop, list the targets and follow the events."""

    def __init__(self, service: SpeechService, bodies: Bodies, announcer: Announcer) -> None:
        self._service = service
        self._bodies = bodies
        self._announcer = announcer

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/announcements", self._submit),
            web.post("/v1/announcements/stop", self._stop),
            web.get("/v1/announcements/targets", self._targets),
            web.get("/v1/announcements/events", self._events, allow_head=False),
        ]

    async def _submit(self, http: web.Request) -> web.Response:
        payload = await self._bodies.read(http, self._service.settings.max_text_chars)
        return web.json_response({"id": await self._announcer.submit(payload)})

    async def _stop(self, http: web.Request) -> web.Response:
        fields = parse(await self._bodies.read(http) or "{}", AnyFields).model_extra
        stop = Stop.from_fields(fields or {})
        stopped = await self._announcer.stop(None if stop.id is None else str(stop.id), stop.target)
        return web.json_response({"stopped": stopped})

    async def _targets(self, _: web.Request) -> web.Response:
        targets = [asdict(target) for target in self._announcer.targets()]
        chimes = await asyncio.to_thread(self._service.chimes.names)
        return web.json_response({"targets": targets, "chimes": chimes})

    async def _events(self, http: web.Request) -> web.StreamResponse:
        unsent: asyncio.Queue[Event] = asyncio.Queue(_MAX_UNSENT_EVENTS)
        overflowed = False

        def take(news: Event) -> None:
            nonlocal overflowed
            overflowed |= unsent.full()
            if not overflowed:
                unsent.put_nowait(news)

        unsubscribe = self._announcer.subscribe(take, replay=http.query.get("replay") == "true")
        try:
            response = web.StreamResponse(headers=EVENT_HEADERS)
            await response.prepare(http)
            await response.write(b":\n\n")  # Some proxies hold the headers until a body begins.
            while not overflowed:
                try:
                    async with asyncio.timeout(_HEARTBEAT_SECONDS):
                        content = event((await unsent.get()).as_json())
                except TimeoutError:
                    content = b":\n\n"
                await response.write(content)
        finally:
            unsubscribe()
        raise LimitError(f"The client fell {_MAX_UNSENT_EVENTS} events behind.")
