"""From a model's frames to the PCM that is played.

A finisher serves one sentence. It is deterministic, and its bytes do not depend on how the input
is cut.
"""

import numpy as np

from wyoming_pockettts.audio.loudness import Leveller
from wyoming_pockettts.audio.pcm import Resampler, Samples, no_samples, to_pcm
from wyoming_pockettts.audio.tempo import Tempo
from wyoming_pockettts.audio.trimming import Trimmer

# Raise it when the same frames would give other bytes, so that cached audio is made again.
FINISHING_VERSION = 1


class Finisher:
    """Trims, changes speed, resamples, levels, limits and fades the two ends."""

    def __init__(
        self,
        source_rate: int,
        rate: int,
        *,
        speed: float = 1.0,
        volume: float = 1.0,
        level: bool = True,
    ) -> None:
        """Without `level`, the engine's own loudness stays, apart from the volume."""
        self._trimmer = Trimmer(source_rate)
        self._tempo = None if speed == 1 else Tempo(source_rate, speed)
        self._resampler = Resampler(source_rate, rate)
        # Last, because resampling makes new peaks.
        self._leveller = Leveller(rate, volume, level=level)
        self._carried = no_samples()

    @property
    def heard(self) -> bool:
        """Whether the current piece has had anything above the leading noise."""
        return self._trimmer.heard

    def push(self, samples: Samples) -> bytes:
        return self._process(self._trimmer.push(samples), last=False)

    def next_piece(self) -> None:
        """The model starts another piece of this sentence, whose leading noise is trimmed too."""
        self._carried = np.concatenate((self._carried, self._trimmer.end_piece()))

    def finish(self) -> bytes:
        """What was held back, faded out. Nothing may be pushed after it."""
        return self._process(self._trimmer.end_piece(), last=True)

    def _process(self, samples: Samples, *, last: bool) -> bytes:
        if len(self._carried):
            samples, self._carried = np.concatenate((self._carried, samples)), no_samples()
        if not (len(samples) or last):
            return b""
        if self._tempo:
            samples = self._tempo.push(samples, last=last)
        samples = self._leveller.push(self._resampler.push(samples, last=last))
        if last:
            samples = np.concatenate((samples, self._leveller.finish()))
        return to_pcm(samples)


class RawFinisher:
    """The model's own output: only resampled, if the rates differ, and clipped."""

    def __init__(self, source_rate: int, rate: int) -> None:
        self.heard = False
        self._resampler = Resampler(source_rate, rate)

    def push(self, samples: Samples) -> bytes:
        self.heard = self.heard or len(samples) > 0
        return to_pcm(self._resampler.push(samples))

    def next_piece(self) -> None:
        self.heard = False

    def finish(self) -> bytes:
        return to_pcm(self._resampler.push(no_samples(), last=True))
