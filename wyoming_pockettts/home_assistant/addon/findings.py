"""What the Supervisor knows of the home, as the lowest layer of the settings."""

import asyncio
import logging
import socket
from contextlib import suppress

from pydantic import SecretStr

from wyoming_pockettts.announce.events import Cursor
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.home_assistant.addon.client import Supervisor, SupervisorError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.layers import Values
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.network import split_address
from wyoming_pockettts.system.waits import Waits

_LOGGER = logging.getLogger(__name__)

CHECK_SECONDS = 30.0
# The Supervisor logs a line for each question about the network or an add-on.
_RARELY = 120  # Times as long: an hour.


class Findings:
    """Asks only for what `given` leaves open."""

    def __init__(self, supervisor: Supervisor, given: Settings) -> None:
        self._supervisor, self._given = supervisor, given
        self._reported: set[str] = set()
        self._found: Values = {}
        self._port: int | None = None
        self._doubted = asyncio.Event()

    async def at_start(self) -> Values:
        """Until the host's address is known, Home Assistant itself can fetch from our own name."""
        _, port = split_address(self._given.clip_address)
        answers = await asyncio.gather(self._broker(), self._clip_url(), self._listener())
        found = zip(("mqtt", "clip_url", "listener"), answers, strict=True)
        self._found = {name: value for name, value in found if value}
        return {"clip_url": f"http://{socket.gethostname()}:{port}"} | self._found

    async def follow(self, live: LiveSettings, wyoming_port: int, seconds: float) -> None:
        """What the Supervisor cannot tell just now stays as it was: a broker may be restarting."""
        await asyncio.gather(
            self._follow_broker(live, wyoming_port, seconds),
            self._follow_address(live, seconds),
            self._find_listener(live, seconds),
        )

    async def doubt_on_failure(self, events: Cursor) -> None:
        """A speaker may have failed because this machine has another address, so ask again."""
        async for event in events:
            if event.reason and event.target and event.status in {"failed", "queued"}:
                self._doubted.set()

    async def _follow_broker(self, live: LiveSettings, wyoming_port: int, seconds: float) -> None:
        offered = False
        while True:
            offered = offered or await self._offer(wyoming_port)
            await asyncio.sleep(seconds)
            await self._add(live, "mqtt", await self._broker())

    async def _follow_address(self, live: LiveSettings, seconds: float) -> None:
        longest = _RARELY * seconds
        waits, known = Waits(seconds, longest), "clip_url" in self._found
        while True:
            await asyncio.sleep(seconds)
            with suppress(TimeoutError):
                wait = longest if known else waits.next()
                await asyncio.wait_for(self._doubted.wait(), wait - seconds)
            self._doubted.clear()
            known = await self._add(live, "clip_url", await self._clip_url())

    async def _find_listener(self, live: LiveSettings, seconds: float) -> None:
        """An add-on's address never changes."""
        waits, known = Waits(seconds, _RARELY * seconds), "listener" in self._found
        while not known:
            await asyncio.sleep(waits.next())
            known = await self._add(live, "listener", await self._listener())

    async def _add(self, live: LiveSettings, name: str, value: object) -> bool:
        try:
            await live.add_found({name: value} if value else {})
        except RequestError as error:
            self._report(str(error))
            return False
        return bool(value)

    async def _offer(self, port: int) -> bool:
        try:
            await self._supervisor.offer(f"tcp://{socket.gethostname()}:{port}")
        except SupervisorError as error:
            self._report(f"Home Assistant cannot offer this add-on yet. {error} Trying again.")
            return False
        _LOGGER.info("Offered to Home Assistant: see Settings > Devices & services")
        return True

    async def _listener(self) -> str | None:
        with suppress(SupervisorError):  # Also the answer when Whisper is not installed.
            return None if self._given.listener else await self._supervisor.whisper()
        return None

    async def _broker(self) -> SecretStr | None:
        if self._given.mqtt or not self._given.announcements:
            return None
        try:
            broker = await self._supervisor.broker()
        except SupervisorError as error:
            self._report(f"{error} Trying again.")
            return None
        if broker is None:
            self._report(
                "There is no MQTT broker. Announcements work without one. For notify entities and "
                "sensors, start the Mosquitto broker add-on; it is then used by itself.",
                logging.INFO,
            )
        return broker

    async def _clip_url(self) -> str | None:
        if self._given.clip_url or not self._given.announcements:
            return None
        _, inner_port = split_address(self._given.clip_address)
        try:
            if self._port is None:  # It changes only with a restart of the add-on.
                self._port = await self._supervisor.published_port(inner_port) or 0
            host = await self._supervisor.host_address() if self._port else None
        except SupervisorError as error:
            self._report(f"{error} Trying again.")
            return None
        if host is None:
            closed = f"port {inner_port} is closed"
            cause = "this machine has no IPv4 address" if self._port else closed
            self._report(
                f"Speakers that fetch announcements themselves, such as Sonos and Cast, cannot: "
                f"{cause}. See the add-on's and the system's network settings."
            )
            return None
        return f"http://{host}:{self._port}"

    def _report(self, problem: str, level: int = logging.WARNING) -> None:
        """Once each. They are a fixed few, so the set stays small."""
        if problem not in self._reported:
            self._reported.add(problem)
            _LOGGER.log(level, "%s", problem)
