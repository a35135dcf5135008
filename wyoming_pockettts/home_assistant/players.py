"""Home Assistant's players for announcements: the list of them, kept up to date."""

import asyncio
import logging
from contextlib import suppress
from typing import Self
from urllib.parse import unquote

from wyoming_pockettts.announce.floor_plan import DOMAINS, FloorPlan
from wyoming_pockettts.announce.names import state_file
from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.home_assistant.client import (
    HomeAssistant,
    HomeAssistantError,
    Json,
    TokenError,
)
from wyoming_pockettts.home_assistant.clips import Clips
from wyoming_pockettts.home_assistant.links import Links
from wyoming_pockettts.home_assistant.playing import EntityTarget, PlayContext, as_target_errors
from wyoming_pockettts.home_assistant.registries import read_floor_plan
from wyoming_pockettts.home_assistant.restoring import Restorer
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.callbacks import Callbacks
from wyoming_pockettts.system.waits import Waits

_LOGGER = logging.getLogger(__name__)
FRESH_SECONDS = 5.0  # Neither unknown names nor a busy house can make us ask more often.
_LONGEST_SECONDS = 600.0
_PATIENCE_SECONDS = 2.0  # Messages behind the one that waits are held up too.
_REGISTRIES = ("entity", "device", "area", "floor", "label")
# Home Assistant sends a template's result only when it changes, which spares us all other states.
_AVAILABLE = "".join(
    f"{{{{ states.{domain} | rejectattr('state', 'eq', 'unavailable') "
    "| map(attribute='entity_id') | sort }}"
    for domain in DOMAINS
)


class Players:
    """Asks at each connect, after a change, now and then, and when a name is missing."""

    def __init__(self, ha: HomeAssistant, live: LiveSettings) -> None:
        self.plan = FloorPlan()  # The last answer is kept.
        self.changed: Callbacks[[]] = Callbacks()
        self.clips = Clips(live)
        self.links = Links(live, self.clips.base_url)
        self._ha = ha
        self._restorer = Restorer(ha, state_file(live.current, "volumes.json"))
        self._context = PlayContext(ha, live, self.clips, self._restorer)
        self._error: HomeAssistantError | None = None
        self._asking = asyncio.Lock()
        self._outdated = asyncio.Event()
        self._fresh_until = 0.0

    async def __aenter__(self) -> Self:
        await self._restorer.open()
        events = ["core_config_updated", "homeassistant_started"]
        events += (f"{name}_registry_updated" for name in _REGISTRIES)
        self._undo = [
            *(self._ha.on_event(event, self._note_change) for event in events),
            self._ha.subscribe(self._note_change, "render_template", template=_AVAILABLE),
            self._ha.on_connect(self._follow),
            self._ha.on_connect(self.links.keep_sweeping),
        ]
        return self

    async def __aexit__(self, *_: object) -> None:
        for undo in self._undo:
            undo()
        await self._restorer.close()

    @property
    def error(self) -> PocketTTSError | None:
        error = self._error if self._ha.connected.is_set() else self._ha.error
        if error or self.plan.listed:
            return error
        return HomeAssistantError("Home Assistant has not listed its speakers yet.")

    @property
    def expected(self) -> bool:
        return not self.plan.complete and not isinstance(self._ha.error, TokenError)

    async def refresh(self) -> None:
        """Wait briefly for a new answer, unless a message has just done so."""
        clock = asyncio.get_running_loop().time
        if clock() >= self._fresh_until:
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._ask()
            except TimeoutError:
                self._outdated.set()
            self._fresh_until = clock() + FRESH_SECONDS

    def target(self, entity_id: str) -> EntityTarget:
        return EntityTarget(entity_id, self, self._context)

    async def media(self, media_id: str, max_bytes: int) -> bytes:
        found = await self._ha.command("media_source/resolve_media", media_content_id=media_id)
        if not found["url"].startswith("/media/") or ".." in unquote(found["url"]).split("/"):
            raise HomeAssistantError("It is not in Home Assistant's media folder.")
        if "authSig=" not in found["url"]:  # Fetching it would count as a failed login.
            raise HomeAssistantError("Home Assistant gives out no file with a ? in its name.")
        return await self._ha.download(found["url"], max_bytes)

    async def is_occupied(self, area: str | None) -> bool:
        """Whether any sensor of occupancy, presence or motion in the area is on just now."""
        with as_target_errors():
            if not self.plan.listed:
                raise self.error or TokenError
            states = [await self._ha.state(s) for s in self.plan.sensors.get(area or "", ())]
        return any(state and state["state"] == "on" for state in states)

    def _note_change(self, _: Json) -> None:
        self._outdated.set()

    async def _follow(self) -> None:
        # Home Assistant is often starting too, and adds its entities bit by bit.
        waits = Waits(FRESH_SECONDS, _LONGEST_SECONDS)
        await self._ask()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(FRESH_SECONDS if self._error else waits.next()):
                    await self._outdated.wait()
            await self._ask()
            await asyncio.sleep(FRESH_SECONDS)

    async def _ask(self) -> None:
        async with self._asking:
            self._outdated.clear()
            try:
                plan, self._error = await read_floor_plan(self._ha, self.plan), None
            except HomeAssistantError as error:
                # The connection reports its own loss.
                if self._ha.connected.is_set() and str(error) != str(self._error):
                    _LOGGER.warning("Home Assistant's speakers cannot be listed. %s", error)
                self._error = error
            else:
                if plan != self.plan:
                    self.plan = plan
                    self.changed()
