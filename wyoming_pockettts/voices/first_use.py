"""Serves the voice or language of another of Piper's pipelines when it is first asked for."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from wyoming_pockettts.engines.base import Model, VoiceSource
from wyoming_pockettts.engines.first_use import FirstUseModels
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.models.selection import ServedModels
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.voices.catalog import VoiceCatalog, VoiceQuery
from wyoming_pockettts.voices.menu import Voice, make_voice

_LOGGER = logging.getLogger(__name__)

MAX_MODELS = 16  # Any client can name a voice, and each is a download.


class FirstUse:
    """Making it blocks; then use it from the event loop."""

    def __init__(
        self, settings: Settings, served: ServedModels, catalog: VoiceCatalog, pool: ModelPool
    ) -> None:
        self._served, self._catalog, self._pool = served, catalog, pool
        self._models = FirstUseModels(settings, next(iter(served.values())))
        self.locales = self._models.locales
        self._offers = {v.name: v for v in map(_own_voice, self._models.for_each_language())}
        self._tried: dict[str, Model] = {}

    def offers(self) -> list[Voice]:
        """A voice for each language that is not served yet. Home Assistant asks for no others."""
        spoken = self._catalog.menu.languages
        return [voice for voice in self._offers.values() if voice.languages[0] not in spoken]

    async def serve(self, query: VoiceQuery) -> VoiceQuery:
        """Add the model that `query` needs, if any. Returns what to ask the menu for."""
        name, menu = query.name or "", self._catalog.menu
        if not self._models.replaces_piper or query.model or query.source or menu.knows(name):
            return query
        if name in self._offers:
            language: str | None = self._offers[name].languages[0]
        elif name:
            language = await asyncio.to_thread(self._models.language_of, name)
        else:
            language = query.language and base_language(query.language)
        if not language:
            return query
        for found in await asyncio.to_thread(
            self._models.candidates, name, language, is_spoken=language in menu.languages
        ):
            if found.name not in self._tried and len(self._tried) >= MAX_MODELS:
                continue
            model = self._tried.setdefault(found.name, found)
            with suppress(ModelError):  # The next may do.
                async with self._pool.use(model):
                    _LOGGER.info("Serving %s, as %.100r is asked for", model.name, name or language)
                    await self._served.add(model)
                break
            _LOGGER.warning("%s", self._pool.failure(model))
        await self._catalog.refresh()
        menu = self._catalog.menu
        if language in menu.languages and not menu.knows(name):
            return replace(query, name=None, language=language)
        return query


def _own_voice(model: Model) -> Voice:
    preset = model.presets()[0]
    name = preset.name if preset.name == model.name else f"{preset.name}@{model.name}"
    voice = make_voice(name, model, VoiceSource(preset=preset.name))
    return replace(voice, description=preset.description)
