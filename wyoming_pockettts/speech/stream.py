"""One request being spoken: its segments in order, with the silences between them."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from functools import partial

from wyoming_pockettts.audio.finishing import Finisher, RawFinisher
from wyoming_pockettts.engines.base import FRAME_SECONDS
from wyoming_pockettts.errors import LimitError, NotFoundError, SynthesisError, VoiceError
from wyoming_pockettts.models.scheduler import Listener
from wyoming_pockettts.speech.cache import MAX_SENTENCE_BYTES
from wyoming_pockettts.speech.plan import Take, plan_take, text_language
from wyoming_pockettts.speech.reading import TextReader
from wyoming_pockettts.speech.rendering import Rendering
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.stage import Performer, Stage
from wyoming_pockettts.text.segmenter import Segmenter
from wyoming_pockettts.text.segments import Chime, Pause, Segment, Sentence, Style

_CHUNK_BYTES = 16384
_MAX_NOTICES = 10
_CHARS_PER_SECOND = 14
# Tags are short and silence is long: without this, a small text could ask for days of audio.
_MAX_TAGGED_SECONDS = 3600


class Speech:
    """An async iterator of mono, 16-bit PCM, made by `SpeechService.speak`.

    Attributes:
        sample_rate: The rate of all its audio.
        voice: The voice that really speaks.
        notices: What was done differently than asked.

    """

    def __init__(
        self, stage: Stage, request: Request, text: TextReader, performer: Performer, began: float
    ) -> None:
        self.voice = performer.voice
        self.sample_rate = (
            request.sample_rate or stage.settings.sample_rate or performer.loaded.engine.sample_rate
        )
        self.notices: list[str] = []
        self.finished = False
        self._stage = stage
        self._request = request
        self._text = text
        self._performer = performer
        self._began = began
        self._listener = Listener(
            bytes_per_second=2 * self.sample_rate, background=request.background
        )
        self._rendering: Rendering | None = None
        self._rendered_seconds = 0.0
        self._tagged_seconds = 0.0
        self._chars_done = self._chars_running = 0
        self._sounded = False
        self._gap_due = False
        self._audio = self._measured()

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
        return min(chars / max(self._text.length, 1), 0.99)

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
            self._stage.notify(notice)

    async def _measured(self) -> AsyncGenerator[bytes, None]:
        metrics, first = self._stage.metrics, not self._request.background
        async with aclosing(self._message()) as chunks:
            async for chunk in chunks:
                if first:
                    first, waited = False, time.monotonic() - self._began
                    # Subscribers run after the audio has left.
                    asyncio.get_running_loop().call_soon(
                        metrics.note_first_audio, waited - self._text.waited_seconds
                    )
                metrics.audio_seconds.inc(len(chunk) / 2 / self.sample_rate)
                yield chunk
        self.finished = True

    async def _message(self) -> AsyncGenerator[bytes, None]:
        async with aclosing(self._segments()) as segments:
            async for segment in segments:
                if isinstance(segment, Sentence):
                    self._chars_running = len(segment.text) + 1
                    audio = self._sentence(segment)
                else:
                    audio = self._interlude(segment)
                async with aclosing(audio):
                    async for chunk in audio:
                        yield chunk
                self._rendered_seconds += self._rendering.seconds if self._rendering else 0
                self._chars_done += self._chars_running
                self._rendering, self._chars_running = None, 0
        if self._sounded and not self._request.raw:
            for chunk in self._pieces(self._silence(self._stage.settings.tail)):
                yield chunk

    async def _segments(self) -> AsyncGenerator[Segment, None]:
        if self._request.raw:
            yield Sentence(await self._text.whole(), Style(), 0)
            return
        settings = self._stage.settings
        segmenter = Segmenter(
            text_language(self._request.language, self.voice, settings),
            max_pause=settings.max_pause,
            max_nesting=settings.max_nesting,
        )
        async with aclosing(self._text.segments(segmenter)) as segments:
            async for segment in segments:
                yield segment

    async def _interlude(self, segment: Pause | Chime) -> AsyncGenerator[bytes, None]:
        if isinstance(segment, Pause):
            pcm = self._silence(segment.seconds)
        else:
            load = partial(self._stage.chimes.load, rate=self.sample_rate)
            try:
                pcm = await asyncio.to_thread(load, segment.name)
            except (NotFoundError, VoiceError) as error:
                self.notify(f"{error} The default chime plays instead.")
                pcm = await asyncio.to_thread(load, None)
        self._tagged_seconds += len(pcm) / 2 / self.sample_rate
        if self._tagged_seconds > _MAX_TAGGED_SECONDS and not self._request.background:
            raise LimitError("The pauses and chimes add up to over an hour. Use fewer.", "text")
        for chunk in self._pieces(self._opening(0) + pcm):
            yield chunk
            await asyncio.sleep(0)
        self._gap_due = False

    async def _sentence(self, sentence: Sentence) -> AsyncGenerator[bytes, None]:
        async with AsyncExitStack() as stack:
            performer = await self._performer_for(sentence.style, stack)
            try:
                take = await self._stage.planners.run(
                    performer.lane,
                    partial(
                        plan_take, self._stage, self._request, performer, sentence, self.sample_rate
                    ),
                )
            except OSError as error:
                raise SynthesisError(f"The voice cannot be read or stored: {error}") from error
            if take is None:
                return
            gap = sentence.gap * self._stage.settings.sentence_silence / take.speed
            for chunk in self._pieces(self._opening(gap) + (take.cached or b"")):
                yield chunk
            self._gap_due = True
            if take.cached:
                self._stage.metrics.cache_hits.inc()
                return
            async for chunk in await stack.enter_async_context(
                aclosing(self._render(take, performer))
            ):
                yield chunk

    async def _render(self, take: Take, performer: Performer) -> AsyncGenerator[bytes, None]:
        engine, metrics = performer.loaded.engine, self._stage.metrics
        rates = engine.sample_rate, self.sample_rate
        if self._request.raw:
            finisher: Finisher | RawFinisher = RawFinisher(*rates)
        else:
            finisher = Finisher(*rates, speed=take.speed, volume=take.volume)
        if take.key:
            metrics.cache_misses.inc()
        self._rendering = rendering = Rendering(engine, take.utterance, finisher, metrics)
        kept = bytearray()
        steps = performer.loaded.scheduler.run(rendering.steps(), self._listener)
        async with aclosing(steps):
            async for chunk in steps:
                yield chunk
                if take.key and len(kept) <= MAX_SENTENCE_BYTES:
                    kept += chunk
        # A take that ran to its cap is kept only if saying it again would give the same.
        sound = rendering.faults <= ({"capped"} if take.repeatable else set())
        if take.key and sound and 0 < len(kept) <= MAX_SENTENCE_BYTES:
            await asyncio.to_thread(self._stage.cache.put, take.key, bytes(kept))

    async def _performer_for(self, style: Style, stack: AsyncExitStack) -> Performer:
        if not (style.voice or style.language):
            return self._performer
        casting, name = self._stage.casting, style.voice or self._performer.asked_for
        wish = Request(text="", voice=name, language=style.language, strict=False)
        if not style.voice and self._request.speaker:
            wish = replace(wish, speaker=self._request.speaker, model=self._request.model)
        voice, notice = await casting.cast(wish)
        performer = await stack.enter_async_context(self._stage.engage(voice))
        self.notify(notice)
        self.notify(performer.notice)
        return performer

    def _opening(self, gap_seconds: float) -> bytes:
        """The silence before the next sound: the lead-in once, then the gap between sentences."""
        if self._sounded:
            return self._silence(gap_seconds if self._gap_due else 0)
        self._sounded = True
        return self._silence(0 if self._request.raw else self._stage.settings.lead_in)

    def _silence(self, seconds: float) -> bytes:
        return bytes(2 * round(seconds * self.sample_rate))

    def _pieces(self, pcm: bytes) -> Iterator[bytes]:
        self._listener.give(len(pcm))
        return (pcm[start : start + _CHUNK_BYTES] for start in range(0, len(pcm), _CHUNK_BYTES))
