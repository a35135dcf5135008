"""What the checking of short replies remembers: what the house says, and how each check went."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.system.files import write_atomically

_LOGGER = logging.getLogger(__name__)

MAX_SAID = 200
MAX_VOICES = 4
MAX_OUTCOMES = 600


class Reply(BaseModel):
    """A short sentence, with all of its request that decides the sound."""

    model_config = ConfigDict(frozen=True)

    text: str
    voice: str
    language: str | None = None
    speed: float | None = None
    volume: float | None = None
    temperature: float | None = None
    instructions: str | None = None
    sample_rate: int | None = None

    def request(self) -> Request:
        return Request(**self.model_dump())


class Outcome(BaseModel):
    """`heard` is for the attempt that is kept, or else for the last."""

    text: str
    voice: str
    language: str
    right: bool
    heard: str
    kept: bool
    sample_rate: int


class Ledger(BaseModel):
    """Lists hold the latest last, and outcomes go by cache key. Losing it only costs work."""

    version: Literal[1] = 1
    listener: str | None = None
    day: str = ""
    clips: int = 0
    seconds: float = 0.0
    voices: list[tuple[str, str]] = []  # With the language that each spoke.
    said: list[Reply] = []
    outcomes: dict[str, Outcome] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        with suppress(OSError, ValidationError):
            return cls.model_validate_json(path.read_bytes())
        return cls()

    def note_voice(self, voice: str, language: str) -> None:
        used = (voice, language)
        self.voices = [*(each for each in self.voices if each != used), used][-MAX_VOICES:]

    def note_said(self, reply: Reply) -> None:
        self.said = [*(each for each in self.said if each != reply), reply][-MAX_SAID:]

    def note_outcome(self, key: str, outcome: Outcome) -> None:
        self.outcomes.pop(key, None)
        self.outcomes[key] = outcome
        if len(self.outcomes) > MAX_OUTCOMES:
            del self.outcomes[next(iter(self.outcomes))]


def listening_folder(settings: Settings) -> Path:
    """In the cache, so that no backup holds what the house has said."""
    return settings.cache_folder / "listening"


def ledger_file(settings: Settings) -> Path:
    """`cache clear` deletes it."""
    return listening_folder(settings) / "replies.json"


def write_ledger(path: Path, content: str) -> bool:
    """Whether it was written. A full disk stops no check."""
    try:
        write_atomically(path, content.encode(), durable=False)
    except OSError as error:
        _LOGGER.debug("Cannot write %s: %s", path, error.strerror)
        return False
    return True
