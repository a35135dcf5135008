"""All that announcements use of one Home Assistant."""

import asyncio
import logging
from collections.abc import Callable

from wyoming_pockettts.announce.names import state_file
from wyoming_pockettts.announce.targets.base import TokenError
from wyoming_pockettts.home_assistant.client import HomeAssistant
from wyoming_pockettts.home_assistant.clips import Clips
from wyoming_pockettts.home_assistant.house import House
from wyoming_pockettts.home_assistant.listing import Listing
from wyoming_pockettts.home_assistant.restoring import Restorer
from wyoming_pockettts.home_assistant.status import HomeStatus
from wyoming_pockettts.home_assistant.target import EntityTarget
from wyoming_pockettts.settings import Settings

_LOGGER = logging.getLogger(__name__)
_NOT_ADMIN = (
    "Home Assistant lets only administrators follow events, so pockettts_say does nothing. "
    "Give an administrator's token with --ha-token."
)


class Home:
    """Nothing is asked of Home Assistant before `open`."""

    def __init__(self, settings: Settings, clips: Clips, on_change: Callable[[], None]) -> None:
        assert settings.ha_access  # noqa: S101 - there is no Home without it
        self.clips, self.timeout = clips, settings.target_timeout
        self.api = HomeAssistant(*settings.ha_access, self.timeout)
        self.listing = Listing(self.api, on_change)
        self.restorer = Restorer(self.api, state_file(settings, "volumes.json"))
        self._events_allowed = True

    async def open(self) -> None:
        await self.restorer.open()
        self._following = asyncio.create_task(self.listing.run(), name="listing speakers")

    async def close(self) -> None:
        self._following.cancel()
        await self.restorer.close()
        await asyncio.wait([self._following], timeout=0.3)

    def status(self) -> HomeStatus:
        if error := self.listing.error:
            refused = isinstance(error, TokenError)
            return HomeStatus("token_refused" if refused else "unreachable", str(error))
        if not self._events_allowed:
            return HomeStatus("not_admin", _NOT_ADMIN)
        return HomeStatus("connected" if self.listing.loaded else "connecting")

    def note_events(self, *, allowed: bool) -> None:
        if self._events_allowed and not allowed:
            _LOGGER.warning(_NOT_ADMIN)
        self._events_allowed = allowed

    def target(self, entity_id: str) -> EntityTarget:
        return EntityTarget(entity_id, self)

    async def known_house(self) -> House:
        """A message from the journal may have its turn before the first listing is in."""
        if not self.listing.loaded:
            await self.listing.refresh()
        return self.listing.house

    async def is_occupied(self, area: str | None) -> bool:
        """Whether any sensor of occupancy, presence or motion in the area is on just now."""
        sensors = self.listing.house.sensors.get(area or "", ())
        states = await asyncio.gather(*map(self.api.state, sensors), return_exceptions=True)
        errors = [state for state in states if isinstance(state, BaseException)]
        if errors and len(errors) == len(states):
            raise errors[0]
        return any(state["state"] == "on" for state in states if isinstance(state, dict))
