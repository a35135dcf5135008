"""What a caller asks for, and what it gets."""

import math
from collections.abc import AsyncIterable
from dataclasses import dataclass
from enum import Enum, auto

from wyoming_pockettts.engines.base import VoiceSource
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.models.scheduler import Priority
from wyoming_pockettts.settings.speech import (
    MAX_SAMPLE_RATE,
    MAX_SPEED,
    MAX_TEMPERATURE,
    MAX_VOLUME,
    MIN_SAMPLE_RATE,
    MIN_SPEED,
)
from wyoming_pockettts.voices.catalog import VoiceQuery

__all__ = ["Audio", "Playing", "Priority", "Request"]

_RANGES = {
    "speed": (MIN_SPEED, MAX_SPEED),
    "volume": (0, MAX_VOLUME),
    "temperature": (0, MAX_TEMPERATURE),
    "seed": (0, math.inf),
    "sample_rate": (MIN_SAMPLE_RATE, MAX_SAMPLE_RATE),
    "top_k": (0, math.inf),
    "top_p": (0, 1),
    "repetition_penalty": (0.1, 10),
    "max_frames": (1, math.inf),
}


class Playing(Enum):
    """What becomes of the audio, which decides what a slow machine does."""

    WHOLE = auto()  # It is collected, so it leaves as it is made.
    STREAM = auto()  # It is played as it comes, so it may be held back.
    # Someone waits for it. It may also be filled with silence and cut short at a clause, and any
    # voice is better than none.
    REPLY = auto()


@dataclass(frozen=True, kw_only=True)
class Request:
    """Something to say. None means the voice's own default, and then the server's.

    Raises RequestError for a value out of range.
    """

    text: str | AsyncIterable[str]
    voice: str | None = None
    language: str | None = None  # "auto" lets a model of many languages tell from the text.
    model: str | None = None
    speed: float | None = None
    volume: float | None = None
    temperature: float | None = None
    seed: int | None = None
    instructions: str | None = None
    sample_rate: int | None = None
    raw: bool = False  # Skip the text rules, the audio finishing and the cache.

    # The rest serves the servers, `compat` and voice design, and is not part of the public API.
    priority: Priority = Priority.LIVE
    playing: Playing = Playing.WHOLE
    source: VoiceSource | None = None  # In place of a named voice.
    voice_speaker: str | None = None  # One of the people in a Piper voice.
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float | None = None
    max_frames: int | None = None  # Per piece.

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise RequestError(f"{name} must be {allowed}, not {value}.", field=name)

    @property
    def voice_query(self) -> VoiceQuery:
        return VoiceQuery(
            name=self.voice,
            speaker=self.voice_speaker,
            source=self.source,
            model=self.model,
            language=self.language,
            strict=self.priority in {Priority.LIVE, Priority.JOB}
            and self.playing is not Playing.REPLY,
            text=self.text if isinstance(self.text, str) else "",
        )


@dataclass(frozen=True, kw_only=True)
class Audio:
    """Mono, 16-bit, little-endian PCM."""

    pcm: bytes
    sample_rate: int

    @property
    def seconds(self) -> float:
        return len(self.pcm) / 2 / self.sample_rate
