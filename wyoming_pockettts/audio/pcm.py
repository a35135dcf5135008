"""Mono audio in its two forms: float samples at full scale 1, and 16-bit little-endian PCM."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

SAMPLE_BYTES = 2
_FULL_SCALE = 32768


def to_pcm(samples: Samples) -> bytes:
    """Round to 16 bits. Anything past full scale is clipped, never wrapped."""
    scaled = np.rint(samples * _FULL_SCALE)
    np.minimum(scaled, _FULL_SCALE - 1, out=scaled)
    np.maximum(scaled, -_FULL_SCALE, out=scaled)
    return scaled.astype("<i2").tobytes()


def from_pcm(pcm: bytes) -> Samples:
    """The exact inverse of `to_pcm`."""
    return np.frombuffer(pcm, "<i2").astype(np.float32) / np.float32(_FULL_SCALE)


def silence(seconds: float, rate: int) -> bytes:
    """PCM of that length, to the nearest sample."""
    return bytes(SAMPLE_BYTES * max(0, round(seconds * rate)))


def no_samples() -> Samples:
    """An empty array of the right type."""
    return np.empty(0, np.float32)


class Resampler:
    """Changes the rate of a stream. Between equal rates it does nothing, and imports nothing."""

    def __init__(self, source_rate: int, rate: int) -> None:
        self._stream = None
        if source_rate != rate:
            import soxr

            self._stream = soxr.ResampleStream(source_rate, rate, 1, dtype="float32")

    def push(self, samples: Samples, *, last: bool = False) -> Samples:
        if self._stream is None:
            return samples
        contiguous = np.ascontiguousarray(samples, np.float32)
        resampled: Samples = self._stream.resample_chunk(contiguous, last=last)
        return resampled
