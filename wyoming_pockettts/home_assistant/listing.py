"""Keeping the list of Home Assistant's speakers up to date."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from wyoming_pockettts.announce.targets.base import TargetError, TokenError
from wyoming_pockettts.home_assistant.client import HomeAssistant
from wyoming_pockettts.home_assistant.house import House

_LOGGER = logging.getLogger(__name__)
REFRESH_SECONDS = 600.0
FRESH_SECONDS = 5.0  # Neither unknown names nor a busy house can make us ask more often.
RETRY_SECONDS = 3.0
_PATIENCE_SECONDS = 2.0  # Messages behind the one that waits are held up too.


class Listing:
    """Asks at the start, now and then, after a change, and when a name is missing."""

    def __init__(self, api: HomeAssistant, on_change: Callable[[], None]) -> None:
        self.house = House()  # The last answer is kept.
        self.loaded = False
        self.error: TargetError | None = None
        self.reachable = asyncio.Event()  # Set while the last attempt has worked.
        self._api, self._on_change = api, on_change
        self._wanted = asyncio.Event()
        self._answered = asyncio.Event()
        self._fresh_until = 0.0
        self._soon: asyncio.TimerHandle | None = None
        self._outdated = False

    @property
    def problem(self) -> str | None:
        if self.error or self.loaded:
            return str(self.error) if self.error else None
        return "Home Assistant has not listed its speakers yet."

    async def run(self) -> None:
        # Home Assistant is often starting too, and adds its entities bit by bit.
        wait = FRESH_SECONDS
        while True:
            self._answered.clear()
            self._wanted.clear()
            await self._ask()
            self._answered.set()
            # Home Assistant may ban an address that keeps trying a wrong token.
            retry = None if isinstance(self.error, TokenError) else RETRY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(retry if self.error else wait):
                    await self._wanted.wait()
            wait = FRESH_SECONDS if self.error else min(2 * wait + 1, REFRESH_SECONDS)

    async def refresh(self) -> None:
        """Wait briefly for a new answer, unless a message has just done so."""
        clock = asyncio.get_running_loop().time
        if clock() < self._fresh_until:
            return
        if self._answered.is_set():
            self._answered.clear()
            self._wanted.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._answered.wait()
        self._fresh_until = clock() + FRESH_SECONDS

    def note_change(self) -> None:
        """Ask now, and once more a little later if further changes follow."""
        if self._soon is None:
            self._wanted.set()
            self._outdated = False
            self._soon = asyncio.get_running_loop().call_later(FRESH_SECONDS, self._catch_up)
        else:
            self._outdated = True

    def note_loss(self) -> None:
        """Another connection has broken. Asking again finds out why, and when it is back."""
        self.reachable.clear()
        self._wanted.set()

    def _catch_up(self) -> None:
        self._soon = None
        if self._outdated:
            self.note_change()

    async def _ask(self) -> None:
        try:
            self.house = await self._api.house(self.house)
        except TargetError as error:
            if str(error) != str(self.error):
                _LOGGER.warning("Cannot list Home Assistant's speakers. %s", error)
            self.error = error
            self.reachable.clear()
        else:
            self.loaded, self.error = True, None
            self.reachable.set()
            self._on_change()
