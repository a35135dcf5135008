import numpy as np
import pytest

from tests.audio.signals import level, strongest_frequency, tone
from wyoming_pockettts.audio.pcm import Resampler, from_pcm, silence, to_pcm


def test_every_value_survives_the_round_trip():
    pcm = np.arange(-32768, 32768).astype("<i2").tobytes()
    assert to_pcm(from_pcm(pcm)) == pcm


def test_overs_are_clipped_and_not_wrapped():
    assert list(np.frombuffer(to_pcm(np.float32([1.39, 1, -1.39])), "<i2")) == [32767] * 2 + [
        -32768
    ]


def test_silence_is_whole_samples():
    assert silence(0.25, 22050) == bytes(2 * 5512)


def test_resampling_keeps_length_and_pitch_and_lets_no_alias_through():
    lower = Resampler(24000, 16000).push(tone(1, pitch=440), last=True)
    assert len(lower) == 16000
    assert strongest_frequency(lower, 16000) == pytest.approx(440, abs=0.5)
    too_high = Resampler(24000, 16000).push(tone(1, pitch=10_000), last=True)
    assert level(too_high[800:-800]) < -90
