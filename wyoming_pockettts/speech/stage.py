"""What all requests share, and how a voice gets an engine: its own, or the standby's."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace

from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.engines.base import Model, VoiceSource
from wyoming_pockettts.engines.hub.model import UNKNOWN_KIND
from wyoming_pockettts.engines.piper import model as piper
from wyoming_pockettts.errors import ModelError, NotFoundError
from wyoming_pockettts.models.pool import Loaded, ModelPool
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.cache import AudioCache
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.text.rules import TextRules
from wyoming_pockettts.threads import Workers
from wyoming_pockettts.voices.catalog import Casting
from wyoming_pockettts.voices.menu import Voice, make_voice
from wyoming_pockettts.voices.store.library import VoiceLibrary

_LOGGER = logging.getLogger(__name__)

_RECENT_NOTICES = 10


@dataclass(frozen=True)
class Performer:
    """A voice with its model loaded. `notice` says so if the standby has stepped in."""

    voice: Voice
    model: Model
    loaded: Loaded
    asked_for: str
    notice: str | None = None

    @property
    def lane(self) -> tuple[str, VoiceSource]:
        """Those who wait for the same clone or download share one of the planners."""
        return self.model.name, self.voice.source


class Stage:
    """The parts that a request needs. Making it blocks; then use it from the event loop."""

    def __init__(self, settings: Settings, models: Sequence[Model]) -> None:
        self.settings = settings
        self.models = {model.name: model for model in models}
        self.rules = TextRules(settings.lexicon_file)
        self.chimes = Chimes(settings.chimes_folder)
        self.library = VoiceLibrary(settings)
        self.cache = AudioCache(settings)
        self.metrics = Metrics()
        self.casting = Casting(settings, self.models, self.library)
        self.pool = ModelPool(settings.memory_budget_mb * 2**20, self.casting.refresh_soon)
        self.planners = Workers(settings.max_requests)
        self.notices: deque[str] = deque(maxlen=_RECENT_NOTICES)
        self._has_standby = settings.standby and piper.is_installed()
        self._standbys: dict[str, Model | None] = {}

    async def close(self) -> None:
        await self.pool.close()
        await self.casting.close()
        self.planners.close()

    async def await_voices(self) -> None:
        """A repository's voices are known only once it is downloaded. Raises ModelError."""
        model = next(iter(self.models.values()))
        if model.kind == UNKNOWN_KIND:
            async with self.pool.use(model):
                await self.casting.refresh()

    def default_model(self) -> Model:
        with suppress(NotFoundError):
            return self.models[self.casting.default().model]
        return next(iter(self.models.values()))

    def notify(self, notice: str) -> None:
        """Tell the log and the status that something other than what was asked for happened."""
        _LOGGER.warning("%s", notice)
        if notice in self.notices:
            self.notices.remove(notice)
        self.notices.append(notice)

    def standby_for(self, model: Model) -> Model | None:
        """The Piper model that speaks for `model`, if that cannot be loaded."""
        if not (self._has_standby and model.kind == "pocket" and self.pool.failure(model)):
            return None
        language = model.languages[0]
        if language not in self._standbys:
            self._standbys[language] = piper.default_model(language, self.settings)
        return self._standbys[language]

    @asynccontextmanager
    async def engage(self, voice: Voice) -> AsyncIterator[Performer]:
        """Keep the voice's model loaded for the block. Raises ModelError."""
        model = self.models[voice.model]
        async with AsyncExitStack() as stack:
            performer = None
            if self.standby_for(model):
                self.pool.retry_if_due(model)
            else:
                try:
                    loaded = await stack.enter_async_context(self.pool.use(model))
                    performer = Performer(voice, model, loaded, voice.name)
                except ModelError:
                    if not self.standby_for(model):
                        raise
            yield performer or await self._engage_standby(voice, model, stack)

    async def _engage_standby(self, voice: Voice, model: Model, stack: AsyncExitStack) -> Performer:
        standby, cause = self.standby_for(model) or model, self.pool.failure(model)
        try:
            loaded = await stack.enter_async_context(self.pool.use(standby))
        except ModelError as error:
            raise ModelError(f"{cause} The standby failed too. {error}") from error
        preset = (await asyncio.to_thread(standby.presets))[0]
        # Speed and volume carry over; a temperature means something else to another engine.
        details = voice.details.model_copy(update={"temperature": None})
        stand_in = make_voice(preset.name, standby, VoiceSource(preset=preset.name))
        notice = f"The Piper standby {standby.name} speaks, as {model.name} cannot be loaded."
        return Performer(replace(stand_in, details=details), standby, loaded, voice.name, notice)
