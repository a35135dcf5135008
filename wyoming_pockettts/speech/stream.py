"""One request being spoken: its sentences, pauses and chimes, with the silences between them."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, replace

from wyoming_pockettts.audio.chimes import DEFAULT_CHIME, Chimes, built_in_chime
from wyoming_pockettts.engines.base import FRAME_SECONDS
from wyoming_pockettts.errors import LimitError, RequestError
from wyoming_pockettts.models.scheduler import Recipient
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.pacing import Pacer, needed_lead
from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.speech.reading import TextReader
from wyoming_pockettts.speech.rendering import ExpectedPieces, Rendering
from wyoming_pockettts.speech.request import Playing, Priority, Request
from wyoming_pockettts.speech.sentences import Sentences, hand_out
from wyoming_pockettts.text.segments import Chime, Pause, Segment, Sentence, Style
from wyoming_pockettts.voices.catalog import VoiceQuery
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.resolver import LoadedVoice, VoiceResolver

Part = SentencePlan | Pause | Chime

MAX_PARTS_AHEAD = 5
_MAX_PLANS = 100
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
        plans: Its latest sentences.
        chimed: The mark of each chime that it has played, by name.

    """

    def __init__(  # noqa: PLR0913
        self,
        request: Request,
        text: TextReader,
        voice: LoadedVoice,
        *,
        settings: Settings,
        resolver: VoiceResolver,
        sentences: Sentences,
        chimes: Chimes,
        metrics: Metrics,
    ) -> None:
        rate = request.sample_rate or settings.sample_rate or voice.loaded.engine.sample_rate
        self.sample_rate = rate
        self.notices: list[str] = []
        self.finished = False
        self.pacer = Pacer(rate, fills=request.playing is Playing.REPLY)
        self.plans: deque[SentencePlan] = deque(maxlen=_MAX_PLANS)
        self.chimed: dict[str, str] = {}
        self._request, self._text, self._settings = request, text, settings
        self._sentences, self._chimes, self._metrics = sentences, chimes, metrics
        self._sequence = PartSequence(request, text, voice, rate, resolver, sentences)
        self._recipient = Recipient(bytes_per_second=2 * rate, priority=request.priority)
        self._rendering: Rendering | None = None
        self._rendered_seconds = 0.0
        self._tagged_seconds = 0.0
        self._chars_done = self._chars_running = 0
        self._sounded = False
        self._gap_due = self._stood_in = False
        self._audio = self._measured()
        self._notify(*voice.notices)
        asked = request.instructions or voice.voice.details.instructions or settings.instructions
        if asked and not voice.model.follows_instructions:
            self._notify(f"The model {voice.model.name} does not follow instructions.")

    @property
    def voice(self) -> Voice:
        """The voice that really speaks. A stream's can change until its first audio."""
        return self._sequence.voice.voice

    @property
    def as_asked(self) -> bool:
        """Whether no voice has stood in for another so far."""
        return self._sequence.voice.as_asked and not self._stood_in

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

    def _notify(self, *notices: str | None) -> None:
        for notice in notices:
            if notice and notice not in self.notices and len(self.notices) < _MAX_NOTICES:
                self.notices.append(notice)

    async def _measured(self) -> AsyncGenerator[bytes, None]:
        metrics, first = self._metrics, self._request.priority is not Priority.JOB
        async with aclosing(self._message()) as chunks:
            async for chunk in chunks:
                if first:
                    first = False
                    metrics.note_first_audio(self._text.busy_seconds)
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
            for chunk in hand_out(self._silence(self._settings.tail), self._recipient):
                yield chunk

    async def _whole_or_clauses(self, plan: SentencePlan) -> list[SentencePlan]:
        sentences = self._sentences
        if (
            self._request.playing is Playing.REPLY
            and plan.voice.loaded.measure.stays_slow
            and needed_lead(*_forecast(plan)) - self.pacer.lead > _WAIT_WORTH_A_CUT_SECONDS
            and not sentences.is_cached(plan)
        ):
            return await sentences.clauses(plan)
        return [plan]

    async def _sentence(self, plan: SentencePlan) -> AsyncGenerator[bytes, None]:
        self._notify(*plan.voice.notices, plan.notice)
        self._stood_in |= not plan.voice.as_asked
        self._chars_running = len(plan.sentence.text) + 1
        if plan.pieces:
            gap = plan.sentence.gap * self._settings.sentence_silence / plan.speed
            for chunk in hand_out(self._opening(gap), self._recipient):
                yield chunk
            self._gap_due = True
            self.plans.append(plan)
            self._rendering = Rendering(plan, self._sequence.expected, self._metrics)
            audio = made = self._sentences.audio(self._rendering, self._recipient)
            if self._request.playing is not Playing.WHOLE:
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
            pcm = await self._chime(segment.name or DEFAULT_CHIME)
        self._tagged_seconds += len(pcm) / 2 / self.sample_rate
        is_job = self._request.priority is Priority.JOB
        if self._tagged_seconds > _MAX_TAGGED_SECONDS and not is_job:
            raise LimitError(
                "The pauses and chimes add up to over an hour.", "Use fewer.", field="text"
            )
        for chunk in hand_out(self._opening(0) + pcm, self._recipient):
            yield chunk
            await asyncio.sleep(0)
        self._gap_due = False

    async def _chime(self, name: str) -> bytes:
        """A file that is missing or broken must not cost the words that follow it."""
        self.chimed.setdefault(name, await asyncio.to_thread(self._chimes.mark, name))
        for each in dict.fromkeys((name, DEFAULT_CHIME)):
            try:
                return await asyncio.to_thread(self._chimes.load, each, self.sample_rate)
            except RequestError as error:
                self._notify(f"{error.cause} Another chime plays instead. {error.cure}")
        return await asyncio.to_thread(built_in_chime, DEFAULT_CHIME, self.sample_rate)

    def _opening(self, gap_seconds: float) -> bytes:
        """The silence before the next sound: the lead-in once, then the gap between sentences."""
        if self._sounded:
            return self._silence(gap_seconds if self._gap_due else 0)
        self._sounded = True
        return self._silence(0 if self._request.raw else self._settings.lead_in)

    def _silence(self, seconds: float) -> bytes:
        return bytes(2 * round(seconds * self.sample_rate))


@dataclass
class PartSequence:
    """What a request plays, in order. `voice` speaks wherever no tag names another.

    Once the first audio is out, the next few sentences are read and planned while one is spoken,
    and their pieces are expected. No audio is made ahead.
    """

    request: Request
    text: TextReader
    voice: LoadedVoice
    sample_rate: int
    resolver: VoiceResolver
    sentences: Sentences

    def __post_init__(self) -> None:
        self.expected = ExpectedPieces(self.voice.loaded)
        self._segments = self.text.segments(self.voice.voice)
        # A bare Sentence is planned when it is reached, an error is raised then, and None ends.
        self._ahead: asyncio.Queue[Part | Sentence | BaseException | None] = asyncio.Queue()
        self._room = asyncio.Semaphore(MAX_PARTS_AHEAD)
        self._reader: asyncio.Task[None] | None = None
        self._keys: set[str | None] = set()

    async def parts(self) -> AsyncGenerator[Part, None]:
        """A sentence's model stays loaded until the next part is asked for."""
        own_voice = AsyncExitStack()
        try:
            await self._follow_language(own_voice)
            while (part := await self._next()) is not None:
                async with AsyncExitStack() as stack:
                    if isinstance(part, Sentence):
                        voice = self.voice
                        if query := self._query(part.style):
                            voice = await stack.enter_async_context(self.resolver.open(query))
                        part = await self._plan(part, voice)
                    if isinstance(part, SentencePlan):
                        stack.callback(self.expected.release, *part.pieces)
                    yield part
        finally:
            self.expected.close()
            if self._reader:
                self._reader.cancel()
                await asyncio.wait([self._reader])
            await self._segments.aclose()
            await self.text.aclose()
            await own_voice.aclose()

    def read_ahead(self) -> None:
        """Call this while a sentence is spoken, and not before its audio is out."""
        if self._reader is None:
            self.text.needed.clear()
            self.expected.start()
            self._reader = asyncio.create_task(self._read())

    async def _follow_language(self, stack: AsyncExitStack) -> None:
        """A stream was opened before its text came, which may call for another language's voice."""
        query = self.request.voice_query
        if isinstance(self.request.text, str) or not self.resolver.tells_language(query):
            return
        query = replace(query, text=await self.text.opening())
        if (await self.resolver.look_up(query)).meant.name != self.voice.meant.name:
            self.voice = await stack.enter_async_context(self.resolver.open(query))
            self.expected = ExpectedPieces(self.voice.loaded)
            self._segments = self.text.segments(self.voice.voice)

    async def _next(self) -> Part | Sentence | None:
        if self._reader is None:
            return await anext(self._segments, None)
        if self._ahead.empty():
            self.text.needed.set()
        part = await self._ahead.get()
        self._room.release()
        if isinstance(part, BaseException):
            raise part
        return part

    async def _read(self) -> None:
        try:
            while await self._room.acquire() and (segment := await anext(self._segments, None)):
                self._ahead.put_nowait(await self._plan_ahead(segment))
                self.text.needed.clear()
        except (Exception, asyncio.CancelledError) as error:  # noqa: BLE001 (raised in its turn)
            self._ahead.put_nowait(error)
        else:
            self._ahead.put_nowait(None)

    async def _plan_ahead(self, segment: Segment) -> Part | Sentence:
        if not isinstance(segment, Sentence):
            return segment
        if query := self._query(segment.style):
            answer = await self.resolver.look_up(query)
            if self.resolver.foresee(answer).model is not self.voice.model:
                return segment  # Its model is loaded only when it is reached.
            async with self.resolver.load(answer) as voice:
                return await self._plan(segment, voice)
        return await self._plan(segment, self.voice)

    async def _plan(self, sentence: Sentence, voice: LoadedVoice) -> SentencePlan:
        plan = await self.sentences.plan(sentence, voice, self.request, self.sample_rate)
        # A sentence that the text repeats will be in the cache by its turn.
        cached = self.sentences.is_cached(plan) or (plan.key and plan.key in self._keys)
        self._keys.add(plan.key)
        if voice.loaded is self.voice.loaded and not cached:
            self.expected.add(plan.pieces)
        return plan

    def _query(self, style: Style) -> VoiceQuery | None:
        """The voice that tags ask for, if they do."""
        if not (style.voice or style.language):
            return None
        name = style.voice or self.voice.meant.name
        query = VoiceQuery(
            name=name, language=style.language, strict=False, language_first=not style.voice
        )
        if not style.voice and self.request.source:
            return replace(query, source=self.request.source, model=self.request.model)
        return query


def _forecast(plan: SentencePlan) -> tuple[float, float]:
    """How many seconds the sentence may last as it is heard, and the work for each of them."""
    measure = plan.voice.loaded.measure
    return measure.longest_seconds(len(plan.utterance.text)) / plan.speed, measure.cost * plan.speed
