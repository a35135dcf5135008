"""What an engine must provide. Everything here may block, so it runs off the event loop."""

import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from wyoming_pockettts.errors import BusyError

FRAME_SECONDS = 0.08


@dataclass(frozen=True, kw_only=True)
class Attribution:
    """Who made a model."""

    name: str
    url: str


@dataclass(frozen=True, kw_only=True)
class Preset:
    """A voice that comes with a model."""

    name: str
    language: str  # Its native language, as an ISO 639-1 code.
    description: str = ""
    licence: str = ""
    alias: str | None = None  # Another way to ask for it, such as a speaker's id.


@dataclass(frozen=True, kw_only=True)
class Speaker:
    """Who speaks: exactly one of a preset, a recording, a stored state and a description."""

    preset: str | None = None
    sample: Path | None = None
    transcript: str | None = None  # What the sample says.
    state: Path | None = None  # A Pocket voice state, or a Qwen3 clone prompt.
    design: str | None = None


# To ask a model's `refusal` whether it can clone at all. The file is never opened.
ANY_RECORDING = Speaker(sample=Path("sample.wav"))


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How the model draws its output. None means the model's own default."""

    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float | None = None
    max_frames: int | None = None


@dataclass(frozen=True, kw_only=True)
class Utterance:
    """One piece of text, with all that decides its sound."""

    text: str
    speaker: Speaker
    language: str | None  # None lets a model of many languages tell from the text.
    seed: int
    sampling: Sampling = field(default_factory=Sampling)
    instructions: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Frame:
    """New mono audio. It may be empty, to hand control back while there is nothing to play."""

    samples: NDArray[np.float32]
    sample_rate: int
    offset: int  # How many samples of this utterance came before.
    capped: bool = False  # The length limit ended the utterance, not the model.


class Progress:
    """How far a download or load is, shared between threads. It is also the way to stop one."""

    def __init__(self) -> None:
        self.stage = ""
        self.done = 0
        self.total = 0
        self.cancelled = threading.Event()

    def report(self, stage: str, done: int = 0, total: int = 0) -> None:
        """Note a stage ("downloading", "building" or "loading"). Raises once cancelled."""
        if self.cancelled.is_set():
            raise BusyError("Loading the model was cancelled.")
        self.stage, self.done, self.total = stage, done, total


class Engine(Protocol):
    """A loaded model. It holds the weights; each utterance holds its own state."""

    sample_rate: int
    # Changes whenever the same utterance would sound different: part of the audio cache's key.
    fingerprint: str
    # Main memory that closing the engine gives back.
    memory_bytes: int
    # Threads that may step different utterances at the same moment.
    workers: int
    # Whether an utterance can be left waiting while another is stepped.
    interleaves: bool

    def prepare(self, speaker: Speaker) -> None:
        """Do a speaker's slow, one-time work, on any thread. Quick when it is already done.

        Raises VoiceError if this engine cannot be that speaker.
        """

    def split(self, text: str) -> Sequence[str]:
        """Cut text into the pieces that the model takes at once."""

    def synthesize(self, utterance: Utterance) -> Generator[Frame, None, None]:
        """Speak one piece. Each step is about one frame's work; closing stops the work."""

    def export(self, speaker: Speaker, path: Path) -> None:
        """Write the state that `Speaker.state` reads. Raises VoiceError if there is none."""

    def close(self) -> None:
        """Give back memory, threads and processes. No utterance is open by then."""


class Model(Protocol):
    """A model that may be neither downloaded nor loaded. Only `download` and `load` are slow."""

    name: str
    kind: str  # "pocket", "qwen" or "piper"
    languages: Sequence[str]  # ISO 639-1 codes; the first is the default.
    attribution: Attribution
    follows_instructions: bool

    def presets(self) -> Sequence[Preset]:
        """Its own voices, the default one first."""

    def refusal(self, speaker: Speaker) -> str | None:
        """Why it cannot be this speaker and what to do about it, or None if it can."""

    def disk_bytes(self) -> int:
        """The size of its files on this machine; 0 until all that it needs are here."""

    def download(self, progress: Progress) -> None:
        """Fetch what is missing. Raises ModelError."""

    def remove(self) -> None:
        """Delete what was downloaded or built for it, never a folder of the user's."""

    def load(self, progress: Progress) -> Engine:
        """Download, build and warm up as needed. Raises ModelError."""
