"""The speech service: the one way in for every door."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.registry import served_models
from wyoming_pockettts.errors import BusyError, ModelError, PocketTTSError
from wyoming_pockettts.files import check_writable, read_user_text
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.plan import text_language
from wyoming_pockettts.speech.reading import TextReader
from wyoming_pockettts.speech.request import Audio, Request
from wyoming_pockettts.speech.stage import Stage
from wyoming_pockettts.speech.status import Status, read_status
from wyoming_pockettts.speech.stream import Speech
from wyoming_pockettts.voices import editing as cloning
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.store.library import VoiceDetails

_LOGGER = logging.getLogger(__name__)

# A listing waits this long for new files to be checked; slower ones show the next time.
_LISTING_PATIENCE_SECONDS = 0.5


class SpeechService:
    """Speaks requests. Use it as an async context manager, from one event loop.

    Entering does not wait for a model. With `warm`, the named models load in the background
    and are tried again until they do; otherwise each loads when it is first asked for.
    """

    def __init__(
        self, settings: Settings, models: Sequence[Model] | None = None, *, warm: bool = True
    ) -> None:
        self.settings = settings
        self._given_models = models
        self._warm = warm
        self._tasks: list[asyncio.Task[None]] = []
        self._open_texts: set[TextReader] = set()

    async def __aenter__(self) -> Self:
        self._stage = stage = await asyncio.to_thread(self._open)
        self.models, self.metrics = stage.models, stage.metrics
        self.rules, self.chimes, self.library = stage.rules, stage.chimes, stage.library
        self.metrics.queue.set_function(lambda: len(self._open_texts))
        stage.casting.refresh_soon()
        if self._warm:
            self._tasks.append(asyncio.create_task(self._warm_up()))
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._stage.close()

    @asynccontextmanager
    async def speak(self, request: Request) -> AsyncIterator[Speech]:
        """Stream a request. Entering waits for the voice's model; leaving cancels what is left.

        Raises a PocketTTSError on entering or from the iteration.
        """
        began, speech, text = time.monotonic(), None, None
        self.metrics.requests.inc()
        try:
            self._admit()
            self._open_texts.add(text := self._read(request))
            await self._stage.await_voices()
            voice, notice = await self._stage.casting.cast(request)
            async with self._stage.engage(voice) as performer:
                speech = Speech(self._stage, request, text, performer, began)
                speech.notify(notice)
                speech.notify(performer.notice)
                asked = request.instructions or voice.details.instructions
                if (
                    asked or self.settings.instructions
                ) and not performer.model.follows_instructions:
                    speech.notify(f"The model {performer.model.name} does not follow instructions.")
                try:
                    yield speech
                finally:
                    await speech.aclose()
        except PocketTTSError as error:
            self.metrics.errors.labels(error.code).inc()
            raise
        except BaseException:
            self.metrics.cancellations.inc(speech is None or not speech.finished)
            raise
        else:
            self.metrics.cancellations.inc(not speech.finished)
        finally:
            self._open_texts -= {text}

    async def synthesize(self, request: Request) -> Audio:
        """The same audio as `speak`, collected."""
        async with self.speak(request) as speech:
            pcm = b"".join([chunk async for chunk in speech])
        return Audio(pcm=pcm, sample_rate=speech.sample_rate)

    async def check(self, request: Request) -> Voice:
        """The voice that `speak` would ask for. Raises as it would, but waits for no model."""
        self._read(request)
        return (await self._stage.casting.cast(request))[0]

    async def voices(self) -> list[Voice]:
        """What can be spoken. Never waits for a model."""
        stage = self._stage
        await stage.casting.refresh(_LISTING_PATIENCE_SECONDS)
        return [
            replace(voice, description=f"{voice.description} (unavailable: Piper stands in)")
            if stage.standby_for(self.models[voice.model])
            else voice
            for voice in stage.casting.listing()
        ]

    async def default_voice(self) -> Voice:
        return (await self._stage.casting.cast(Request(text="")))[0]

    async def set_default_voice(self, name: str) -> None:
        await self._stage.casting.choose_default(name)

    async def add_voice(
        self,
        name: str,
        source: Path | bytes | None,
        details: VoiceDetails,
        *,
        replace: bool = False,
    ) -> Voice:
        """Store a voice, once a served model has shown that it can be it."""
        return await cloning.add_voice(self._stage, name, source, details, replace=replace)

    async def update_voice(self, name: str, details: VoiceDetails) -> Voice:
        return await cloning.update_voice(self._stage, name, details)

    async def remove_voice(self, name: str) -> None:
        await asyncio.to_thread(self.library.remove, name)
        await self._stage.casting.refresh()

    async def export_voice(self, name: str, path: Path) -> None:
        await cloning.export_voice(self._stage, name, path)

    @property
    def is_busy(self) -> bool:
        return bool(self._open_texts)

    def status(self) -> Status:
        return read_status(self._stage)

    def _open(self) -> Stage:
        check_writable(self.settings.data_dir, "--data-dir")
        stage = Stage(self.settings, self._given_models or served_models(self.settings))
        self._phrases = []
        if self._warm and self.settings.cache and self.settings.cache_phrases:
            self._phrases = read_user_text(self.settings.cache_phrases).splitlines()
        if self.settings.cache:
            stage.cache.open()
        return stage

    def _admit(self) -> None:
        # A stream that waits for its text uses nothing, and must not lock others out.
        if sum(not text.is_waiting for text in self._open_texts) >= self.settings.max_requests:
            raise BusyError(
                f"{self.settings.max_requests} requests are already speaking or waiting. "
                "Try again shortly, or raise max_requests."
            )

    def _read(self, request: Request) -> TextReader:
        limit = "max_job_chars" if request.background else "max_text_chars"
        return TextReader(request.text, getattr(self.settings, limit), limit)

    async def _warm_up(self) -> None:
        stage = self._stage
        await stage.casting.refresh()
        with suppress(PocketTTSError):
            if notice := (await stage.casting.cast(Request(text="")))[1]:
                stage.notify(notice)
        default = stage.default_model()
        named = self.models.values() if self.settings.model else ()
        # One at a time, as a build takes all cores; the default last, so that it is kept.
        cold = [model for model in dict.fromkeys((default, *named)) if not await self._try(model)]
        if default not in cold:
            await self._try(default)
            await self._cache_phrases()
        while cold:
            await asyncio.sleep(min(stage.pool.retry_if_due(model) for model in cold))
            cold = [model for model in cold if not await self._try(model)]
            if default not in cold:
                await self._cache_phrases()

    async def _try(self, model: Model) -> bool:
        """Load a model, or else its standby, with all that its first sentence will need."""
        stage = self._stage
        with suppress(ModelError):
            async with stage.pool.use(model):
                pass
        try:
            await self._rehearse(model)
        except PocketTTSError:
            pass  # Whoever asks for that voice is told.
        except Exception:
            _LOGGER.exception("Warming up %s failed", model.name)
        return stage.pool.failure(model) is None

    async def _rehearse(self, model: Model) -> None:
        stage = self._stage
        voice = stage.casting.default()
        if voice.model != model.name:
            voice = stage.casting.menu.default_for(None, model.name)
        async with stage.engage(voice) as performer:
            if performer.notice and performer.notice not in stage.notices:
                stage.notify(performer.notice)
            language = text_language(None, voice, self.settings)
            await stage.planners.run(
                language, lambda: stage.rules.preview("1 kWh, 2:30.", language)
            )
            engine, source = performer.loaded.engine, performer.voice.source
            await stage.planners.run(performer.lane, lambda: engine.prepare(source))

    async def _cache_phrases(self) -> None:
        phrases, self._phrases = self._phrases, []
        for number, phrase in enumerate(phrases, 1):
            try:
                if phrase.strip() and not phrase.lstrip().startswith("#"):
                    await self.synthesize(Request(text=phrase, strict=False))
            except PocketTTSError as error:
                _LOGGER.warning("Line %d of cache_phrases was not cached. %s", number, error)
