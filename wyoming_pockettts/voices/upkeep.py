"""Follows the voices folder behind live speech: clones what is new, and forgets what has gone."""

import asyncio
import logging
import shutil
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.registry import family_of
from wyoming_pockettts.errors import NotFoundError
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.models.scheduler import Admission
from wyoming_pockettts.system.threads import in_own_thread
from wyoming_pockettts.voices.catalog import VoiceCatalog
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.resolver import VoicePreparer
from wyoming_pockettts.voices.store.folder import VoiceFile
from wyoming_pockettts.voices.store.library import VoiceLibrary

_LOGGER = logging.getLogger(__name__)

POLL_SECONDS = 5.0
_LONGEST_WAIT_FOR_QUIET = 60.0
# A state takes up to 20 MB, or 75 on a large model. With less room, each waits for its first use.
_LEAST_FREE_BYTES = 2**30


@dataclass
class VoiceUpkeep:
    """Use it from the event loop only."""

    library: VoiceLibrary
    catalog: VoiceCatalog
    preparer: VoicePreparer
    models: Mapping[str, Model]
    pool: ModelPool
    admission: Admission
    data_folder: Path
    _swept: list[VoiceFile] | None = None
    _tried: set[Hashable] = field(default_factory=set)

    async def run(self) -> None:
        catalog, renewed = self.catalog, asyncio.Event()
        catalog.changed.add(renewed.set)
        await catalog.refresh()
        while True:
            renewed.clear()
            try:
                if await self._do_one_thing():
                    continue
            except Exception:
                _LOGGER.exception("Keeping the voices current failed")
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await renewed.wait()
            await catalog.refresh_if_changed()

    async def _do_one_thing(self) -> bool:
        catalog, preparer = self.catalog, self.preparer
        if (files := self.library.index.files) not in (None, self._swept):
            # A sentence that is being spoken may still need the state of a replaced recording.
            await self.admission.wait_for_quiet(_LONGEST_WAIT_FOR_QUIET)
            await in_own_thread(self.library.forget_the_departed)
            self._swept = files
            return True
        with suppress(NotFoundError):
            if preparer.failure(default := catalog.default()) and self._is_loaded(default):
                await preparer.prepare(default)
        clones = {preparer.identity(v): v for v in catalog.menu.listing() if self._keeps_state(v)}
        self._tried &= clones.keys()
        for key, voice in clones.items():
            if key not in self._tried and self._is_loaded(voice):
                if (await asyncio.to_thread(shutil.disk_usage, self.data_folder)).free < (
                    _LEAST_FREE_BYTES
                ):
                    break
                await self.admission.wait_for_quiet(_LONGEST_WAIT_FOR_QUIET)
                self._tried.add(key)
                await preparer.prepare(voice)
                await catalog.refresh_if_changed()
                return True
        return False

    def _keeps_state(self, voice: Voice) -> bool:
        model = self.models.get(voice.model)
        family = family_of(model) if model and voice.stored and voice.source.sample else None
        return bool(family and family.derived_states)

    def _is_loaded(self, voice: Voice) -> bool:
        """No model is loaded, and none pushed out, for a voice that nobody has asked for."""
        model = self.models.get(voice.model)
        return model is not None and self.pool.status(model).state == "ready"
