"""Signals to feed in, and ways to measure what comes out."""

import subprocess

import numpy as np

from tests.support.tools import require_program

RATE = 24000
SENTENCE = "Five fresh figs fell from the shelf, so the kitchen is a mess."


def tone(seconds, decibels=-15.0, pitch=200.0, rate=RATE):
    time = np.arange(round(seconds * rate)) / rate
    return np.float32(2**0.5 * 10 ** (decibels / 20) * np.sin(2 * np.pi * pitch * time))


def noise(seconds, decibels=-70.0, rate=RATE, seed=0):
    draws = np.random.default_rng(seed).standard_normal(round(seconds * rate))
    return np.float32(10 ** (decibels / 20) * draws)


def join(*parts):
    return np.concatenate(parts)


def level(samples):
    return 10 * np.log10(np.mean(np.float64(samples) ** 2) + 1e-20)


def strongest_frequency(samples, rate=RATE):
    spectrum = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 8 * rate))
    return spectrum.argmax() / 8


def pitch_ratio(changed, original, rate=RATE):
    """The median ratio of two recordings' pitches, at the same voiced places of each."""
    places = np.linspace(0, 1, 200)
    periods = [[_period(each, place, rate) for place in places] for each in (original, changed)]
    ratios = np.divide(*periods)
    assert np.isfinite(ratios).sum() > 20
    return np.nanmedian(ratios)


def _period(samples, place, rate):
    size, shortest, longest = rate // 25, rate // 400, rate // 70
    window = samples[max(0, round(place * len(samples)) - size // 2) :][:size]
    likeness = np.fft.irfft(np.abs(np.fft.rfft(window, 2 * size)) ** 2)
    period = shortest + likeness[shortest:longest].argmax()
    return period if level(window) > -30 and likeness[period] > 0.6 * likeness[0] else np.nan


def ffmpeg(*arguments, stdin=b""):
    command = [require_program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, check=True)
    assert not done.stderr
    return done.stdout
