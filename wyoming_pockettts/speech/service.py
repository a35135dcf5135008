"""The one way in for all speech."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.models.scheduler import Admission
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.marks import Marks
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.monitor import Monitor
from wyoming_pockettts.speech.reading import TextReader
from wyoming_pockettts.speech.request import Audio, Playing, Request
from wyoming_pockettts.speech.sentences import Sentences
from wyoming_pockettts.speech.stream import Speech
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.resolver import VoiceResolver


@dataclass(eq=False, repr=False)
class SpeechService:
    """Speaks requests, on one event loop. `api.py` makes it."""

    _live: LiveSettings
    _admission: Admission
    _resolver: VoiceResolver
    _sentences: Sentences
    _chimes: Chimes
    _metrics: Metrics
    _monitor: Monitor
    _marks: Marks

    @property
    def is_busy(self) -> bool:
        return bool(self._admission.open)

    @asynccontextmanager
    async def speak(self, request: Request) -> AsyncIterator[Speech]:
        """Stream a request. Entering waits for the voice's model; leaving cancels what is left.

        Raises a PocketTTSError on entering or from the iteration.
        """
        speech: Speech | None = None
        text: TextReader | None = None
        failure: PocketTTSError | None = None
        settings, metrics = self._live.current, self._metrics
        is_reply = request.playing is Playing.REPLY
        metrics.requests.inc()
        try:
            text = TextReader(request, settings, self._admission)
            self._admission.admit(text, request.priority)
            async with self._resolver.open(request.voice_query) as voice:
                circumstances = self._marks.circumstances() if is_reply else ""
                speech = Speech(
                    request,
                    text,
                    voice,
                    settings=settings,
                    resolver=self._resolver,
                    sentences=self._sentences,
                    chimes=self._chimes,
                    metrics=metrics,
                )
                try:
                    yield speech
                finally:
                    await speech.aclose()
            # Home Assistant caches no reply that broke off, or whose text came bit by bit.
            if is_reply and speech.finished and text.chunks == 1:
                voices = (plan.voice for plan in speech.plans)
                self._marks.note_reply(voices, circumstances, filled=speech.pacer.filled)
                self._marks.note_chimes(speech.chimed)
        except PocketTTSError as error:
            failure = error
            metrics.errors.labels(error.code).inc()
            raise
        finally:
            self._admission.open -= {text}
            metrics.cancellations.inc(not (failure or (speech and speech.finished)))
            if speech:
                self._note_end(request, speech, failure)

    async def synthesize(self, request: Request) -> Audio:
        """The same audio as `speak`, collected."""
        async with self.speak(request) as speech:
            pcm = b"".join([chunk async for chunk in speech])
        return Audio(pcm=pcm, sample_rate=speech.sample_rate)

    async def check(self, request: Request) -> Voice:
        """The voice that `speak` would ask for. Raises as it would, but waits for no model."""
        TextReader(request, self._live.current, self._admission)
        return (await self._resolver.look_up(request.voice_query)).voice

    def _note_end(self, request: Request, speech: Speech, failure: PocketTTSError | None) -> None:
        if request.playing is not Playing.WHOLE and speech.frames:
            self._monitor.note_stream(speech.plans[-1].voice.model, speech.pacer)
        self._monitor.note_request(speech.notices, spoke=bool(speech.frames), failure=failure)
        said = ((plan, self._sentences.is_cached(plan)) for plan in speech.plans)
        self._marks.note_said(request, said)
        speech.plans.clear()  # They would keep an engine that has been unloaded.
