"""Sentences that the house has said, and new takes of them that are made for nobody."""

from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from typing import cast

from wyoming_pockettts.models.scheduler import Recipient
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.marks import Feed, Marks
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.plan import SentencePlan, piece_seed
from wyoming_pockettts.speech.rendering import ExpectedPieces, Rendering
from wyoming_pockettts.speech.request import Audio, Playing, Priority, Request
from wyoming_pockettts.speech.sentences import Sentences
from wyoming_pockettts.text.segments import Sentence
from wyoming_pockettts.voices.resolver import VoiceResolver

_MAX_SAID_CHARS = 200


@dataclass(frozen=True)
class Said:
    """A short sentence. `request` asks for it alone, and `key` is its name in the cache."""

    key: str
    request: Request
    words: str
    language: str


class Attempts:
    """All of it gives way to live speech, and none of it counts in the service's metrics."""

    def __init__(
        self, live: LiveSettings, resolver: VoiceResolver, sentences: Sentences, marks: Marks
    ) -> None:
        self.said: Feed[Said] = Feed()
        self._live, self._resolver, self._sentences, self._marks = live, resolver, sentences, marks
        self._metrics = Metrics()

    def note_said(self, request: Request, plans: Iterable[SentencePlan]) -> None:
        """Add to `said` those for which a better take could be made and cached."""
        for plan in plans:
            sentence, words, language = plan.sentence, plan.utterance.text, plan.utterance.language
            is_plain = sentence.style.speed == sentence.style.volume == 1 and not sentence.say_as
            is_short = max(len(sentence.text), len(request.instructions or "")) <= _MAX_SAID_CHARS
            is_ours = plan.voice.voice is plan.voice.meant and not request.source
            if plan.key and language and plan.seed is None and is_plain and is_short and is_ours:
                alone = replace(
                    request,
                    text=sentence.text,
                    voice=plan.voice.voice.name,
                    voice_speaker=None,
                    model=None,
                    language=sentence.style.language or request.language,
                    priority=Priority.LIVE,
                    playing=Playing.WHOLE,
                )
                self.said.add(Said(plan.key, alone, words, language))

    @asynccontextmanager
    async def open(self, request: Request) -> AsyncIterator[SentencePlan]:
        """The plan that a live request for one sentence would get. Its model stays loaded."""
        async with self._resolver.open(request.voice_query) as voice:
            rate = request.sample_rate or self._live.current.sample_rate
            rate = rate or voice.loaded.engine.sample_rate
            sentence = Sentence(cast("str", request.text))
            yield await self._sentences.plan(sentence, voice, request, rate)

    async def speak(self, plan: SentencePlan, seed: int) -> Audio:
        """What a request with that seed would sound like. Raises SynthesisError."""
        plan = replace(
            plan,
            utterance=replace(plan.utterance, seed=seed),
            pieces=tuple(
                replace(piece, seed=piece_seed(seed, index, 0))
                for index, piece in enumerate(plan.pieces)
            ),
        )
        loaded = plan.voice.loaded
        steps = Rendering(plan, ExpectedPieces(loaded), self._metrics).steps()
        nobody = Recipient(bytes_per_second=2 * plan.sample_rate, priority=Priority.JOB)
        async with aclosing(loaded.scheduler.run(steps, nobody)) as chunks:
            pcm = b"".join([chunk async for chunk in chunks])
        return Audio(pcm=pcm, sample_rate=plan.sample_rate)

    async def cached(self, plan: SentencePlan) -> bytes | None:
        """The take that the house hears, unless it was too faulty to cache."""
        return await self._sentences.cached(plan)

    async def keep(self, plan: SentencePlan, pcm: bytes) -> None:
        """From now on the sentence is this audio."""
        if pcm != await self.cached(plan):
            await self._sentences.store(plan, pcm)
            self._marks.note_change()

    async def forget_all(self) -> int:
        """Empty the cache, and return how many sentences it held."""
        count = await self._sentences.forget_all()
        self._marks.note_change()
        return count
