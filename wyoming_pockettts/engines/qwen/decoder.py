"""Streaming from a vocoder that keeps no state: decode again with context, send what is new."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from wyoming_pockettts.engines.qwen.traits import CODEBOOKS, FRAME_SAMPLES
from wyoming_pockettts.errors import SynthesisError

# The vocoder is a cheap transformer that sees far back, and then costly convolutions that see
# less than ten frames back. Giving each its own context is exact, at little cost.
ATTENTION_CONTEXT = 300
CONVOLUTION_CONTEXT = 10
# Every decode pays for its context again, so batches grow once the listener has audio in hand.
_FIRST_BATCHES = (1, 1, 2, 2, 4, 4)
MAX_BATCH = 8

# Takes codes of the shape [frames, CODEBOOKS] and a count; returns that many last frames' audio.
Vocoder = Callable[[NDArray[np.int32], int], NDArray[np.float32]]


class StreamingDecoder:
    """One utterance's codes in, its audio out. `reference` is heard as context, but never sent."""

    def __init__(self, vocoder: Vocoder, reference: NDArray[np.int32] | None = None) -> None:
        self._vocoder = vocoder
        self._codes = [] if reference is None else list(reference)
        self._start = self._decoded = len(self._codes)
        self._batches = iter(_FIRST_BATCHES)
        self._batch = next(self._batches)

    @property
    def frames(self) -> int:
        return len(self._codes) - self._start

    @property
    def codes(self) -> NDArray[np.int32]:
        return np.array(self._codes[self._start :], np.int32).reshape(-1, CODEBOOKS)

    def push(self, frame: NDArray[np.int32]) -> NDArray[np.float32]:
        """The audio that is due, which is often none."""
        self._codes.append(frame)
        if len(self._codes) - self._decoded < self._batch:
            return np.empty(0, np.float32)
        self._batch = next(self._batches, MAX_BATCH)
        return self.flush()

    def flush(self) -> NDArray[np.float32]:
        """The audio of all frames that were not decoded yet."""
        new = len(self._codes) - self._decoded
        if not new:
            return np.empty(0, np.float32)
        sent = min(self._decoded, CONVOLUTION_CONTEXT)
        window = np.array(self._codes[-(ATTENTION_CONTEXT + new) :], np.int32)
        audio = self._vocoder(window, sent + new)
        if len(audio) != (sent + new) * FRAME_SAMPLES:
            raise SynthesisError(
                f"The vocoder's audio shrank or slipped: {len(audio)} samples for "
                f"{sent + new} frames.",
                "Check that it is the 12 Hz vocoder.",
            )
        self._decoded += new
        return audio[sent * FRAME_SAMPLES :]
