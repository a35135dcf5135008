"""Routes for announcements. They take the payloads of the MQTT topics."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from wyoming_pockettts.announce.announcer import Announcer, TargetInfo
from wyoming_pockettts.announce.delivery.rows import Row
from wyoming_pockettts.announce.events import Event, Outcome
from wyoming_pockettts.announce.message import Message, Stop
from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.errors import LimitError, RequestError
from wyoming_pockettts.home_assistant.client import ConnectionStatus, HomeAssistant, status_of
from wyoming_pockettts.servers.http.bodies import Bodies, parse
from wyoming_pockettts.servers.http.routes import route
from wyoming_pockettts.servers.http.speech_body import AnyFields
from wyoming_pockettts.servers.http.streaming import EVENT_HEADERS, event
from wyoming_pockettts.settings.live import LiveSettings

_MAX_UNSENT_EVENTS = 2048
_HEARTBEAT_SECONDS = 30  # Proxies close a stream that is silent for a minute.


@dataclass
class Queued:
    """The id that the announcement's events carry."""

    id: str


@dataclass
class Said(Queued):
    """With `wait`, also how it ended at each speaker."""

    outcomes: tuple[Outcome, ...]


@dataclass
class Announcements:
    """One row for each message and speaker: all open ones, and then the latest finished ones."""

    announcements: list[Row]
    quiet: bool
    home_assistant: ConnectionStatus


@dataclass
class Stopped:
    """How many announcements were ended."""

    stopped: int


@dataclass
class Targets:
    """Where to announce, and with which chimes."""

    targets: list[TargetInfo]
    chimes: list[str]


class AnnouncementRoutes:
    """Submit, stop, list the targets and follow the events."""

    def __init__(
        self,
        live: LiveSettings,
        chimes: Chimes,
        bodies: Bodies,
        announcer: Announcer,
        ha: HomeAssistant | None,
    ) -> None:
        self._live, self._chimes = live, chimes
        self._bodies = bodies
        self._announcer, self._ha = announcer, ha

    @route("POST /v1/announcements", body=(Message, "text/plain"), query={"wait": bool})
    async def _submit(self, http: web.Request) -> Queued | Said:
        """Queue an announcement. With `wait=true`, answer once it has been said."""
        wait = http.query.get("wait", "false").lower()
        if wait not in {"true", "false"}:
            raise RequestError("wait must be true or false.", field="wait")
        payload = await self._bodies.read(http, self._live.current.max_text_chars)
        key = await self._announcer.submit(payload)
        return Said(key, await self._announcer.outcomes(key)) if wait == "true" else Queued(key)

    @route("GET /v1/announcements")
    async def _list(self, _: web.Request) -> Announcements:
        """List what is waiting and playing, and what has ended lately."""
        announcer = self._announcer
        return Announcements(announcer.rows(), announcer.quiet, status_of(self._ha))

    @route("DELETE /v1/announcements/rows/{row}")
    async def _stop_row(self, http: web.Request) -> Stopped:
        """Stop one message at one speaker."""
        return Stopped(self._announcer.stop_row(http.match_info["row"]))

    @route("POST /v1/announcements/stop", body=Stop)
    async def _stop(self, http: web.Request) -> Stopped:
        """Stop one announcement, one target or all."""
        fields = parse(await self._bodies.read(http) or "{}", AnyFields).model_extra
        stop = Stop.from_fields(fields or {})
        stopped = await self._announcer.stop(stop.key, stop.target)
        return Stopped(stopped)

    @route("GET /v1/announcements/targets")
    async def _targets(self, _: web.Request) -> Targets:
        """List targets and chimes."""
        chimes = await asyncio.to_thread(self._chimes.names)
        return Targets(self._announcer.targets(), chimes)

    @route(
        "GET /v1/announcements/events",
        answer="text/event-stream",
        query={"replay": bool},
        head=False,
    )
    async def _events(self, http: web.Request) -> web.StreamResponse:
        """Follow the events of announcements. It never ends."""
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
