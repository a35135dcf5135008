"""Changing the voice library so that what is stored can really be spoken."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.threads import in_own_thread
from wyoming_pockettts.voices.catalog import VoiceCatalog
from wyoming_pockettts.voices.menu import Voice, VoiceMenu
from wyoming_pockettts.voices.store.library import StoredVoice, VoiceDetails, VoiceLibrary


@dataclass
class VoiceEditor:
    """Use it from the event loop only."""

    models: Mapping[str, Model]
    library: VoiceLibrary
    catalog: VoiceCatalog
    pool: ModelPool

    async def add(
        self, name: str, file: Path | bytes | None, details: VoiceDetails, *, replace: bool
    ) -> Voice:
        """After an error, an old voice of that name is as it was. So it is if cancelled early."""
        loop, abandoned = asyncio.get_running_loop(), False

        def vet(draft: StoredVoice) -> None:
            asyncio.run_coroutine_threadsafe(self._prepare(self._voice_of(draft)), loop).result()
            if abandoned:
                raise asyncio.CancelledError

        try:
            stored = await in_own_thread(
                lambda: self.library.add(name, file, details, replace=replace, vet=vet)
            )
        finally:
            abandoned = True
        return await self._find(stored.name)

    async def update(self, name: str, details: VoiceDetails) -> Voice:
        """Change the details that were given."""
        stored = await asyncio.to_thread(self.library.update, name, details, vet=self._voice_of)
        return await self._find(stored.name)

    async def export(self, name: str, path: Path) -> None:
        """Write a voice's state in its engine's own format."""
        voice = await self._find(name)
        async with self.pool.use(self.models[voice.model]) as loaded:
            try:
                await in_own_thread(lambda: loaded.engine.export(voice.source, path))
            except OSError as error:
                raise SettingsError(f"Cannot write {path}: {error.strerror}.") from error

    def _voice_of(self, draft: StoredVoice) -> Voice:
        return VoiceMenu(self.models, []).variants_of(draft)[0]

    async def _prepare(self, voice: Voice) -> None:
        async with self.pool.use(self.models[voice.model]) as loaded:
            await in_own_thread(lambda: loaded.engine.prepare(voice.source))

    async def _find(self, name: str) -> Voice:
        await self.catalog.refresh()
        return self.catalog.menu.find(name)
