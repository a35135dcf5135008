"""What one request plays, in order: its planned sentences, pauses and chimes.

Once the first audio is out, the next few sentences are read and planned while one is spoken, and
their pieces are expected. No audio is made ahead.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from wyoming_pockettts.speech.expected import ExpectedPieces
from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.speech.reading import TextReader
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.sentences import Sentences
from wyoming_pockettts.text.segments import Chime, Pause, Segment, Sentence, Style
from wyoming_pockettts.voices.catalog import VoiceQuery
from wyoming_pockettts.voices.loader import LoadedVoice, VoiceLoader

MAX_PARTS_AHEAD = 5

Part = SentencePlan | Pause | Chime


@dataclass
class PartSequence:
    """`voice` is the request's own, which speaks wherever no tag names another."""

    request: Request
    text: TextReader
    voice: LoadedVoice
    sample_rate: int
    loader: VoiceLoader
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
                            voice = await stack.enter_async_context(self.loader.open(query))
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
        query, catalog = self.request.voice_query, self.loader.catalog
        if isinstance(self.request.text, str) or not catalog.tells_language(query):
            return
        query = replace(query, text=await self.text.opening())
        if (await catalog.choose(query))[0].name != self.voice.asked_for:
            self.voice = await stack.enter_async_context(self.loader.open(query))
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
        loaded = self.voice
        if query := self._query(segment.style):
            voice, notice = await self.loader.catalog.choose(query)
            if voice.model != loaded.model.name:
                return segment  # Its model is loaded only when it is reached.
            loaded = await self.loader.prepared(replace(loaded, voice=voice, notices=(notice,)))
        return await self._plan(segment, loaded)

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
        name = style.voice or self.voice.asked_for
        query = VoiceQuery(
            name=name, language=style.language, strict=False, language_first=not style.voice
        )
        if not style.voice and self.request.speaker:
            return replace(query, source=self.request.speaker, model=self.request.model)
        return query
