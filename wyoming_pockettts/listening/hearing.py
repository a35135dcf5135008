"""Speaks a list of phrases in one voice, and has each written down."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.errors import ModelError, SynthesisError
from wyoming_pockettts.listening.comparison import compare, compare_plan
from wyoming_pockettts.listening.report import Line, store_clip
from wyoming_pockettts.listening.transcriber import Transcriber
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.attempts import Attempts
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.voices.catalog import VoiceCatalog

# Noise can keep a listener busy for long, and more of it would show nothing new.
_HOPELESS_AFTER = 3


@dataclass(frozen=True)
class Sources:
    """The parts of speech that listening needs."""

    live: LiveSettings
    service: SpeechService
    attempts: Attempts
    catalog: VoiceCatalog
    models: Mapping[str, Model]
    pool: ModelPool


@dataclass(frozen=True)
class Hearing:
    """`on_phrase` is told of each phrase that is done."""

    service: Sources
    transcriber: Transcriber
    model: str
    voice: str
    language: str
    on_phrase: Callable[[], None]

    async def hear(self, texts: Sequence[str], seed: int, *, short: bool = False) -> list[Line]:
        """Ends early if the first few are all lost. Raises PocketTTSError."""
        lines: list[Line] = []
        for index, text in enumerate(texts):
            lines.append(await self._hear(text, seed + index, short=short))
            self.on_phrase()
            if not short and len(lines) == _HOPELESS_AFTER and error_share(lines) > 0.9:
                break
        return lines

    async def _hear(self, text: str, seed: int, *, short: bool) -> Line:
        attempts, language = self.service.attempts, self.language
        heard, clip = "", None
        request = Request(text=text, voice=self.voice, model=self.model, language=language)
        async with attempts.open(request) as plan:
            if plan.voice.model.name != self.model:  # The standby must not pass for it.
                raise ModelError(" ".join(plan.voice.notices))
            try:
                audio = await attempts.speak(plan, seed)
            except SynthesisError:
                audio = None
        if audio and audio.pcm:
            clip = await asyncio.to_thread(store_clip, self.service.live.current, plan, audio)
            heard = await self.transcriber.transcribe(audio, language)
        found = await asyncio.to_thread(compare_plan, plan, heard)
        if found.errors:  # Named in our own words, as the lexicon's are private.
            found = await asyncio.to_thread(compare, text, heard, language)
        return Line(
            text=text,
            short=short,
            heard=heard,
            words=found.words,
            errors=found.errors,
            lost=list(found.lost),
            invented=list(found.invented),
            clip=clip,
        )


def count_errors(lines: Sequence[Line]) -> int:
    """Words that were lost, invented or changed."""
    return sum(line.errors for line in lines)


def error_share(lines: Sequence[Line]) -> float:
    """Errors per word."""
    return count_errors(lines) / max(sum(line.words for line in lines), 1)
