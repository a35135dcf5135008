"""Dropping the low noise that a model puts before and after its speech."""

from collections import deque

import numpy as np

from wyoming_pockettts.audio.pcm import BLOCK_SECONDS, Blocks, Samples, no_samples, power_of, powers

# Pocket TTS idles at -60 to -80 dB, with a tick of up to -53 dB as it starts.
_SPEECH = power_of(-45)
_NOISE = power_of(-57)
# A soft "f" or "h" lies between the two. It is found by looking back from the first clear speech.
_LOOK_BACK = round(0.2 / BLOCK_SECONDS)
_LONGEST_DIP = round(0.03 / BLOCK_SECONDS)
_MARGIN = round(0.015 / BLOCK_SECONDS)
# Quiet after speech may be the end, so it waits: all but its start, and only so much of it.
_QUIET = power_of(-52)
_DECAY = round(0.02 / BLOCK_SECONDS)
_MOST_WAITING = round(0.2 / BLOCK_SECONDS)


class Trimmer:
    """Passes speech and the pauses inside it unchanged, and speech without delay."""

    def __init__(self, rate: int) -> None:
        self.heard = False
        self._blocks = Blocks(rate)
        self._lead: deque[tuple[Samples, float]] = deque(maxlen=_LOOK_BACK)
        self._waiting: deque[Samples] = deque()
        self._quiet_blocks = 0
        self._last_sample: float | None = None

    def push(self, samples: Samples) -> Samples:
        blocks = self._blocks.push(samples)
        levels = powers(blocks)
        if self.heard and not self._quiet_blocks and min(levels, default=0) >= _QUIET:
            self._last_sample = float(blocks[-1, -1])
            return blocks.ravel()  # Most frames: speech throughout.
        kept: list[Samples] = []
        for block, power in zip(blocks, levels, strict=True):
            if not self.heard:
                self._lead.append((block, power))
                if power < _SPEECH:
                    continue
                self.heard = True
                self._keep(self._onset(), kept)
            elif power >= _QUIET:
                self._keep(block, kept)
            else:
                self._quiet_blocks += 1
                self._waiting.append(block)
                if self._quiet_blocks <= _DECAY or len(self._waiting) > _MOST_WAITING:
                    kept.append(self._waiting.popleft())
        if self.heard and len(blocks):
            self._last_sample = float(blocks[-1, -1])
        return np.concatenate(kept) if kept else no_samples()

    def end_piece(self) -> Samples:
        """What is left of this piece. Its closing quiet is kept only if more speech follows."""
        rest = self._blocks.take_rest()
        heard, self.heard = self.heard, False
        self._lead.clear()
        if not (heard and len(rest)):
            return no_samples()
        self._last_sample = float(rest[-1])
        if not self._waiting:
            return rest
        self._waiting.append(rest)
        return no_samples()

    def _keep(self, speech: Samples, kept: list[Samples]) -> None:
        if self._waiting:
            kept.extend(self._waiting)
            self._waiting.clear()
        self._quiet_blocks = 0
        kept.append(speech)

    def _onset(self) -> Samples:
        """The first clear block, with the soft sound that leads up to it."""
        lead = list(self._lead)
        first = len(lead) - 1
        for index in reversed(range(first)):
            if first - index > _LONGEST_DIP + 1:
                break
            if lead[index][1] >= _NOISE:
                first = index
        onset = np.concatenate([block for block, _ in lead[max(0, first - _MARGIN) :]])
        if self._last_sample is not None:
            # Start where the last piece stopped: a step would click, and a fade would dip.
            size = self._blocks.size
            onset[:size] += (self._last_sample - onset[0]) * np.linspace(1, 0, size)
        return onset
