"""Keeps the models ready: loads them unasked, tries again, and fills the cache at start."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.errors import ModelError, PocketTTSError
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.models.selection import ServedModels
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.sentences import Sentences
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.text.segments import Sentence
from wyoming_pockettts.voices.catalog import VoiceCatalog
from wyoming_pockettts.voices.resolver import VoiceResolver

_LOGGER = logging.getLogger(__name__)

REVIEW_SECONDS = 60.0  # A container's cores and quota can change while it runs.
_SAMPLE = "Use 1 kWh, 2:30."  # It is only planned, which loads the text rules and the voice.


@dataclass
class WarmUp:
    """`phrases` are the lines to cache."""

    models: ServedModels
    pool: ModelPool
    catalog: VoiceCatalog
    resolver: VoiceResolver
    sentences: Sentences
    service: SpeechService
    phrases: Sequence[str]

    async def run(self) -> None:
        """Never ends."""
        changed, warm = asyncio.Event(), set[str]()
        self.pool.changed.add(changed.set)
        self.models.changed.add(changed.set)
        while True:
            changed.clear()
            await self.catalog.refresh()
            with suppress(PocketTTSError):
                await self.catalog.find()  # If the default is a new recording, this checks it.
            warm = {name for name in warm if self.pool.has_loaded(self.models[name])}
            # One at a time, as a build takes all cores.
            cold = [model for model in self._due() if model.name not in warm]
            warmed = {model.name for model in cold if await self._warm(model)}
            warm |= warmed
            if (default := self.catalog.default_model()).name in warm:
                if warmed - {default.name}:
                    await self._warm(default)  # The others may have pushed it out of memory.
                await self.models.review()
                if self.phrases and self.catalog.default_model() is default:
                    await self._cache_phrases()
            failed = [model for model in self.models.values() if self.pool.failure(model)]
            waits = [wait for model in failed if (wait := self.pool.retry_if_due(model))]
            with suppress(TimeoutError):
                async with asyncio.timeout(min([REVIEW_SECONDS, *waits])):
                    await changed.wait()

    def _due(self) -> list[Model]:
        """Whoever can speak soonest comes first."""
        default = self.catalog.default_model()
        old = self.models.predecessor_of(default)
        return list(dict.fromkeys(filter(None, (old, default, *self.models.awaited()))))

    async def _warm(self, model: Model) -> bool:
        """Load a model, or else its stand-in. True if there is no need to try again."""
        if model.name not in self.models:
            return False
        with suppress(ModelError):
            async with self.pool.use(model):
                pass
        try:
            if model.name in self.models:
                await self._prepare_voice(model)
        except PocketTTSError:
            pass  # Whoever asks for that voice is told.
        except Exception:
            _LOGGER.exception("Warming up %s failed", model.name)
        return self.pool.has_loaded(model)

    async def _prepare_voice(self, model: Model) -> None:
        await self.catalog.refresh()
        voice = self.catalog.default()
        if voice.model != model.name:
            voice = self.catalog.menu.default_for(None, model.name)
        async with self.resolver.load(self.resolver.answer_with(voice)) as loaded:
            rate = loaded.loaded.engine.sample_rate
            await self.sentences.plan(Sentence(_SAMPLE), loaded, Request(text=_SAMPLE), rate)

    async def _cache_phrases(self) -> None:
        phrases, self.phrases = self.phrases, []
        for number, phrase in enumerate(phrases, 1):
            try:
                if phrase.strip() and not phrase.lstrip().startswith("#"):
                    await self.service.synthesize(Request(text=phrase))
            except PocketTTSError as error:
                _LOGGER.warning("Line %d of the phrases was not cached. %s", number, error)
