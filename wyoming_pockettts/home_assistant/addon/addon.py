"""Runs the server with what the Supervisor knows of the home, and follows changes in that."""

import asyncio
import logging
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from pydantic import SecretStr

from wyoming_pockettts.app import App, run_app
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.home_assistant.addon.client import Supervisor, SupervisorError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.live import StartNotes
from wyoming_pockettts.system.network import split_address

_LOGGER = logging.getLogger(__name__)

CHECK_SECONDS = 30.0


class Addon:
    """`run` serves until it is cancelled."""

    def __init__(
        self,
        settings: Settings,
        supervisor: Supervisor,
        check_seconds: float = CHECK_SECONDS,
        notes: StartNotes | None = None,
    ) -> None:
        self.app: App | None = None
        self._given, self._supervisor, self._check_seconds = settings, supervisor, check_seconds
        self._notes = notes
        self._offered = False
        self._reported: set[str] = set()

    async def run(self, models: Sequence[Model] | None = None) -> NoReturn:
        """A broker or an address that comes later opens the server again, which takes seconds."""
        settings = await self._completed(self._given)
        while True:
            try:
                async with run_app(settings, models, self._notes) as self.app:
                    settings = await self._await_change(self.app, settings)
            finally:
                self.app = None
            _LOGGER.info("Starting again, as the MQTT broker or this machine's address changed")

    async def _await_change(self, app: App, settings: Settings) -> Settings:
        while True:
            await self._offer(app)
            await self._find_listener(app)
            await asyncio.sleep(self._check_seconds)
            latest = await self._completed(settings)
            if latest != settings and not _is_speaking(app):
                return latest

    async def _offer(self, app: App) -> None:
        if self._offered:
            return
        try:
            await self._supervisor.offer(f"tcp://{socket.gethostname()}:{app.wyoming.port}")
        except SupervisorError as error:
            self._report(f"Home Assistant cannot offer this add-on yet. {error} Trying again.")
        else:
            self._offered = True
            _LOGGER.info("Offered to Home Assistant: see Settings > Devices & services")

    async def _find_listener(self, app: App) -> None:
        with suppress(SupervisorError):  # Also the answer when Whisper is not installed.
            if not app.listening.found and (uri := await self._supervisor.whisper()):
                app.listening.offer(uri)

    async def _completed(self, known: Settings) -> Settings:
        """What the Supervisor cannot tell just now stays as it was: a broker may be restarting."""
        if not known.ha_url:
            return known
        broker, clip_url = await asyncio.gather(self._broker(), self._clip_url())
        _, port = split_address(known.clip_address)
        inner_url = f"http://{socket.gethostname()}:{port}"  # Home Assistant itself reaches this.
        found = {"mqtt": broker or known.mqtt, "clip_url": clip_url or known.clip_url or inner_url}
        return known.model_copy(update=found)

    async def _broker(self) -> SecretStr | None:
        if self._given.mqtt:
            return self._given.mqtt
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
        if self._given.clip_url:
            return self._given.clip_url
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


def _is_speaking(app: App) -> bool:
    """Opening the server again would cut a reply, a job or an announcement short."""
    return app.service.is_busy or app.announcer.overall().speaking
