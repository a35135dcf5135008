"""One sentence, spoken with chosen seeds and for nobody, so that a good attempt can be kept."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from typing import cast

from wyoming_pockettts.models.scheduler import Listener
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.expected import ExpectedPieces
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.plan import SentencePlan, piece_seed
from wyoming_pockettts.speech.rendering import Rendering
from wyoming_pockettts.speech.request import Audio, Request
from wyoming_pockettts.speech.sentences import Sentences
from wyoming_pockettts.text.segments import Sentence
from wyoming_pockettts.voices.loader import VoiceLoader


@dataclass
class Attempts:
    """All of it gives way to live speech, and none of it counts in the service's metrics."""

    settings: Settings
    loader: VoiceLoader
    sentences: Sentences

    def __post_init__(self) -> None:
        self._metrics = Metrics()

    @asynccontextmanager
    async def open(self, request: Request) -> AsyncIterator[SentencePlan]:
        """The plan that a live request for one sentence would get. Its model stays loaded."""
        async with self.loader.open(request.voice_query) as voice:
            rate = request.sample_rate or self.settings.sample_rate
            rate = rate or voice.loaded.engine.sample_rate
            sentence = Sentence(cast("str", request.text))
            yield await self.sentences.plan(sentence, voice, request, rate, live=False)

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
        nobody = Listener(bytes_per_second=2 * plan.sample_rate, background=True)
        async with aclosing(loaded.scheduler.run(steps, nobody)) as chunks:
            pcm = b"".join([chunk async for chunk in chunks])
        return Audio(pcm=pcm, sample_rate=plan.sample_rate)
