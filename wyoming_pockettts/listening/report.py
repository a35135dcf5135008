"""What a listening check found. The latest report is kept, with its clips."""

import hashlib
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.listening.ledger import listening_folder
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.speech.request import Audio
from wyoming_pockettts.speech.sentences import voice_prefix
from wyoming_pockettts.system.files import write_atomically
from wyoming_pockettts.version import VERSION

Verdict = Literal["understood", "not_understood", "failed", "skipped"]
PrecisionVerdict = Literal["not_compared", "same_as_float", "lowered", "no_memory", "failed"]


class Line(BaseModel):
    """One phrase. `clip` names its sound file, unless the model made none."""

    text: str
    short: bool
    heard: str
    words: int
    errors: int
    lost: list[str]
    invented: list[str]
    clip: str | None


class Section(BaseModel):
    """One language of one model. `public_*` are names that are nobody's own."""

    language: str
    model: str
    voice: str = ""
    public_model: str
    public_voice: str = ""
    listener: str = ""
    verdict: Verdict = "failed"
    error_code: str | None = None
    summary: str = ""
    precision: PrecisionVerdict = "not_compared"
    precision_note: str = ""
    lines: list[Line] = []


class Report(BaseModel):
    """`ok` needs one language that was understood, and none that was not or that failed."""

    version: Literal[1] = 1
    time: float
    ok: bool
    sections: list[Section]

    @classmethod
    def read(cls, settings: Settings) -> Self | None:
        with suppress(OSError, ValidationError):
            return cls.model_validate_json(_report_file(settings).read_bytes())
        return None

    def write(self, settings: Settings) -> None:
        """Also deletes the clips of earlier reports. Raises SettingsError."""
        _write(_report_file(settings), self.model_dump_json().encode())
        own = {line.clip for section in self.sections for line in section.lines}
        for path in clips_folder(settings).glob("*.wav"):
            if path.name not in own:
                with suppress(OSError):
                    path.unlink()

    def public(self) -> dict[str, Any]:
        """For a bug report, so it has only words of our own.

        What was heard stays out, as a listener may be primed with the names in the house.
        """
        return {
            "version": self.version,
            "program": VERSION,
            "machine": platform.machine(),
            "ok": self.ok,
            "languages": [
                {
                    "model": section.public_model,
                    "voice": section.public_voice,
                    **section.model_dump(
                        include={"language", "listener", "verdict", "error_code", "precision"}
                    ),
                    "phrases": [
                        line.model_dump(include={"text", "words", "errors"})
                        | {"lost": line.lost, "invented": len(line.invented)}
                        for line in section.lines
                    ],
                }
                for section in self.sections
            ],
        }


def clips_folder(settings: Settings) -> Path:
    """The sound files of the latest report."""
    return listening_folder(settings) / "clips"


def store_clip(settings: Settings, plan: SentencePlan, audio: Audio) -> str | None:
    """Returns the file's name, unless the voice has been deleted. Raises SettingsError."""
    try:
        prefix = voice_prefix(plan)
    except OSError:
        return None
    name = f"{prefix}{hashlib.sha256(audio.pcm).hexdigest()[:12]}.wav"
    _write(clips_folder(settings) / name, encode(audio.pcm, audio.sample_rate, "wav"))
    return name


def _report_file(settings: Settings) -> Path:
    return listening_folder(settings) / "report.json"


def _write(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content, durable=False)
    except OSError as error:
        raise SettingsError(
            f"Cannot write to {path.parent}: {error.strerror}.", "Check its free space and owner."
        ) from error
