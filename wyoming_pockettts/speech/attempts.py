"""Sentences that the house has said, and new takes of them that are made for nobody."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from typing import cast

from wyoming_pockettts.models.scheduler import Recipient
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.marks import Marks
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.plan import SentencePlan, piece_seed
from wyoming_pockettts.speech.rendering import ExpectedPieces, Rendering
from wyoming_pockettts.speech.request import Audio, Priority, Request
from wyoming_pockettts.speech.sentences import Sentences
from wyoming_pockettts.text.segments import Sentence
from wyoming_pockettts.voices.resolver import VoiceResolver


class Attempts:
    """All of it gives way to live speech, and none of it counts in the service's metrics."""

    def __init__(
        self, live: LiveSettings, resolver: VoiceResolver, sentences: Sentences, marks: Marks
    ) -> None:
        self.said = marks.said
        self._live, self._resolver, self._sentences, self._marks = live, resolver, sentences, marks
        self._metrics = Metrics()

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
            if pcm == await self.cached(plan):  # The disk may be full.
                self._marks.note_change()

    async def forget_all(self) -> int:
        """Empty the cache, and return how many sentences it held."""
        count = await self._sentences.forget_all()
        self._marks.note_change()
        return count
