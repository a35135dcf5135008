"""Gives a voice its engine: that of its own model, or the standby's."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

from wyoming_pockettts.engines.base import Model, VoiceSource
from wyoming_pockettts.engines.hub.model import UNKNOWN_KIND
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.models.pool import Loaded, ModelPool
from wyoming_pockettts.voices.catalog import VoiceCatalog, VoiceQuery
from wyoming_pockettts.voices.menu import Voice, make_voice


@dataclass(frozen=True)
class LoadedVoice:
    """A voice with its model loaded. `notices` say how it differs from what was asked for."""

    voice: Voice
    model: Model
    loaded: Loaded
    asked_for: str
    notices: tuple[str | None, ...] = ()


@dataclass
class VoiceLoader:
    """Use it from the event loop only."""

    models: Mapping[str, Model]
    catalog: VoiceCatalog
    pool: ModelPool

    @asynccontextmanager
    async def open(self, query: VoiceQuery) -> AsyncIterator[LoadedVoice]:
        """Choose a voice, and keep its model loaded for the block."""
        first = next(iter(self.models.values()))
        if first.kind == UNKNOWN_KIND:  # A repository's voices are known once it is downloaded.
            async with self.pool.use(first):
                await self.catalog.refresh()
        voice, notice = await self.catalog.choose(query)
        async with self.load(voice) as loaded:
            yield replace(loaded, notices=(notice, *loaded.notices))

    @asynccontextmanager
    async def load(self, voice: Voice) -> AsyncIterator[LoadedVoice]:
        """Keep the voice's model loaded for the block. Raises ModelError."""
        model = self.models[voice.model]
        async with AsyncExitStack() as stack:
            own = None
            if self.pool.standby_for(model):
                self.pool.retry_if_due(model)
            else:
                try:
                    loaded = await stack.enter_async_context(self.pool.use(model))
                    own = LoadedVoice(voice, model, loaded, voice.name)
                except ModelError:
                    if not self.pool.standby_for(model):
                        raise
            yield own or await self._load_standby(voice, model, stack)

    async def _load_standby(self, voice: Voice, model: Model, stack: AsyncExitStack) -> LoadedVoice:
        standby, cause = self.pool.standby_for(model) or model, self.pool.failure(model)
        try:
            loaded = await stack.enter_async_context(self.pool.use(standby))
        except ModelError as error:
            raise ModelError(f"{cause} The standby failed too. {error}") from error
        preset = (await asyncio.to_thread(standby.presets))[0]
        # Speed and volume carry over; a temperature means something else to another engine.
        details = voice.details.model_copy(update={"temperature": None})
        other = make_voice(preset.name, standby, VoiceSource(preset=preset.name))
        maker = standby.attribution.name
        notice = f"The {maker} standby {standby.name} speaks, as {model.name} cannot be loaded."
        return LoadedVoice(replace(other, details=details), standby, loaded, voice.name, (notice,))
