"""Keeping the list of Home Assistant's speakers up to date."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from wyoming_pockettts.announce.home_assistant.house import House
from wyoming_pockettts.announce.targets.base import TargetError, TokenError

if TYPE_CHECKING:
    from wyoming_pockettts.announce.home_assistant.client import HomeAssistant

_LOGGER = logging.getLogger(__name__)
REFRESH_SECONDS = 600.0
FRESH_SECONDS = 5.0  # Messages to unknown names cannot make us ask more often.
_PATIENCE_SECONDS = 2.0  # Messages behind the one that waits are held up too.


class Listing:
    """Asks at the start, now and then, and when a name is missing. The last answer is kept."""

    def __init__(self, api: "HomeAssistant", on_change: Callable[[House], None]) -> None:
        self.loaded = False
        self.problem: str | None = "Home Assistant has not listed its speakers yet."
        self._api, self._on_change = api, on_change
        self._wanted = asyncio.Event()
        self._answered = asyncio.Event()
        self._fresh_until = 0.0

    async def run(self) -> None:
        # Home Assistant is often starting too, and adds its entities bit by bit.
        wait = FRESH_SECONDS
        while True:
            self._answered.clear()
            error = await self._ask()
            self._answered.set()
            self._wanted.clear()
            if error:
                wait = min(wait, 60)
            with suppress(TimeoutError):
                # Home Assistant may ban an address that keeps trying a wrong token.
                async with asyncio.timeout(None if isinstance(error, TokenError) else wait):
                    await self._wanted.wait()
            wait = min(2 * wait + 1, REFRESH_SECONDS)

    async def refresh(self) -> None:
        """Wait briefly for a new answer, unless a message has just done so."""
        clock = asyncio.get_running_loop().time
        if clock() < self._fresh_until:
            return
        self._answered.clear()
        self._wanted.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._answered.wait()
        self._fresh_until = clock() + FRESH_SECONDS

    async def _ask(self) -> TargetError | None:
        try:
            house = await self._api.house()
        except TargetError as error:
            if str(error) != self.problem:
                _LOGGER.warning("Cannot list Home Assistant's speakers. %s", error)
            self.problem = str(error)
            return error
        self.loaded, self.problem = True, None
        self._on_change(house)
        return None
