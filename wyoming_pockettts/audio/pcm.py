"""Mono audio in its two forms: float samples at full scale 1, and 16-bit little-endian PCM."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

SAMPLE_BYTES = 2
BLOCK_SECONDS = 0.005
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


def power_of(decibels: float) -> float:
    """The mean square of a signal at that level below full scale."""
    return float(10 ** (decibels / 10))


def powers(blocks: Samples) -> list[float]:
    """The mean square of each row."""
    means: list[float] = (np.add.reduce(blocks * blocks, axis=1) / blocks.shape[1]).tolist()
    return means


class Blocks:
    """Regroups a stream into rows of one block each, so that no result depends on its cuts."""

    def __init__(self, rate: int) -> None:
        self.size = max(1, round(rate * BLOCK_SECONDS))
        self._rest = no_samples()

    def push(self, samples: Samples) -> Samples:
        """The blocks that are now whole. They share no memory with `samples`."""
        joined = np.concatenate((self._rest, samples), dtype=np.float32)
        whole = len(joined) - len(joined) % self.size
        self._rest = joined[whole:]
        return joined[:whole].reshape(-1, self.size)

    def take_rest(self) -> Samples:
        """The samples that do not fill a block."""
        rest, self._rest = self._rest, no_samples()
        return rest
