"""Settles all that decides one sentence's sound."""

import hashlib
import logging
import re
import secrets
from dataclasses import dataclass, replace
from typing import TypeVar

from wyoming_pockettts.engines.base import Engine, Sampling, Utterance
from wyoming_pockettts.engines.registry import family_of
from wyoming_pockettts.errors import SynthesisError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.speech import MAX_SPEED, MAX_VOLUME, MIN_SPEED
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.system.languages import base_language, language_tag
from wyoming_pockettts.text.normalize import LANGUAGES
from wyoming_pockettts.text.rules import TextRules
from wyoming_pockettts.text.scripts import readable
from wyoming_pockettts.text.segments import CLAUSE_GAP, Sentence
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.resolver import LoadedVoice

_LOGGER = logging.getLogger(__name__)

UNDETERMINED = "und"
_CLAUSE_END = re.compile(r"(?<=[,;:–—]) ")
# Shorter ones, as in a list, would each sound like a sentence of its own.
_LEAST_CLAUSE_CHARS = 20

Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class SentencePlan:
    """A sentence that is ready for its engine."""

    sentence: Sentence
    voice: LoadedVoice
    utterance: Utterance
    pieces: tuple[Utterance, ...]  # The first try of each; none if there is nothing to say.
    speed: float
    volume: float
    sample_rate: int
    raw: bool
    seed: int | None  # None if it was left to chance.
    notice: str | None = None  # What was left out of it.
    key: str | None = None  # Its name in the cache, if it may go there.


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


def plan_sentence(  # noqa: PLR0913
    sentence: Sentence,
    loaded: LoadedVoice,
    request: Request,
    *,
    rate: int,
    settings: Settings,
    rules: TextRules,
) -> SentencePlan:
    """Blocks, for long if the engine has yet to prepare the voice."""
    voice, details, style = loaded.voice, loaded.voice.details, sentence.style
    language = text_language(style.language or request.language, voice, settings)
    text, notice = (
        (sentence.text, None) if request.raw else _words(sentence, language, loaded, rules)
    )
    _LOGGER.debug("%s says %r", voice.name, text)
    code = base_language(language)
    instructions = request.instructions or details.instructions or settings.instructions
    seed = _first(request.seed, settings.seed)
    utterance = Utterance(
        text=text,
        source=voice.source,
        language=code if code in voice.languages else None,
        seed=secrets.randbits(32) if seed is None else seed,
        instructions=instructions if loaded.model.follows_instructions else None,
        runs_on=sentence.runs_on,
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
    return SentencePlan(
        sentence=sentence,
        voice=loaded,
        utterance=utterance,
        pieces=_pieces(loaded.loaded.engine, utterance) if text.strip() else (),
        speed=min(max(speed, MIN_SPEED), MAX_SPEED),
        volume=min(volume, MAX_VOLUME),
        sample_rate=rate,
        raw=request.raw,
        seed=seed,
        notice=notice,
    )


def plan_clauses(plan: SentencePlan) -> list[SentencePlan]:
    """The sentence as several, if it has clauses. Its numbers are words by now. Blocks."""
    texts = [""]
    for part in _CLAUSE_END.split(plan.utterance.text):
        if len(texts[-1]) >= _LEAST_CLAUSE_CHARS:
            texts.append(part)
        else:
            texts[-1] = f"{texts[-1]} {part}".lstrip()
    if len(texts[-1]) < _LEAST_CLAUSE_CHARS:
        texts[-2:] = [" ".join(texts[-2:])]
    utterances = [replace(plan.utterance, text=text) for text in texts]
    return [
        replace(
            plan,
            sentence=Sentence(each.text, gap=CLAUSE_GAP if index else plan.sentence.gap),
            utterance=each,
            pieces=_pieces(plan.voice.loaded.engine, each),
        )
        for index, each in enumerate(utterances)
    ]


def piece_seed(seed: int, index: int, attempt: int) -> int:
    """The seed of one try of one piece, from that of its sentence."""
    digest = hashlib.sha256(f"{seed:x}/{index}/{attempt}".encode()).digest()
    return int.from_bytes(digest[:4], "little") >> 1


def _words(
    sentence: Sentence, language: str, loaded: LoadedVoice, rules: TextRules
) -> tuple[str, str | None]:
    """What the model is to say, and a notice if there is writing that it cannot read."""
    family = family_of(loaded.model)
    text = rules.spoken(sentence, language, keep_digits=family is None or family.reads_digits)
    return readable(text, loaded.voice.languages)


def _pieces(engine: Engine, utterance: Utterance) -> tuple[Utterance, ...]:
    engine.prepare(utterance.source)
    try:
        texts = engine.split(utterance.text)
    except Exception as error:
        raise SynthesisError(
            f"The engine cannot read this text ({error!r}).", "Reword it."
        ) from error
    return tuple(
        replace(
            utterance,
            text=text,
            seed=piece_seed(utterance.seed, index, 0),
            runs_on=utterance.runs_on and index == len(texts) - 1,
        )
        for index, text in enumerate(texts)
    )


def _first(*values: Value | None) -> Value | None:
    return next((value for value in values if value is not None), None)
