"""What the Supervisor knows of the home, as the lowest layer of the settings."""

import asyncio
import logging
import socket
from contextlib import suppress
from typing import NoReturn

from pydantic import SecretStr

from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.home_assistant.addon.client import Supervisor, SupervisorError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.layers import Values
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.network import split_address

_LOGGER = logging.getLogger(__name__)

CHECK_SECONDS = 30.0


class Findings:
    """Asks only for what `given` leaves open."""

    def __init__(self, supervisor: Supervisor, given: Settings) -> None:
        self._supervisor, self._given = supervisor, given
        self._reported: set[str] = set()

    async def at_start(self) -> Values:
        """Until the host's address is known, Home Assistant itself can fetch from our own name."""
        _, port = split_address(self._given.clip_address)
        return {"clip_url": f"http://{socket.gethostname()}:{port}"} | await self._ask()

    async def follow(self, live: LiveSettings, wyoming_port: int, seconds: float) -> NoReturn:
        """What the Supervisor cannot tell just now stays as it was: a broker may be restarting."""
        offered = False
        while True:
            offered = offered or await self._offer(wyoming_port)
            await asyncio.sleep(seconds)
            try:
                await live.add_found(await self._ask())
            except RequestError as error:
                self._report(str(error))

    async def _ask(self) -> Values:
        answers = await asyncio.gather(self._broker(), self._clip_url(), self._listener())
        found = zip(("mqtt", "clip_url", "listener"), answers, strict=True)
        return {name: value for name, value in found if value}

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
            port = await self._supervisor.published_port(inner_port)
            host = await self._supervisor.host_address() if port else None
        except SupervisorError as error:
            self._report(f"{error} Trying again.")
            return None
        if host is None:
            cause = "this machine has no IPv4 address" if port else f"port {inner_port} is closed"
            self._report(
                f"Speakers that fetch announcements themselves, such as Sonos and Cast, cannot: "
                f"{cause}. See the add-on's and the system's network settings."
            )
            return None
        return f"http://{host}:{port}"

    def _report(self, problem: str, level: int = logging.WARNING) -> None:
        """Once each. They are a fixed few, so the set stays small."""
        if problem not in self._reported:
            self._reported.add(problem)
            _LOGGER.log(level, "%s", problem)
