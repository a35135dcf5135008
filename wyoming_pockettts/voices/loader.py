"""Gives a voice its engine: that of its own model, or the standby's."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace

from wyoming_pockettts.engines.base import Model, VoiceSource
from wyoming_pockettts.engines.hub.model import UNKNOWN_KIND
from wyoming_pockettts.errors import ModelError, NotFoundError, RequestError, VoiceError
from wyoming_pockettts.models.pool import Loaded, ModelPool
from wyoming_pockettts.voices.catalog import VoiceCatalog, VoiceQuery
from wyoming_pockettts.voices.first_use import FirstUse
from wyoming_pockettts.voices.menu import Voice, make_voice
from wyoming_pockettts.voices.preparing import VoicePreparer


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
    preparer: VoicePreparer
    first_use: FirstUse

    @asynccontextmanager
    async def open(self, query: VoiceQuery) -> AsyncIterator[LoadedVoice]:
        """Choose a voice, and keep its model loaded for the block."""
        query = await self.first_use.serve(query)
        failure = await self._await_repository(query)
        try:
            voice, notice = await self.catalog.choose(query)
        except (NotFoundError, VoiceError) as error:
            if failure:
                raise failure from error
            raise
        insist = query.strict and bool(query.name or query.model or query.source)
        async with AsyncExitStack() as stack:
            try:
                loaded = await stack.enter_async_context(self.load(voice, insist=insist))
            except ModelError as error:
                if insist or (other := self._on_another_model(voice)) is None:
                    raise
                loaded = await stack.enter_async_context(self.load(other))
                notice = f"{error} {other.name!r} speaks instead."
            yield replace(loaded, notices=(notice, *loaded.notices))

    @asynccontextmanager
    async def load(self, voice: Voice, *, insist: bool = False) -> AsyncIterator[LoadedVoice]:
        """Keep the voice's model loaded for the block. Raises ModelError.

        If the voice cannot be made, a preset speaks for it, unless the caller insists.
        """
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
            if own is None:
                yield await self._load_standby(voice, model, stack)
            else:
                yield await self.prepared(own, insist=insist)

    async def prepared(self, loaded: LoadedVoice, *, insist: bool = False) -> LoadedVoice:
        """The voice once it is made, or else a preset of its model."""
        voice, model = loaded.voice, loaded.model
        if not (voice.stored or voice.source.preset):
            return loaded  # It came with the request, which fails if it cannot be made.
        error = await self.preparer.prepare(voice, await_retry=insist)
        if error is None:
            return loaded
        presets = [] if insist else await asyncio.to_thread(model.presets)
        if not presets or presets[0].name == voice.source.preset:
            raise error.with_traceback(None)
        name = presets[0].name
        other = replace(make_voice(name, model, VoiceSource(preset=name)), details=voice.details)
        notice = f"The voice {voice.name!r} cannot be made, so {name!r} speaks instead. {error}"
        return replace(loaded, voice=other, notices=(*loaded.notices, notice))

    def default_problem(self) -> str | None:
        """Why the default voice cannot speak although its model can."""
        with suppress(NotFoundError):
            if error := self.preparer.failure(voice := self.catalog.default()):
                return f"The default voice {voice.name!r} cannot be made. {error}"
        return None

    def _on_another_model(self, voice: Voice) -> Voice | None:
        """The same voice, or else one of its language, on a model that has not failed."""
        menu, language = self.catalog.menu, voice.languages[0]
        for model in self.models.values():
            if language in model.languages and not self.pool.failure(model):
                with suppress(RequestError):
                    return menu.find(voice.name, model.name)
                with suppress(RequestError):
                    return menu.default_for(language, model.name)
        return None

    async def _await_repository(self, query: VoiceQuery) -> ModelError | None:
        """A repository's voices are known once it is downloaded. Returns why that failed."""
        model = self.models.get(query.model or "") or next(iter(self.models.values()))
        if model.kind != UNKNOWN_KIND:
            return None
        with suppress(RequestError):
            if query.name and self.catalog.menu.find(query.name, query.model):
                return None
        if (failure := self.pool.failure(model)) and self.catalog.menu.listing():
            self.pool.retry_if_due(model)  # Those who can speak do not wait for another try.
            return ModelError(failure)
        try:
            async with self.pool.use(model):
                await self.catalog.refresh()
        except ModelError as error:
            return error
        return None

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
