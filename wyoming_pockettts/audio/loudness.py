"""Even loudness, volume and a limiter, as one gain that moves smoothly from block to block."""

import math

import numpy as np

from wyoming_pockettts.audio.pcm import BLOCK_SECONDS, Blocks, Samples, no_samples, power_of, powers

# By `Meter`, this is where Pocket TTS's default voice lies, which is then left nearly as it is.
TARGET_DB = -15.0
# One decibel is left for the overshoot of lossy codecs and players.
CEILING = 0.89

_MOST_CORRECTION_DB = 12.0
_SPEECH = power_of(-42)
_SMOOTHING = BLOCK_SECONDS / 0.025
# A soft first consonant must not pass for a quiet voice, so a boost waits for this much speech.
_SURE_AFTER_BLOCKS = 0.35 / BLOCK_SECONDS
# The correction settles within the first syllables, and may then only drift.
_FIRST_STEP_DB = 60 * BLOCK_SECONDS
_DRIFT_EVERY_BLOCKS = 8
_LATER_STEP_DB = 2 * BLOCK_SECONDS * _DRIFT_EVERY_BLOCKS
_SETTLED_AFTER_BLOCKS = 0.7 / BLOCK_SECONDS
_LIMITER_RELEASE = 10 ** (40 * BLOCK_SECONDS / 20)


class Meter:
    """The level of all speech so far. Each moment counts by its power, so pauses count for none."""

    def __init__(self) -> None:
        self._smoothed = 0.0
        self._weight = 1e-20
        self._weighted = 1e-40

    def add(self, power: float) -> None:
        self._smoothed = smoothed = self._smoothed + (power - self._smoothed) * _SMOOTHING
        self._weight += smoothed
        self._weighted += smoothed * smoothed

    def decibels(self) -> float:
        return 10 * math.log10(self._weighted / self._weight)


def speech_level(samples: Samples, rate: int) -> float:
    """The level of a whole recording, in decibels below full scale."""
    meter = Meter()
    for power in powers(Blocks(rate).push(samples)):
        meter.add(power)
    return meter.decibels()


def levelled(samples: Samples, rate: int, *, most_db: float = 40.0) -> Samples:
    """A whole recording at the target level, or as near as one gain gets without clipping."""
    gain = 10 ** (min(TARGET_DB - speech_level(samples, rate), most_db) / 20)
    peak = float(np.abs(samples).max(initial=1e-9))
    return samples * np.float32(min(gain, CEILING / peak))


class Leveller:
    """Levels, limits and fades one sentence. It looks one block ahead, and holds back no more."""

    def __init__(self, rate: int, volume: float, *, level: bool = True) -> None:
        self._level = level
        self._volume = volume
        self._blocks = Blocks(rate)
        self._ramp = np.arange(self._blocks.size, dtype=np.float32) / self._blocks.size
        self._meter = Meter()
        self._speech_blocks = 0
        self._correction_db = 0.0
        self._wanted = volume
        self._limiting = 1.0
        self._held = no_samples().reshape(0, self._blocks.size)
        self._held_allows = 0.0  # The highest gain for the held block. Zero makes the fade in.
        self._held_starts_at: list[float] = []

    def push(self, samples: Samples) -> Samples:
        blocks = self._blocks.push(samples)
        if not len(blocks):
            return no_samples()
        # The gain at each edge suits the blocks on both sides, so no peak between can pass.
        edges = self._held_starts_at
        peaks = np.maximum.reduce(np.abs(blocks), axis=1).tolist()
        for power, peak in zip(powers(blocks), peaks, strict=True):
            allowed = self._allowed_gain(power, peak)
            edges.append(min(allowed, self._held_allows))
            self._held_allows = allowed
        blocks = np.concatenate((self._held, blocks))
        self._held, self._held_starts_at = blocks[-1:], edges[-1:]
        gains = np.array(edges, np.float32)[:, None]
        ready: Samples = blocks[:-1] * (gains[:-1] + (gains[1:] - gains[:-1]) * self._ramp)
        return ready.ravel()

    def finish(self) -> Samples:
        """The last 5 to 10 ms, faded out."""
        tail = np.concatenate((self._held.ravel(), self._blocks.take_rest()))
        start = self._held_starts_at[0] if self._held_starts_at else 0.0
        faded: Samples = tail * np.linspace(start, 0, len(tail), dtype=np.float32)
        return faded.clip(-CEILING, CEILING)

    def _allowed_gain(self, power: float, peak: float) -> float:
        if (
            self._level and power > _SPEECH
        ):  # In a pause the gain stands still, so noise never swells.
            self._follow_level(power)
        if self._limiting < 1:
            self._limiting = min(1.0, self._limiting * _LIMITER_RELEASE)
        if peak * self._wanted * self._limiting > CEILING:
            self._limiting = CEILING / (peak * self._wanted)
        return self._wanted * self._limiting

    def _follow_level(self, power: float) -> None:
        self._meter.add(power)
        self._speech_blocks += 1
        settled = self._speech_blocks >= _SETTLED_AFTER_BLOCKS
        if settled and self._speech_blocks % _DRIFT_EVERY_BLOCKS:
            return
        aim = TARGET_DB - self._meter.decibels()
        if aim > 0:
            sureness = min(1.0, self._speech_blocks / _SURE_AFTER_BLOCKS)
            aim = min(aim, _MOST_CORRECTION_DB) * sureness**3
        step = _LATER_STEP_DB if settled else _FIRST_STEP_DB
        self._correction_db += max(-step, min(step, aim - self._correction_db))
        self._wanted = self._volume * 10 ** (self._correction_db / 20)
