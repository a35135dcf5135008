"""What the server and a model's process say to each other.

The server sends one job at a time. The process answers with any number of `Samples` and then one
other reply. `Cancel` may be sent at any moment, and ends the job that is running.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wyoming_pockettts.engines.base import Sampling
from wyoming_pockettts.engines.qwen.checkpoint import Checkpoint
from wyoming_pockettts.engines.qwen.prompt import ClonePrompt, Context

# Colder than this is greedy in effect, and dividing by it overflows.
_GREEDY_BELOW = 0.01


@dataclass(frozen=True, kw_only=True)
class Load:
    """The first job of every process. Answered by `Loaded`."""

    checkpoint: Checkpoint
    backend: str
    vocoder_backend: str
    threads: int | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Encode:
    """Make a recording into a voice. Answered by a `ClonePrompt`."""

    samples: NDArray[np.float32]
    transcript: str | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Speak:
    """Answered by `Spoken`, also when it is cancelled."""

    text: str
    language: str  # The model's name for it, or "auto".
    seed: int
    max_frames: int
    sampling: Sampling
    speaker: str | None = None
    instructions: str | None = None
    embedding: NDArray[np.float32] | None = None
    context: Context | None = None

    @property
    def greedy(self) -> bool:
        return self.sampling.temperature is not None and self.sampling.temperature < _GREEDY_BELOW

    @property
    def sampling_options(self) -> dict[str, bool | int | float]:
        """Those that were set, under the names that all the libraries use."""
        options: dict[str, bool | int | float] = {"do_sample": not self.greedy}
        for name in ("temperature", "top_p", "repetition_penalty"):
            if (value := getattr(self.sampling, name)) is not None:
                options[name] = float(value)
        if self.sampling.top_k is not None:
            options["top_k"] = min(self.sampling.top_k, 2**16)
        if self.greedy:
            del options["temperature"]
        return options


class Cancel:
    """Stop at the next frame."""


@dataclass(frozen=True)
class Loaded:
    """The model is warm."""

    backend: str  # The one that `auto` chose.


@dataclass(frozen=True, eq=False)
class Samples:
    """New audio: a whole number of frames."""

    samples: NDArray[np.float32]


@dataclass(frozen=True, kw_only=True, eq=False)
class Spoken:
    """The end of an utterance."""

    frames: int
    capped: bool
    codes: NDArray[np.int32] | None = None  # The GGML library does not show them.


@dataclass(frozen=True, kw_only=True)
class Failed:
    """The job raised an error, with these fields."""

    cause: str
    cure: str = "Try again."
    setting: str | None = None
    fatal: bool  # The process cannot be trusted with another job.


Job = Load | Encode | Speak
Reply = Loaded | ClonePrompt | Samples | Spoken | Failed
