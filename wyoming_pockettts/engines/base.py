"""What an engine must provide. Everything here may block, so it runs off the event loop."""

import hashlib
import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from wyoming_pockettts.errors import BusyError, VoiceError
from wyoming_pockettts.settings import Settings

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
    aliases: tuple[str, ...] = ()  # Other ways to ask for it, such as a former name.
    # The presets of the other people in its model, by what Wyoming's `speaker` may call them.
    speakers: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, kw_only=True)
class VoiceSource:
    """What a voice is made from: exactly one of a preset, a sample, a state and a description."""

    preset: str | None = None
    sample: Path | None = None
    transcript: str | None = None  # What the sample says.
    state: Path | None = None  # In the `StateFormat` of an engine.
    design: str | None = None

    @property
    def file(self) -> Path | None:
        return self.sample or self.state


def recording_digest(sample: Path) -> str:
    """The stem of a state that was derived from this recording."""
    with sample.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


# To ask a model's `refusal` whether it can clone at all. The file is never opened.
ANY_RECORDING = VoiceSource(sample=Path("sample.wav"))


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
    source: VoiceSource
    language: str | None  # None lets a model of many languages tell from the text.
    seed: int
    runs_on: bool = False  # Its sentence goes on in another utterance, so it has no full stop.
    sampling: Sampling = field(default_factory=Sampling)
    instructions: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Frame:
    """New mono audio. It may be empty, to hand control back while there is nothing to play."""

    samples: NDArray[np.float32]
    sample_rate: int
    offset: int  # How many samples of this utterance came before.
    capped: bool = False  # The length limit ended the utterance, not the model.
    made_ahead: bool = False  # Work began while it was expected, so its time says nothing.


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
    # What one piece takes while it is in progress. It decides how many may be at once.
    piece_bytes: int
    # Threads that may step different utterances at the same moment.
    workers: int
    # Whether an utterance can be left waiting while another is stepped.
    interleaves: bool

    def prepare(self, source: VoiceSource) -> None:
        """Do a voice's slow, one-time work, on any thread. Quick when it is already done.

        Raises VoiceError if this engine cannot be that voice.
        """

    def split(self, text: str) -> Sequence[str]:
        """Cut text into the pieces that the model takes at once."""

    def expect(self, utterance: Utterance) -> AbstractContextManager[None]:
        """Say that a piece will be asked for soon. While the block is open, it may be worked on.

        The engine may then compute it beside other pieces, for a later `synthesize` of an equal
        utterance. Entering and leaving are cheap, never block, and may happen on any thread.
        It is called only after `prepare` of that voice.
        """

    def synthesize(self, utterance: Utterance) -> Generator[Frame, None, None]:
        """Speak one piece. Each step is about one frame's work; closing stops the work."""

    def export(self, source: VoiceSource, path: Path) -> None:
        """Write the state that `VoiceSource.state` reads. Raises VoiceError if there is none."""

    def close(self) -> None:
        """Give back memory, threads and processes. No utterance is open by then."""


class Model(Protocol):
    """A model that may be neither downloaded nor loaded. Only `download` and `load` are slow."""

    name: str
    kind: str  # That of its `Family`.
    languages: Sequence[str]  # ISO 639-1 codes; the first is the default.
    attribution: Attribution
    follows_instructions: bool

    def presets(self) -> Sequence[Preset]:
        """Its own voices, the default one first."""

    def refusal(self, source: VoiceSource) -> VoiceError | None:
        """Why it cannot be this voice and what to do about it, or None if it can."""

    def disk_bytes(self) -> int:
        """The size of its files on this machine; 0 until all that it needs are here."""

    def download(self, progress: Progress) -> None:
        """Fetch what is missing. Raises ModelError."""

    def remove(self) -> None:
        """Delete what was downloaded or built for it, never a folder of the user's."""

    def load(self, progress: Progress) -> Engine:
        """Download, build and warm up as needed. Raises ModelError."""


@dataclass(frozen=True, kw_only=True)
class StateFormat:
    """The file that an engine's `export` writes, and that users may put among their voices."""

    suffix: str
    signature: bytes  # A pattern for its first 16 bytes, as an upload has no name.
    check: Callable[[Path], object]  # Raises VoiceError for a file that is no such state.


@dataclass(frozen=True, kw_only=True)
class Family:
    """One kind of model, as the registry lists it. Nothing here loads a model."""

    kind: str
    known_models: Sequence[str]
    recognise_name: Callable[[str, Settings], Model | None]
    recognise_path: Callable[[Path, Settings], Model | None]
    needs: str  # A clause that says which files such a model has.
    state: StateFormat | None = None
    # The states that it keeps on disk for stored voices, each named by `recording_digest`.
    derived_states: Callable[[Settings], Iterable[Path]] | None = None
    # Raises ModelError for what can be known without loading, such as a missing library.
    check_runnable: Callable[[Model], None] = lambda _: None
    reads_digits: bool = True  # If not, they are written out even in a language without rules.
    levels_itself: bool = False  # Its loudness is left as the engine makes it.
    large: bool = False  # A second copy may not fit in memory beside a running server's.
    numerous: bool = False  # Its known models are listed only on request.
