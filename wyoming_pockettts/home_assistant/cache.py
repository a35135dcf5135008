"""Empties Home Assistant's speech cache when it may hold what we would no longer say.

Its key has nothing of our settings, and it never expires. It can only be emptied whole, with the
audio of paid engines, so we remember what we gave it and leave it alone while that is right.
"""

import asyncio
import logging
import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

from wyoming_pockettts.announce.names import state_file
from wyoming_pockettts.home_assistant.client import HomeAssistant, HomeAssistantError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.marks import Given, Marks
from wyoming_pockettts.system.stored import StoredFile
from wyoming_pockettts.voices.catalog import VoiceCatalog

_LOGGER = logging.getLogger(__name__)

CHECK_SECONDS = 2.0
SETTLE_SECONDS = 4.0  # For the rest of a burst of changes.
ENTITY_SECONDS = 10.0
FILLED_SECONDS = 3600.0  # A slow machine fills many replies with silence.
SAVING_SECONDS = 2.0  # Home Assistant converts a reply before it saves it.
MAX_GIVEN = 500
_UNKNOWN = Given(None, None, "", as_asked=True, filled=False)  # It is always stale.


@dataclass
class _Memory:
    """`given` has the clock's time of each, and `entities` are the ids that we speak under."""

    began: float = field(default_factory=time.time)
    entities: set[str] = field(default_factory=set)
    given: dict[Given, float] = field(default_factory=dict)

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> "_Memory":
        given = {Given(**each): -math.inf for each in stored["given"]}
        return cls(float(stored["began"]), set(stored["entities"]), given)

    def as_json(self) -> dict[str, Any]:
        given = [vars(each) for each in self.given]
        return {"began": self.began, "entities": sorted(self.entities), "given": given}


class SpeechCache:
    """It remembers while Home Assistant is away, and over a restart."""

    def __init__(
        self, ha: HomeAssistant, settings: Settings, marks: Marks, voices: VoiceCatalog
    ) -> None:
        self._ha, self._marks, self._voices = ha, marks, voices
        self._file = StoredFile(state_file(settings, "given.json"), disposable=True)
        self._memory = _Memory()
        self._stored: object = None
        self._storing = asyncio.Lock()
        self._filled_cleared_at = -math.inf

    async def run(self) -> None:
        remembered = await asyncio.to_thread(self._file.read, _Memory.parse)
        self._memory = remembered or self._memory
        await self._store()
        await asyncio.gather(self._remember(), self._clear_when_stale(), self._find_us())

    async def _remember(self) -> None:
        while True:
            for given in await self._marks.given.take():
                self._note(given)
            await self._store()

    def _note(self, given: Given) -> None:
        known = given in self._memory.given or len(self._memory.given) < MAX_GIVEN
        self._memory.given[given if known else _UNKNOWN] = time.monotonic()

    async def _store(self) -> None:
        async with self._storing:
            if (content := self._memory.as_json()) != self._stored:
                self._stored = content
                try:
                    await asyncio.to_thread(self._file.write, content)
                except OSError as error:
                    _LOGGER.warning("Cannot write %s: %s", self._file.path, error.strerror)

    async def _is_stale(self) -> bool:
        mind_filled = time.monotonic() - self._filled_cleared_at >= FILLED_SECONDS
        for given in list(self._memory.given):
            if await self._marks.is_stale(given if mind_filled else replace(given, filled=False)):
                return True
        return False

    async def _clear_when_stale(self) -> None:
        while await self._ha.connected.wait():
            if await self._is_stale():
                await asyncio.sleep(SETTLE_SECONDS)
                if await self._is_stale():
                    await self._clear()
            await asyncio.sleep(CHECK_SECONDS)

    async def _clear(self) -> None:
        began = time.monotonic()
        try:
            await self._ha.call("tts.clear_cache", {})
        except HomeAssistantError as error:
            _LOGGER.debug("Home Assistant's speech cache must wait. %s", error)
            return
        _LOGGER.info("Cleared Home Assistant's speech cache, which held audio that has changed")
        given = self._memory.given
        if any(each.filled for each in given):
            self._filled_cleared_at = began
        self._memory.given = {g: at for g, at in given.items() if at > began - SAVING_SECONDS}
        await self._store()

    async def _find_us(self) -> None:
        while await self._ha.connected.wait():
            try:
                names = {voice.name for voice in await self._voices.listing()}
                for engine in (await self._ha.command("tts/engine/list"))["providers"]:
                    await self._look_at(engine["engine_id"], engine["supported_languages"], names)
            except HomeAssistantError as error:  # It has no speech engine yet.
                _LOGGER.debug("Cannot list Home Assistant's speech engines. %s", error)
            await asyncio.sleep(ENTITY_SECONDS)

    async def _look_at(self, entity_id: str, languages: list[str], names: set[str]) -> None:
        """The cache is kept by entity id, and Piper or an earlier release may have had ours.

        Home Assistant does not tell an entity's address, so ours is known by its voices.
        """
        if not (entity_id.startswith("tts.") and languages):
            return
        answer = await self._ha.command(
            "tts/engine/voices", engine_id=entity_id, language=languages[0]
        )
        offered = {voice["voice_id"] for voice in answer["voices"] or ()}
        if len(offered - names) > len(offered & names):
            self._memory.entities.discard(entity_id)
        elif offered and entity_id not in self._memory.entities:
            entry = await self._ha.command("config/entity_registry/get", entity_id=entity_id)
            is_new = entry.get("created_at", 0) >= self._memory.began
            if not (is_new and entity_id.startswith("tts.pockettts")):
                self._note(_UNKNOWN)
            self._memory.entities.add(entity_id)
        await self._store()
