"""Loads the models at start, with all that a first sentence needs, and fills the cache."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.errors import ModelError, PocketTTSError
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.sentences import Sentences
from wyoming_pockettts.speech.status import Notices
from wyoming_pockettts.text.segments import Sentence
from wyoming_pockettts.voices.catalog import VoiceQuery
from wyoming_pockettts.voices.loader import VoiceLoader

_LOGGER = logging.getLogger(__name__)

_SAMPLE = "Use 1 kWh, 2:30."  # It is only planned, which loads the text rules and the voice.


@dataclass
class WarmUp:
    """`phrases` are the lines to cache, through `synthesize`."""

    loader: VoiceLoader
    sentences: Sentences
    notices: Notices
    phrases: list[str]
    synthesize: Callable[[Request], Awaitable[object]]
    review_size: Callable[[], Awaitable[None]]

    async def run(self, named: Iterable[Model]) -> None:
        """Ends once the default model and those named have all loaded."""
        catalog, pool = self.loader.catalog, self.loader.pool
        await catalog.refresh()
        with suppress(PocketTTSError):
            if notice := (await catalog.choose(VoiceQuery()))[1]:
                self.notices.add(notice)
        default = catalog.default_model()
        # One at a time, as a build takes all cores; the default last, so that it is kept.
        cold = [model for model in dict.fromkeys((default, *named)) if not await self._try(model)]
        if default not in cold:
            await self._finish()
        while cold := [model for model in cold if model.name in self.loader.models]:
            default_was_cold = default in cold
            await asyncio.sleep(min(pool.retry_if_due(model) for model in cold))
            cold = [model for model in cold if not await self._try(model)]
            if default_was_cold and default not in cold:
                await self._finish()

    async def _finish(self) -> None:
        try:
            await self.review_size()
        except (PocketTTSError, OSError) as error:
            _LOGGER.warning("The choice of a model size was not finished. %s", error)
        await self._try(self.loader.catalog.default_model())
        await self._cache_phrases()

    async def _try(self, model: Model) -> bool:
        """Load a model, or else its standby. True if there is no need to try again."""
        if model.name not in self.loader.models:
            return True
        with suppress(ModelError):
            async with self.loader.pool.use(model):
                pass
        try:
            await self._prepare_voice(model)
        except PocketTTSError:
            pass  # Whoever asks for that voice is told.
        except Exception:
            _LOGGER.exception("Warming up %s failed", model.name)
        return self.loader.pool.failure(model) is None

    async def _prepare_voice(self, model: Model) -> None:
        voice = self.loader.catalog.default()
        if voice.model != model.name:
            voice = self.loader.catalog.menu.default_for(None, model.name)
        async with self.loader.load(voice) as loaded:
            for notice in loaded.notices:
                if notice and notice not in self.notices.recent:
                    self.notices.add(notice)
            rate = loaded.loaded.engine.sample_rate
            await self.sentences.plan(Sentence(_SAMPLE), loaded, Request(text=_SAMPLE), rate)

    async def _cache_phrases(self) -> None:
        phrases, self.phrases = self.phrases, []
        for number, phrase in enumerate(phrases, 1):
            try:
                if phrase.strip() and not phrase.lstrip().startswith("#"):
                    await self.synthesize(Request(text=phrase, strict=False))
            except PocketTTSError as error:
                _LOGGER.warning("Line %d of cache_phrases was not cached. %s", number, error)
