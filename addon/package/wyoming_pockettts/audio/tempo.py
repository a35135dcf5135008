"""Speed at the same pitch, by overlapping stretches of similar waveform (WSOLA).

FFmpeg's filter does the same, but loading it costs more memory and time than a first frame may.
"""

import numpy as np

from wyoming_pockettts.audio.pcm import Samples, no_samples

_HOP_SECONDS = 0.012
# Either way, so that the search spans a whole period of the lowest voice.
_SEARCH_SECONDS = 0.008


class Tempo:
    """Gives exactly `length / speed` samples, and holds back about 30 ms of its input."""

    def __init__(self, rate: int, speed: float) -> None:
        self._speed = speed
        self._hop = round(rate * _HOP_SECONDS)
        self._search = round(rate * _SEARCH_SECONDS)
        self._rise = np.sin(np.linspace(0, np.pi / 2, self._hop, dtype=np.float32)) ** 2
        self._input = no_samples()
        self._dropped = 0  # Positions count from the start of the stream, not of `_input`.
        self._follows = 0  # Where the input goes on from the last output.
        self._made = 0

    def push(self, samples: Samples, *, last: bool = False) -> Samples:
        self._input = np.concatenate((self._input, samples))
        received = self._dropped + len(self._input)
        owed = round(received / self._speed) - self._made
        reach = self._search + 2 * self._hop
        if last and len(self._input) < 2 * self._hop:
            self._input = np.pad(self._input, (0, 2 * self._hop - len(self._input)))
        hops = [no_samples()]
        while owed > 0 and (last or (owed >= self._hop and self._due() + reach <= received)):
            hops.append(self._next_hop()[:owed])
            owed -= self._hop
        needed = min(self._follows, self._due() - self._search, received - reach - self._search)
        if needed > self._dropped:
            self._input = self._input[needed - self._dropped :]
            self._dropped = needed
        return np.concatenate(hops)

    def _due(self) -> int:
        """The place in the input that the output has reached."""
        return round(self._made * self._speed)

    def _next_hop(self) -> Samples:
        """Blend from the natural continuation into the most similar stretch near the due place."""
        hop, due = self._hop, self._due() - self._dropped
        natural = self._input[self._follows - self._dropped :][:hop]
        latest = min(due + self._search, len(self._input) - 2 * hop) if self._made else 0
        earliest = max(0, latest - 2 * self._search)
        nearby = self._input[earliest : latest + hop].astype(np.float64)
        energy = np.concatenate(([0.0], np.cumsum(nearby * nearby)))
        likeness = np.correlate(nearby, natural) / np.sqrt(energy[hop:] - energy[:-hop] + 1e-9)
        best = earliest + int(likeness.argmax())
        self._follows = self._dropped + best + hop
        self._made += hop
        blended: Samples = natural + (self._input[best : best + hop] - natural) * self._rise
        return blended
