import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.audio.signals import (
    RATE,
    SENTENCE,
    join,
    level,
    noise,
    pitch_ratio,
    strongest_frequency,
    tone,
)
from tests.support.piper import speech
from wyoming_pockettts.audio.finishing import Finisher, RawFinisher
from wyoming_pockettts.audio.pcm import from_pcm, to_pcm

MS = RATE // 1000


def run(finisher, *pieces, size=1920):
    pcm = b""
    for index, piece in enumerate(pieces):
        if index:
            finisher.next_piece()
        for start in range(0, len(piece), size):
            pcm += finisher.push(piece[start : start + size])
    return from_pcm(pcm + finisher.finish())


def finished(*pieces, rate=RATE, **options):
    return run(Finisher(RATE, rate, **options), *pieces)


def loudness(samples):
    """The mean power of the windows within 15 dB of the whole, much as BS.1770 gates."""
    windows = samples[: len(samples) // 2400 * 2400].reshape(-1, 2400)
    return level(join(*(each for each in windows if level(each) > level(samples) - 15)))


def test_leading_noise_goes_with_the_tick_at_its_start():
    output = finished(join(noise(0.005, -53), noise(0.175), tone(0.5)))
    assert 500 * MS <= len(output) <= 520 * MS


def test_a_quiet_first_sound_stays_even_before_a_short_gap():
    soft = noise(0.1, -52, seed=1)
    output = finished(join(noise(0.2), soft, noise(0.02), tone(0.5)))
    assert 620 * MS <= len(output) <= 640 * MS
    assert output[-620 * MS : -520 * MS] == pytest.approx(soft, abs=1e-4)


def test_trailing_noise_goes_and_a_pause_inside_stays():
    output = finished(join(tone(0.3), noise(0.6), tone(0.3), noise(0.14, -55)))
    assert 1200 * MS <= len(output) <= 1225 * MS


def test_a_loud_first_frame_leaves_at_once_but_for_a_few_milliseconds():
    assert len(from_pcm(Finisher(RATE, RATE).push(tone(0.08)))) == 75 * MS


def test_a_long_pause_is_not_held_back_whole():
    assert len(from_pcm(Finisher(RATE, RATE).push(join(tone(0.1), noise(5))))) > 4.8 * RATE


@pytest.mark.parametrize("options", [{}, {"speed": 0.5}, {"rate": 16000}])
@pytest.mark.parametrize("samples", [noise(0), noise(1), np.zeros(5000, np.float32)])
def test_noise_alone_gives_nothing(samples, options):
    assert len(finished(samples, **options)) == 0


def test_heard_is_about_the_current_piece():
    finisher = Finisher(RATE, RATE)
    states = []
    for samples in (noise(0.2), tone(0.1), noise(0.2), None, noise(0.2), tone(0.1)):
        finisher.next_piece() if samples is None else finisher.push(samples)
        states.append(finisher.heard)
    assert states == [False, True, True, False, False, True]


def test_only_the_ends_are_faded():
    steady = np.full(RATE // 2, 10 ** (-15 / 20), np.float32)
    output = finished(steady, steady)
    assert len(output) == RATE
    assert output[0] == output[-1] == 0
    assert np.abs(np.diff(output)).max() < 0.003
    assert output[300 * MS : -5 * MS] == pytest.approx(steady[0], rel=0.03)


def test_a_later_piece_loses_its_lead_and_adds_no_pause():
    output = finished(join(tone(0.3), noise(0.06)), join(noise(0.2), tone(0.3)))
    assert 660 * MS <= len(output) <= 680 * MS


def test_a_silent_piece_leaves_no_trace():
    first, last = join(tone(0.3), noise(0.1)), join(noise(0.2), tone(0.3))
    assert np.array_equal(finished(first, noise(1), last), finished(first, last))
    assert np.array_equal(finished(first, noise(1)), finished(first))


def test_a_piece_that_is_cut_off_does_not_click():
    cut_at_a_crest = tone(0.3 + 1 / 800)
    output = finished(cut_at_a_crest, join(noise(0.2), tone(0.3)))
    assert np.abs(np.diff(output)).max() < 1.5 * np.abs(np.diff(cut_at_a_crest)).max()


@pytest.mark.parametrize("speed", [0.25, 0.5, 0.9, 1.01, 1.25, 2, 4])
@pytest.mark.parametrize("pitch", [70, 233])
def test_speed_changes_the_length_and_neither_pitch_nor_purity(speed, pitch):
    output = finished(tone(2, pitch=pitch), speed=speed)
    assert len(output) == round(2 * RATE / speed)
    assert strongest_frequency(output) == pytest.approx(pitch, rel=0.005)
    crests = [np.abs(output[at : at + 20 * MS]).max() for at in range(4800, len(output) - 720, 240)]
    assert max(crests) / min(crests) < 1.1


@pytest.mark.parametrize("speed", [0.5, 1.25, 2])
def test_speech_keeps_its_pitch_at_another_speed(speed):
    usual, changed = finished(speech(SENTENCE)), finished(speech(SENTENCE), speed=speed)
    assert len(changed) == pytest.approx(len(usual) / speed, abs=1)
    assert pitch_ratio(changed, usual) == pytest.approx(1, abs=0.02)


def test_voices_that_are_far_apart_come_out_about_as_loud():
    levels = [loudness(finished(speech(SENTENCE) * gain)) for gain in (0.3, 0.5, 1, 2)]
    assert max(levels) - min(levels) < 2


@pytest.mark.parametrize("gain", [0.3, 1])
def test_the_gain_settles_and_does_not_pump(gain):
    syllables = [tone(0.2, decibels) * gain for decibels in [-13, -25, -16, -30] * 6]
    output = finished(join(*syllables)).reshape(len(syllables), -1)
    gains = [level(after) - level(before) for before, after in zip(syllables, output, strict=True)]
    assert np.ptp(gains[4:-1]) < 1


def test_noise_does_not_swell_in_a_pause():
    pause = noise(2, -50)
    output = finished(join(tone(1), pause, tone(1)))
    assert level(output[2 * RATE : 3 * RATE]) == pytest.approx(-50, abs=0.5)


@pytest.mark.parametrize("volume", [0, 0.25, 2])
def test_volume_is_a_plain_factor_below_the_limiter(volume):
    assert finished(tone(1), volume=volume) == pytest.approx(finished(tone(1)) * volume, abs=1e-4)


@pytest.mark.parametrize("rate", [RATE, 16000, 48000])
@pytest.mark.parametrize("volume", [1, 4])
def test_peaks_never_reach_full_scale(rate, volume):
    samples = speech(SENTENCE)
    samples *= 1.39 / np.abs(samples).max()
    assert np.abs(finished(samples, rate=rate, volume=volume)).max() < 0.9


def test_the_limiter_turns_down_and_does_not_distort():
    output = finished(tone(3, pitch=110), volume=4)[RATE : 2 * RATE]
    power = np.abs(np.fft.rfft(output)) ** 2
    assert 0.8 < output.max() < 0.9
    assert power[110] / power.sum() > 0.999


def test_the_level_comes_back_after_a_spike():
    samples = tone(2)
    samples[RATE] = 1.39
    output = finished(samples)
    assert output.max() < 0.9
    assert level(output[-RATE // 2 :]) == pytest.approx(-15, abs=0.5)


@pytest.mark.parametrize("rate", [8000, 22050, 96000])
def test_another_rate_keeps_length_and_pitch(rate):
    output = finished(tone(1), rate=rate)
    assert len(output) == rate
    assert strongest_frequency(output, rate) == pytest.approx(200, abs=0.5)


STRETCHES = st.tuples(st.floats(0, 0.25), st.sampled_from([-70, -55, -44, -30, -15, 0]))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    pieces=st.lists(st.lists(STRETCHES, min_size=1, max_size=4), min_size=1, max_size=3),
    size=st.integers(17, 3000),
    source_rate=st.sampled_from([24000, 22050]),
    rate=st.sampled_from([24000, 16000]),
    speed=st.just(1.0) | st.floats(0.25, 4),
)
def test_the_bytes_do_not_depend_on_how_the_input_is_cut(pieces, size, source_rate, rate, speed):
    pieces = [join(*(noise(*each, seed=size) for each in piece)) for piece in pieces]
    for make in (
        lambda: Finisher(source_rate, rate, speed=speed),
        lambda: RawFinisher(source_rate, rate),
    ):
        assert np.array_equal(run(make(), *pieces, size=size), run(make(), *pieces, size=10**6))


@pytest.mark.parametrize("speed", [0.25, 1, 4])
@pytest.mark.parametrize("length", [120, 121, 500, 769, 1200])
def test_a_very_short_sound_keeps_its_length(speed, length):
    assert len(finished(tone(1)[:length], speed=speed)) == round(length / speed)


def test_an_engine_may_reuse_its_buffer():
    samples = join(noise(0.16), tone(0.16), noise(0.16), tone(0.16))
    finisher, buffer, pcm = Finisher(RATE, RATE), np.empty(1920, np.float32), b""
    for frame in samples.reshape(-1, 1920):
        buffer[:] = frame
        pcm += finisher.push(buffer)
    assert pcm + finisher.finish() == to_pcm(finished(samples))


def test_raw_output_is_the_input():
    samples = join(noise(0.2), tone(0.2, 3), noise(0.2))
    assert to_pcm(run(RawFinisher(RATE, RATE), samples, samples)) == to_pcm(samples) * 2


def test_the_native_rate_imports_no_codec_or_resampler():
    code = """
import sys, numpy
from wyoming_pockettts.audio import chimes, finishing, formats, samples
for speed in (1, 1.25):
    finisher = finishing.Finisher(24000, 24000, speed=speed)
    pcm = finisher.push(numpy.ones(1920, "float32")) + finisher.finish()
    formats.open_encoder("wav", 24000).push(pcm)
print(sorted({"av", "soxr"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
