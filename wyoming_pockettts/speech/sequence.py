"""What one request plays, in order: its planned sentences, pauses and chimes."""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, replace

from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.speech.reading import TextReader
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.sentences import Sentences
from wyoming_pockettts.text.segments import Chime, Pause, Sentence, Style
from wyoming_pockettts.voices.catalog import VoiceQuery
from wyoming_pockettts.voices.loader import LoadedVoice, VoiceLoader


@dataclass
class PartSequence:
    """`voice` is the request's own, which speaks wherever no tag names another."""

    request: Request
    text: TextReader
    voice: LoadedVoice
    sample_rate: int
    loader: VoiceLoader
    sentences: Sentences

    async def parts(self) -> AsyncGenerator[SentencePlan | Pause | Chime, None]:
        """A sentence's model stays loaded until the next part is asked for."""
        async with aclosing(self.text.segments(self.voice.voice)) as segments:
            async for segment in segments:
                if not isinstance(segment, Sentence):
                    yield segment
                    continue
                async with AsyncExitStack() as stack:
                    voice = self.voice
                    if query := self._query(segment.style):
                        voice = await stack.enter_async_context(self.loader.open(query))
                    yield await self.sentences.plan(segment, voice, self.request, self.sample_rate)

    def _query(self, style: Style) -> VoiceQuery | None:
        """The voice that tags ask for, if they do."""
        if not (style.voice or style.language):
            return None
        name = style.voice or self.voice.asked_for
        query = VoiceQuery(name=name, language=style.language, strict=False)
        if not style.voice and self.request.speaker:
            return replace(query, source=self.request.speaker, model=self.request.model)
        return query
