"""Settles all that decides one sentence's sound, and looks for it in the cache."""

import logging
import secrets
from dataclasses import dataclass, replace
from typing import TypeVar

from wyoming_pockettts.engines.base import Sampling, Utterance
from wyoming_pockettts.languages import base_language, language_tag
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.speech import MAX_SPEED, MAX_VOLUME, MIN_SPEED
from wyoming_pockettts.speech.cache import cache_key
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.stage import Performer, Stage
from wyoming_pockettts.text.normalize import LANGUAGES
from wyoming_pockettts.text.segments import Sentence
from wyoming_pockettts.voices.menu import Voice

_LOGGER = logging.getLogger(__name__)

UNDETERMINED = "und"

Value = TypeVar("Value")


@dataclass(frozen=True)
class Take:
    """A sentence that is ready for its engine, or needs none because it is `cached`."""

    utterance: Utterance
    speed: float
    volume: float
    repeatable: bool  # No chance goes into it.
    key: str | None = None
    cached: bytes | None = None


def text_language(asked: str | None, voice: Voice, settings: Settings) -> str:
    """The language whose rules read the text, with its region if one is known."""
    if asked and base_language(asked) in {*voice.languages, *LANGUAGES}:
        return language_tag(asked)
    if not (asked and len(voice.languages) > 1):
        for known in (voice.details.language, settings.language):
            if known and base_language(known) in voice.languages:
                return language_tag(known)
    # A model of many languages tells them apart itself, and reads its own digits.
    return voice.languages[0] if len(voice.languages) == 1 else UNDETERMINED


def plan_take(
    stage: Stage, request: Request, performer: Performer, sentence: Sentence, rate: int
) -> Take | None:
    """Blocks. None if the sentence has nothing to say."""
    settings, voice, style = stage.settings, performer.voice, sentence.style
    details = voice.details
    language = text_language(style.language or request.language, voice, settings)
    text = sentence.text if request.raw else stage.rules.spoken(sentence, language)
    if not text.strip():
        return None
    _LOGGER.debug("%s says %r", voice.name, text)
    code = base_language(language)
    instructions = request.instructions or details.instructions or settings.instructions
    seed = _first(request.seed, settings.seed)
    utterance = Utterance(
        text=text,
        source=voice.source,
        language=code if code in voice.languages else None,
        seed=secrets.randbits(32) if seed is None else seed,
        instructions=instructions if performer.model.follows_instructions else None,
        sampling=Sampling(
            temperature=_first(request.temperature, details.temperature, settings.temperature),
            top_k=request.top_k,
            top_p=request.top_p,
            repetition_penalty=request.repetition_penalty,
            max_frames=request.max_frames,
        ),
    )
    speed = (request.speed or details.speed or settings.speed) * style.speed
    volume = (_first(request.volume, details.volume, settings.volume) or 0.0) * style.volume
    take = Take(
        utterance,
        speed=min(max(speed, MIN_SPEED), MAX_SPEED),
        volume=min(volume, MAX_VOLUME),
        repeatable=seed is not None or utterance.sampling.temperature == 0,
    )
    engine = performer.loaded.engine
    engine.prepare(voice.source)
    if not settings.cache or request.raw or request.background:
        return take
    files = [path.stat() for path in (voice.source.sample, voice.source.state) if path]
    key = cache_key(
        engine.fingerprint,
        replace(take, utterance=replace(utterance, seed=-1 if seed is None else seed)),
        [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in files],
        rate,
    )
    return replace(take, key=key, cached=stage.cache.get(key))


def _first(*values: Value | None) -> Value | None:
    return next((value for value in values if value is not None), None)
