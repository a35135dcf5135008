"""One request being spoken: its parts in order, with the silences between them."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from functools import partial

from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.engines.base import FRAME_SECONDS
from wyoming_pockettts.errors import LimitError, NotFoundError, VoiceError
from wyoming_pockettts.models.scheduler import Listener
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.pacing import Pacer, needed_lead
from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.speech.rendering import Rendering
from wyoming_pockettts.speech.sentences import hand_out
from wyoming_pockettts.speech.sequence import PartSequence
from wyoming_pockettts.speech.status import Notices
from wyoming_pockettts.text.segments import Chime, Pause
from wyoming_pockettts.voices.menu import Voice

_MAX_NOTICES = 10
_CHARS_PER_SECOND = 14
# Tags are short and silence is long: without this, a small text could ask for days of audio.
_MAX_TAGGED_SECONDS = 3600
# A shorter wait is not worth a sentence's melody.
_WAIT_WORTH_A_CUT_SECONDS = 1.5


class Speech:
    """An async iterator of mono, 16-bit PCM, made by `SpeechService.speak`.

    Attributes:
        sample_rate: The rate of all its audio.
        notices: What was done differently than asked.

    """

    def __init__(
        self,
        sequence: PartSequence,
        settings: Settings,
        chimes: Chimes,
        metrics: Metrics,
        log: Notices,
    ) -> None:
        self.sample_rate = sequence.sample_rate
        self.notices: list[str] = []
        self.finished = False
        self._sequence = sequence
        self._request = request = sequence.request
        self._settings = settings
        self._chimes = chimes
        self._metrics = metrics
        self._log = log
        self._listener = Listener(
            bytes_per_second=2 * self.sample_rate,
            background=request.background,
            urgent=request.urgent,
        )
        self.pacer = Pacer(self.sample_rate, fills=request.adaptable)
        self._rendering: Rendering | None = None
        self._rendered_seconds = 0.0
        self._tagged_seconds = 0.0
        self._chars_done = self._chars_running = 0
        self._sounded = False
        self._gap_due = False
        self._audio = self._measured()

    @property
    def voice(self) -> Voice:
        """The voice that really speaks. A stream's can change until its first audio."""
        return self._sequence.voice.voice

    @property
    def frames(self) -> int:
        """How many 80 ms frames the model has made so far."""
        running = self._rendering.seconds if self._rendering else 0
        return round((self._rendered_seconds + running) / FRAME_SECONDS)

    @property
    def progress(self) -> float:
        """An estimate of the share of the text that has been spoken. It never falls."""
        if self.finished:
            return 1.0
        running = self._rendering.seconds * _CHARS_PER_SECOND if self._rendering else 0
        chars = self._chars_done + min(running, self._chars_running)
        return min(chars / max(self._sequence.text.length, 1), 0.99)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._audio

    async def aclose(self) -> None:
        """Stop the work. Leaving the `speak` block does this."""
        # If another task is still reading, cancelling that task closes the generator.
        with suppress(RuntimeError):
            await self._audio.aclose()

    def notify(self, notice: str | None) -> None:
        if notice and notice not in self.notices and len(self.notices) < _MAX_NOTICES:
            self.notices.append(notice)
            self._log.add(notice)

    async def _measured(self) -> AsyncGenerator[bytes, None]:
        metrics, first = self._metrics, not self._request.background
        async with aclosing(self._message()) as chunks:
            async for chunk in chunks:
                if first:
                    first, waited = False, self._sequence.text.busy_seconds
                    # Subscribers run after the audio has left.
                    asyncio.get_running_loop().call_soon(metrics.note_first_audio, waited)
                metrics.audio_seconds.inc(len(chunk) / 2 / self.sample_rate)
                yield chunk
                self.pacer.sent(chunk)
        self.finished = True

    async def _message(self) -> AsyncGenerator[bytes, None]:
        async with aclosing(self._sequence.parts()) as parts:
            async for part in parts:
                for audio in (
                    map(self._sentence, await self._whole_or_clauses(part))
                    if isinstance(part, SentencePlan)
                    else [self._interlude(part)]
                ):
                    async with aclosing(audio):
                        async for chunk in audio:
                            yield chunk
        if self._sounded and not self._request.raw:
            for chunk in hand_out(self._silence(self._settings.tail), self._listener):
                yield chunk

    async def _whole_or_clauses(self, plan: SentencePlan) -> list[SentencePlan]:
        sentences = self._sequence.sentences
        if (
            self._request.adaptable
            and plan.voice.loaded.measure.stays_slow
            and needed_lead(*_forecast(plan)) - self.pacer.lead > _WAIT_WORTH_A_CUT_SECONDS
            and not sentences.is_cached(plan)
        ):
            return await sentences.clauses(plan)
        return [plan]

    async def _sentence(self, plan: SentencePlan) -> AsyncGenerator[bytes, None]:
        for notice in (*plan.voice.notices, plan.notice):
            self.notify(notice)
        self._chars_running = len(plan.sentence.text) + 1
        if plan.pieces:
            gap = plan.sentence.gap * self._settings.sentence_silence / plan.speed
            for chunk in hand_out(self._opening(gap), self._listener):
                yield chunk
            self._gap_due = True
            self._rendering = Rendering(plan, self._sequence.expected, self._metrics)
            audio = made = self._sequence.sentences.audio(self._rendering, self._listener)
            if self._request.paced:
                seconds, cost = _forecast(plan)
                audio = self.pacer.sentence(made, seconds=seconds, cost=cost)
            async with aclosing(made), aclosing(audio):
                async for chunk in audio:
                    yield chunk
                    self._sequence.read_ahead()
            self._rendered_seconds += self._rendering.seconds
        self._chars_done += self._chars_running
        self._rendering, self._chars_running = None, 0

    async def _interlude(self, segment: Pause | Chime) -> AsyncGenerator[bytes, None]:
        if isinstance(segment, Pause):
            pcm = self._silence(segment.seconds)
        else:
            load = partial(self._chimes.load, rate=self.sample_rate)
            try:
                pcm = await asyncio.to_thread(load, segment.name)
            except (NotFoundError, VoiceError) as error:
                self.notify(f"{error} The default chime plays instead.")
                pcm = await asyncio.to_thread(load, None)
        self._tagged_seconds += len(pcm) / 2 / self.sample_rate
        if self._tagged_seconds > _MAX_TAGGED_SECONDS and not self._request.background:
            raise LimitError(
                "The pauses and chimes add up to over an hour.", "Use fewer.", field="text"
            )
        for chunk in hand_out(self._opening(0) + pcm, self._listener):
            yield chunk
            await asyncio.sleep(0)
        self._gap_due = False

    def _opening(self, gap_seconds: float) -> bytes:
        """The silence before the next sound: the lead-in once, then the gap between sentences."""
        if self._sounded:
            return self._silence(gap_seconds if self._gap_due else 0)
        self._sounded = True
        return self._silence(0 if self._request.raw else self._settings.lead_in)

    def _silence(self, seconds: float) -> bytes:
        return bytes(2 * round(seconds * self.sample_rate))


def _forecast(plan: SentencePlan) -> tuple[float, float]:
    """How many seconds the sentence may last as it is heard, and the work for each of them."""
    measure = plan.voice.loaded.measure
    return measure.longest_seconds(len(plan.utterance.text)) / plan.speed, measure.cost * plan.speed
