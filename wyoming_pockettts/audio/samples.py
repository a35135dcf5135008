"""Checking and preparing a recording to clone a voice from."""

from pathlib import Path

import numpy as np

from wyoming_pockettts.audio.blocks import power_of
from wyoming_pockettts.audio.decoding import read_recording
from wyoming_pockettts.audio.loudness import TARGET_DB, levelled, speech_level
from wyoming_pockettts.audio.pcm import Samples
from wyoming_pockettts.errors import VoiceError

MIN_SPEECH_SECONDS = 1.0

_WINDOW_SECONDS = 0.02
_SILENT_DB = -55.0
# Against the loud windows of the same recording.
_PAUSE_DB = -30.0
_MOST_CLIPPED_SHARE = 0.01
_SANE_LEVEL_DB = 10.0
# In windows: quiet at an end is left alone up to the first, and else cut down to the second.
_LONG_QUIET, _KEPT_QUIET = 25, 5
_PAUSE_WINDOWS = 6
_FADE_SECONDS = 0.01


def read_voice_sample(
    source: Path | bytes, rate: int, *, max_seconds: float = 600, keep_seconds: float | None = 30
) -> Samples:
    """Decode, check, trim, cut at a pause within `keep_seconds`, and level.

    Each step is taken only if it is needed, so a clean sample at `rate` comes back unchanged.
    Raises VoiceError or LimitError with the reason.
    """
    recording = read_recording(source, rate, max_seconds)
    samples = recording.samples
    window = round(rate * _WINDOW_SECONDS)
    if len(samples) < MIN_SPEECH_SECONDS * rate:
        raise _too_short(len(samples) / rate)
    samples = _trimmed(samples, window)
    clipped = min(1.0, recording.clipped_seconds * rate / len(samples))
    if clipped > _MOST_CLIPPED_SHARE:
        raise VoiceError(
            f"The recording is clipped: {clipped:.0%} of it is at full scale, and a clone would "
            "copy the distortion.",
            "Record again with less gain, or further from the microphone.",
        )
    if keep_seconds is not None and len(samples) > keep_seconds * rate:
        samples = _cut_at_pause(samples[: int(keep_seconds * rate)], window, rate)
    centred = samples - samples.mean()
    if abs(speech_level(centred, rate) - TARGET_DB) > _SANE_LEVEL_DB:
        return levelled(centred, rate)
    return samples


def _too_short(seconds: float) -> VoiceError:
    return VoiceError(
        f"The recording is too short: it has {seconds:.2f} s of sound, and cloning needs at least "
        f"{MIN_SPEECH_SECONDS:g} s.",
        "Record 10 to 30 seconds of speech.",
    )


def _window_powers(samples: Samples, window: int) -> Samples:
    """By variance, so that a microphone's constant offset is not taken for sound."""
    powers: Samples = samples[: len(samples) // window * window].reshape(-1, window).var(axis=1)
    return powers


def _trimmed(samples: Samples, window: int) -> Samples:
    powers = _window_powers(samples, window)
    loud = np.sort(powers)[-5]  # Not the very loudest, which may be the click of a button.
    if loud < power_of(_SILENT_DB):
        raise VoiceError("The recording is silent.", "Check the microphone and record again.")
    sounding = powers > loud * power_of(_PAUSE_DB)
    if (seconds := np.count_nonzero(sounding) * _WINDOW_SECONDS) < MIN_SPEECH_SECONDS:
        raise _too_short(float(seconds))
    # Speech lasts, and a click does not.
    lasting = np.flatnonzero(np.convolve(sounding, np.ones(3), "valid") == 3)
    if not len(lasting):
        raise VoiceError("The recording has only clicks.", "Record 10 to 30 seconds of speech.")
    first, end = int(lasting[0]), int(lasting[-1]) + 3
    if len(powers) - end > _LONG_QUIET:
        samples = samples[: (end + _KEPT_QUIET) * window]
    return samples[(first - _KEPT_QUIET) * window :] if first > _LONG_QUIET else samples


def _cut_at_pause(samples: Samples, window: int, rate: int) -> Samples:
    """End in the last pause of the second half, or failing that at its quietest moment."""
    powers = _window_powers(samples, window)
    half = len(powers) // 2
    stretches = np.convolve(powers[half:], np.ones(_PAUSE_WINDOWS) / _PAUSE_WINDOWS, "valid")
    quiet = max(powers.max() * power_of(_PAUSE_DB), stretches.min() * 2)
    pause = half + int(np.flatnonzero(stretches <= quiet)[-1])
    kept = samples[: (pause + _PAUSE_WINDOWS // 2) * window].copy()
    fade = round(rate * _FADE_SECONDS)
    kept[-fade:] *= np.linspace(1, 0, fade, dtype=np.float32)
    return kept
