"""Audio in blocks of 5 ms. Deciding per block makes a result independent of how input is cut."""

import numpy as np

from wyoming_pockettts.audio.pcm import Samples, no_samples

BLOCK_SECONDS = 0.005


def power_of(decibels: float) -> float:
    """The mean square of a signal at that level below full scale."""
    return float(10 ** (decibels / 10))


def powers(blocks: Samples) -> list[float]:
    """The mean square of each row."""
    means: list[float] = (np.add.reduce(blocks * blocks, axis=1) / blocks.shape[1]).tolist()
    return means


class Blocks:
    """Regroups a stream into rows of one block each."""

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
