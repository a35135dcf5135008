"""Routes for announcements. They take the payloads of the MQTT topics."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from aiohttp import web

from wyoming_pockettts.announce.announcement import Row
from wyoming_pockettts.announce.announcer import Announcer, TargetInfo
from wyoming_pockettts.announce.events import Outcome
from wyoming_pockettts.announce.message import Message, Selection
from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.home_assistant.client import ConnectionStatus, HomeAssistant
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.routes import route
from wyoming_pockettts.servers.http.streaming import EVENT_HEADERS, event
from wyoming_pockettts.settings.live import LiveSettings

_HEARTBEAT_SECONDS = 30  # Proxies close a stream that is silent for a minute.


@dataclass
class Queued:
    """The id that the announcement's events carry, and the key that its rows have as `message`."""

    id: str | None
    message: str
    duplicate: bool


@dataclass
class Said(Queued):
    """With `wait`, also how it ended at each speaker."""

    outcomes: tuple[Outcome, ...]


@dataclass
class Announcements:
    """One row for each message and speaker: all open ones, and then the latest finished ones.

    `quiet` is the switch, and `quiet_now` is also true in quiet hours, which go by `zone`.
    """

    announcements: list[Row]
    quiet: bool
    quiet_now: bool
    zone: str
    zone_from: Literal["home_assistant", "server"]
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
        home_assistant: HomeAssistant | None,
    ) -> None:
        self._live, self._chimes, self._bodies = live, chimes, bodies
        self._announcer, self._home_assistant = announcer, home_assistant

    @route("POST /v1/announcements", body=(Message, "text/plain"), query={"wait": bool})
    async def _submit(self, http: web.Request) -> Queued | Said:
        """Queue an announcement. With `wait=true` or a `link`, answer once it has ended."""
        wait = http.query.get("wait", "false").lower()
        if wait not in {"true", "false"}:
            raise RequestError("wait must be true or false.", field="wait")
        payload = await self._bodies.read(http, self._live.current.max_text_chars)
        token = http.headers.get("Idempotency-Key")
        taken = await asyncio.shield(self._announcer.submit(payload, token=token))
        if taken.refusal:
            raise taken.refusal
        if wait == "true" or taken.message.link:
            outcomes = await self._announcer.outcomes(taken)
            return Said(taken.id, taken.serial, taken.duplicate, outcomes)
        return Queued(taken.id, taken.serial, taken.duplicate)

    @route("GET /v1/announcements")
    async def _list(self, _: web.Request) -> Announcements:
        """List what is waiting and playing, and what has ended lately."""
        announcer, home = self._announcer, self._home_assistant
        zone = announcer.quiet_hours.zone
        return Announcements(
            announcer.rows(),
            announcer.quiet,
            announcer.quiet_hours.now,
            str(zone or datetime.now().astimezone().tzname()),
            "home_assistant" if zone else "server",
            home.status() if home else ConnectionStatus("off"),
        )

    @route("DELETE /v1/announcements/rows/{row}")
    async def _stop_row(self, http: web.Request) -> Stopped:
        """Stop one message: by a `row` at one speaker, or by a `message` at all."""
        return Stopped(self._announcer.stop_row(http.match_info["row"]))

    @route("POST /v1/announcements/stop", body=Selection)
    async def _stop(self, http: web.Request) -> Stopped:
        """Stop one announcement, those of some targets, or all."""
        return Stopped(await asyncio.shield(self._announcer.stop(await self._bodies.read(http))))

    @route("POST /v1/announcements/again", body=Selection)
    async def _again(self, http: web.Request) -> Queued:
        """Say the last message again: of some targets, or where it was said."""
        taken = await asyncio.shield(self._announcer.again(await self._bodies.read(http)))
        if taken.refusal:
            raise taken.refusal
        return Queued(taken.id, taken.serial, taken.duplicate)

    @route("GET /v1/announcements/targets")
    async def _targets(self, _: web.Request) -> Targets:
        """List targets and chimes."""
        return Targets(self._announcer.targets(), await asyncio.to_thread(self._chimes.names))

    @route(
        "GET /v1/announcements/events",
        answer="text/event-stream",
        query={"replay": bool},
        head=False,
    )
    async def _events(self, http: web.Request) -> web.StreamResponse:
        """Follow the events of announcements. It never ends."""
        cursor = self._announcer.events.cursor(replay=http.query.get("replay") == "true")
        response = web.StreamResponse(headers=EVENT_HEADERS)
        await response.prepare(http)
        content = b":\n\n"  # Some proxies hold the headers until a body begins.
        while True:
            await response.write(content)
            try:
                async with asyncio.timeout(_HEARTBEAT_SECONDS):
                    content = event((await anext(cursor)).as_json())
            except TimeoutError:
                content = b":\n\n"
