"""The speech service: the one way in for every server."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.registry import published_presets
from wyoming_pockettts.errors import (
    BusyError,
    ModelError,
    NotFoundError,
    PocketTTSError,
    SynthesisError,
)
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.models.served import ServedModels
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.attempts import Attempts
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.pace_report import PaceReport
from wyoming_pockettts.speech.reading import TextReader
from wyoming_pockettts.speech.request import Audio, Request
from wyoming_pockettts.speech.sentences import Sentences
from wyoming_pockettts.speech.sequence import PartSequence
from wyoming_pockettts.speech.status import Notices, Status, read_status
from wyoming_pockettts.speech.stream import Speech
from wyoming_pockettts.speech.warm_up import WarmUp
from wyoming_pockettts.system.files import check_writable, read_user_text
from wyoming_pockettts.text.rules import TextRules
from wyoming_pockettts.voices.catalog import VoiceCatalog, VoiceQuery
from wyoming_pockettts.voices.editing import VoiceEditor
from wyoming_pockettts.voices.first_use import FirstUse
from wyoming_pockettts.voices.loader import LoadedVoice, VoiceLoader
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.preparing import VoicePreparer
from wyoming_pockettts.voices.store.library import VoiceDetails, VoiceLibrary
from wyoming_pockettts.voices.upkeep import VoiceUpkeep

# A listing waits this long for new files to be checked; slower ones show the next time.
_LISTING_PATIENCE_SECONDS = 0.5
# One failure may be its text's fault.
_FAILURES_IN_A_ROW = 2


class SpeechService:
    """Speaks requests. Use it as an async context manager, from one event loop.

    Entering does not wait for a model. With `warm`, the named models load in the background
    and are tried again until they do; otherwise each loads when it is first asked for.
    `fixed_voice` may name a default voice that nothing changes.
    """

    def __init__(
        self,
        settings: Settings,
        models: Sequence[Model] | None = None,
        *,
        warm: bool = True,
        fixed_voice: Callable[[Settings, Mapping[str, Model]], Voice | None] = lambda *_: None,
    ) -> None:
        self.settings = settings
        self._given_models = models
        self._warm = warm
        self._fixed_voice = fixed_voice
        self._notices = Notices()
        self._tasks: list[asyncio.Task[None]] = []
        self._open_texts: set[TextReader] = set()
        self._failures: deque[str] = deque(maxlen=_FAILURES_IN_A_ROW)

    async def __aenter__(self) -> Self:
        phrases = await asyncio.to_thread(self._open)
        self.metrics.queue.set_function(lambda: len(self._open_texts))
        self._catalog.refresh_soon()
        if self._warm:
            named = self.settings.model or self.settings.extra_model
            self._warm_up(list(self.models.values()) if named else [], phrases)
            upkeep = VoiceUpkeep(self.library, self._loader, self.settings.data_dir)
            self._tasks.append(asyncio.create_task(upkeep.run()))
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._loader.preparer.close()
        await self._pool.close()
        await self._catalog.close()
        self._sentences.close()

    @asynccontextmanager
    async def speak(self, request: Request) -> AsyncIterator[Speech]:
        """Stream a request. Entering waits for the voice's model; leaving cancels what is left.

        Raises a PocketTTSError on entering or from the iteration.
        """
        speech: Speech | None = None
        text: TextReader | None = None
        self.metrics.requests.inc()
        try:
            self._admit(request)
            # A stream may have been open for long, so it is counted again when its text comes.
            text = TextReader(request, self.settings, lambda: self._admit(request, text))
            self._open_texts.add(text)
            async with self._loader.open(request.voice_query) as voice:
                speech = self._begin(request, text, voice)
                try:
                    yield speech
                finally:
                    await speech.aclose()
                    if request.paced and speech.frames:
                        self.paces.note(voice.model, speech.pacer)
        except PocketTTSError as error:
            self.metrics.errors.labels(error.code).inc()
            if speech and isinstance(error, ModelError | SynthesisError):
                self._failures.append(str(error))
            raise
        except BaseException:
            self.metrics.cancellations.inc(speech is None or not speech.finished)
            raise
        else:
            self.metrics.cancellations.inc(not speech.finished)
            if speech.frames:
                self._failures.clear()
        finally:
            self._open_texts -= {text}

    async def synthesize(self, request: Request) -> Audio:
        """The same audio as `speak`, collected."""
        async with self.speak(request) as speech:
            pcm = b"".join([chunk async for chunk in speech])
        return Audio(pcm=pcm, sample_rate=speech.sample_rate)

    async def check(self, request: Request) -> Voice:
        """The voice that `speak` would ask for. Raises as it would, but waits for no model."""
        TextReader(request, self.settings)
        return (await self._catalog.choose(request.voice_query))[0]

    async def find_voice(self, name: str | None, language: str | None = None) -> Voice:
        """The voice of that name, or the default. Raises RequestError, and waits for no model."""
        return (await self._catalog.choose(VoiceQuery(name=name, language=language)))[0]

    async def voices(self) -> list[Voice]:
        """What can be spoken. Never waits for a model."""
        await self._catalog.settle(_LISTING_PATIENCE_SECONDS)
        voices = self._catalog.listing()
        for at, voice in enumerate(voices):
            if standby := self._pool.standby_for(self.models[voice.model]):
                note = f"(unavailable: {standby.attribution.name} stands in)"
                voices[at] = replace(voice, description=f"{voice.description} {note}")
        return voices

    async def default_voice(self) -> Voice:
        return await self.find_voice(None)

    async def set_default_voice(self, name: str) -> None:
        await self._catalog.set_default(name)

    async def add_voice(
        self,
        name: str,
        source: Path | bytes | None,
        details: VoiceDetails,
        *,
        replace: bool = False,
        check_speech: bool = True,
    ) -> Voice:
        """Store a voice, once a served model has shown that it can be it."""
        return await self._editor.add(
            name, source, details, replace=replace, check_speech=check_speech
        )

    async def update_voice(self, name: str, details: VoiceDetails) -> Voice:
        return await self._editor.update(name, details)

    async def remove_voice(self, name: str) -> None:
        await asyncio.to_thread(self.library.remove, name)
        await self._catalog.refresh()

    async def export_voice(self, name: str, path: Path) -> None:
        await self._editor.export(name, path)

    async def apply_settings(self, settings: Settings) -> None:
        """Follow `extra_model`. A new one starts to download at once. Raises SettingsError."""
        if (new := await self.served.apply_settings(settings)) and self._warm:
            self._warm_up(new, [])

    @property
    def is_busy(self) -> bool:
        return bool(self._open_texts)

    @property
    def pool(self) -> ModelPool:
        return self._pool

    def notify(self, notice: str) -> None:
        """Log something that the household should know, and show it in the status."""
        self._notices.add(notice)

    def status(self) -> Status:
        default = self._catalog.default_model()
        status = read_status(self.models.values(), default, self._pool, self._notices, self.paces)
        if problem := self._loader.default_problem():
            cause = " ".join(filter(None, (status.cause, problem)))
            status = replace(status, state="degraded", cause=cause)
        if status.speaking and (fault := self._why_silent()):
            cause = " ".join(filter(None, (status.cause, fault)))
            return replace(status, state="degraded", cause=cause, speaking=None)
        return status

    def _why_silent(self) -> str | None:
        """Why nothing speaks, although a model is loaded."""
        try:
            self._catalog.default()
        except NotFoundError as error:
            return str(error)
        if len(self._failures) == _FAILURES_IN_A_ROW:
            return f"The last {_FAILURES_IN_A_ROW} requests failed. {self._failures[-1]}"
        return None

    def _open(self) -> list[str]:
        """Make the parts, which blocks. Returns the phrases to cache."""
        settings = self.settings
        check_writable(settings.data_dir, "data_dir")
        self._pool = ModelPool(settings, lambda: self._catalog.refresh_soon())  # noqa: PLW0108
        self.served = ServedModels(settings, self._given_models, self._pool, self._refresh_voices)
        self.models: Mapping[str, Model] = self.served
        self.rules = TextRules(settings.lexicon_file)
        self.chimes = Chimes(settings.chimes_folder)
        self.library = VoiceLibrary(settings, self._preset_names)
        self.metrics = Metrics()
        fixed = self._fixed_voice(settings, self.models)
        self._catalog = VoiceCatalog(
            settings, self.models, self.library, fixed, lambda: self.is_busy
        )
        self.paces = PaceReport(self._pool)
        preparer = VoicePreparer(self.models, self.library.index, self._pool)
        self.first_use = FirstUse(settings, self.served, self._catalog, self._pool)
        self._loader = VoiceLoader(self.models, self._catalog, self._pool, preparer, self.first_use)
        self._editor = VoiceEditor(self.models, self.library, self._catalog, self._pool)
        self._sentences = Sentences(settings, self.rules, self.metrics)
        self.attempts = Attempts(settings, self._loader, self._sentences)
        if self._warm and settings.cache and settings.cache_phrases:
            return read_user_text(settings.cache_phrases).splitlines()
        return []

    def _warm_up(self, models: Sequence[Model], phrases: list[str]) -> None:
        warm_up = WarmUp(
            self._loader,
            self._sentences,
            self._notices,
            phrases,
            self.synthesize,
            self.served.review_size,
        )
        self._tasks = [task for task in self._tasks if not task.done()]
        self._tasks.append(asyncio.create_task(warm_up.run(models)))

    async def _refresh_voices(self) -> None:
        await self._catalog.refresh()

    def _preset_names(self) -> set[str]:
        served = (preset for model in self.models.values() for preset in model.presets())
        return {*published_presets(), *(preset.name for preset in served)}

    def _admit(self, request: Request, own: TextReader | None = None) -> None:
        if request.urgent or request.patient:
            return
        # A stream that waits for its text uses nothing, and must not lock others out.
        others = sum(not text.is_waiting for text in self._open_texts if text is not own)
        if others >= self.settings.max_requests:
            raise BusyError(
                f"{self.settings.max_requests} requests are already speaking or waiting.",
                "Try again shortly, or raise max_requests.",
            )

    def _begin(self, request: Request, text: TextReader, voice: LoadedVoice) -> Speech:
        settings = self.settings
        rate = request.sample_rate or settings.sample_rate or voice.loaded.engine.sample_rate
        sequence = PartSequence(request, text, voice, rate, self._loader, self._sentences)
        speech = Speech(sequence, settings, self.chimes, self.metrics, self._notices)
        for notice in voice.notices:
            speech.notify(notice)
        asked = request.instructions or voice.voice.details.instructions or settings.instructions
        if asked and not voice.model.follows_instructions:
            speech.notify(f"The model {voice.model.name} does not follow instructions.")
        return speech
