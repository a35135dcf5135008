"""Changing the voice library so that what is stored can really be spoken."""

import asyncio
import dataclasses
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.system.threads import in_own_thread
from wyoming_pockettts.voices.catalog import VoiceCatalog
from wyoming_pockettts.voices.menu import Voice, VoiceMenu, restated
from wyoming_pockettts.voices.store.details import name_key
from wyoming_pockettts.voices.store.library import StoredVoice, VoiceDetails, VoiceLibrary

_CANCEL_CHECK_SECONDS = 0.05


@dataclass
class VoiceEditor:
    """Use it from the event loop only."""

    live: LiveSettings
    models: Mapping[str, Model]
    library: VoiceLibrary
    catalog: VoiceCatalog
    pool: ModelPool

    async def add(
        self,
        name: str,
        file: Path | bytes | None,
        details: VoiceDetails,
        *,
        replace: bool = False,
        check_speech: bool = True,
    ) -> Voice:
        """Store a voice, once a served model has shown that it can be it.

        After an error, or if this is cancelled, an old voice of that name is as it was.
        """
        loop, abandoned = asyncio.get_running_loop(), threading.Event()

        def vet(draft: StoredVoice) -> None:
            voice = self._voice_of(draft, details.language)
            if not draft.details.base:  # A variant needs nothing that its base does not.
                trial = asyncio.run_coroutine_threadsafe(self._prepare(voice), loop)
                while not (abandoned.is_set() or wait([trial], _CANCEL_CHECK_SECONDS).done):
                    pass
                if abandoned.is_set():
                    trial.cancel()
                trial.result()
            if abandoned.is_set():
                raise CancelledError

        def store() -> StoredVoice:
            try:
                return self.library.add(
                    name, file, details, replace=replace, check_speech=check_speech, vet=vet
                )
            except CancelledError:
                self.library.forget_the_departed()  # Its state may just have been made.
                raise

        try:
            stored = await in_own_thread(store)
        finally:
            abandoned.set()
        return dataclasses.replace(await self._find(stored.name), warnings=stored.warnings)

    async def require(self, name: str) -> None:
        """Raise NotFoundError unless the user has a voice of that name."""
        await asyncio.to_thread(self.library.require, name)

    async def update(self, name: str, details: VoiceDetails) -> Voice:
        """Change the details that were given."""
        vet = partial(self._voice_of, language=details.language)
        stored = await asyncio.to_thread(self.library.update, name, details, vet=vet)
        return await self._find(stored.name)

    async def remove(self, name: str) -> None:
        """Delete a voice, usable or not. It is no longer the default, unless a preset is left."""
        await asyncio.to_thread(self.library.remove, name)
        await self.catalog.refresh()
        chosen = self.live.chosen_voice or ""
        is_chosen = name_key(chosen.partition("@")[0]) == name_key(name)
        if is_chosen and not self.catalog.menu.knows(chosen):
            await self.live.choose_voice(None)
            await self.catalog.refresh()

    async def export(self, name: str, path: Path) -> None:
        """Write a voice's state in its engine's own format."""
        voice = await self._find(name)
        async with self.pool.use(self.models[voice.model]) as loaded:
            try:
                await in_own_thread(lambda: loaded.engine.export(voice.source, path))
            except OSError as error:
                raise SettingsError(
                    f"Cannot write {path}: {error.strerror}.", "Choose another file."
                ) from error

    def _voice_of(self, draft: StoredVoice, language: str | None) -> Voice:
        """Raises VoiceError if no model can be it, or none of those that speak `language`."""
        voice = VoiceMenu(self.models, []).variants_of(draft)[0]
        if language and (code := base_language(language)) not in voice.languages:
            for model in self.models.values():
                if code in model.languages and (why := model.refusal(voice.source)):
                    raise restated(why, f"{model.name} cannot speak in this voice.")
        return voice

    async def _prepare(self, voice: Voice) -> None:
        async with self.pool.use(self.models[voice.model]) as loaded:
            await in_own_thread(lambda: loaded.engine.prepare(voice.source))

    async def _find(self, name: str) -> Voice:
        await self.catalog.refresh()
        return await self.catalog.find(name)
