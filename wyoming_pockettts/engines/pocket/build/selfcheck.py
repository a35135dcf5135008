"""Compares a rounded network with float, on this machine and these weights."""

from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from wyoming_pockettts.engines.pocket.arrays import MOST_DECODED_FRAMES, Floats, PassResult
from wyoming_pockettts.engines.pocket.batch import FRAMES_BEFORE_END, PIECE_ROOM
from wyoming_pockettts.engines.pocket.description import FRAME_SAMPLES, Description
from wyoming_pockettts.engines.pocket.networks import Backbone, DecoderStream
from wyoming_pockettts.engines.pocket.voice_state import VoiceState

# A float head costs little speed and a float backbone much, so the head has the higher bar.
LEAST_LATENT_DB = MappingProxyType({"backbone": 30.0, "head": 35.0})
LEAST_AUDIO_DB = 32.0
MOST_END_DRIFT_FRAMES = 1
# In the quietest tenth of the audio, the error must be inaudible or well under what is there.
INAUDIBLE_DBFS = -70.0
LEAST_DB_UNDER_FLOOR = 12.0
_MOST_FRAMES = 48
_FRAMES_AFTER_END = 4


class Judgement(NamedTuple):
    """Whether a result is good enough, and the figures that say so."""

    passed: bool
    figures: str


@dataclass(frozen=True, kw_only=True)
class CheckSentence:
    """One sentence in one voice, with fixed noise."""

    description: Description
    voice: VoiceState | None
    text_rows: Floats

    def trace(self, backbone: Backbone, history: PassResult | None = None) -> PassResult:
        """Speech feeds on itself and drifts harmlessly, so a rival is given float's `history`."""
        cache, rows = backbone.open(self.voice, PIECE_ROOM), self.text_rows
        random, spread = np.random.default_rng(0), self.description.temperature**0.5
        steps: list[PassResult] = []
        limit = len(history.rows) if history else _MOST_FRAMES
        while len(steps) < limit:
            noise = random.normal(0, spread, (1, backbone.latent_size)).astype(np.float32)
            step = backbone.step([cache], [rows], noise)
            rows = history.rows[len(steps), None] if history else step.rows
            steps.append(step)
            ended = step.ends[0, 0] > self.description.end_threshold
            if ended and not history and len(steps) > FRAMES_BEFORE_END:
                limit = min(limit, len(steps) + _FRAMES_AFTER_END)
        return PassResult(*(np.vstack(column) for column in zip(*steps, strict=True)))

    def stepper(self, backbone: Backbone) -> Callable[[], object]:
        """Makes one more frame with each call, for timing."""
        cache, noise = (
            backbone.open(self.voice, PIECE_ROOM),
            np.ones((1, backbone.latent_size), "f"),
        )
        return lambda: backbone.step([cache], [self.text_rows[-1:]], noise)

    def is_the_same_in_a_batch(self, backbone: Backbone) -> bool:
        """A processor may have another routine for one row than for many, and round otherwise."""
        noise = np.random.default_rng(0).normal(size=(backbone.most_pieces, backbone.latent_size))
        results = set()
        for count in range(1, backbone.most_pieces + 1):
            caches = [backbone.open(None, 4) for _ in range(count)]
            rows = [self.text_rows[-1:]] * count
            for last in (self.text_rows[-2:], self.text_rows[-1:]):
                rows[-1] = last
                step = backbone.step(caches, rows, noise[-count:].astype(np.float32))
            results.add(b"".join(column[-1].tobytes() for column in step))
        return len(results) == 1

    def judge_latents(self, exact: PassResult, rival: PassResult, least_db: float) -> Judgement:
        closeness = decibels(exact.latents, rival.latents - exact.latents)
        drift = abs(self._end_frame(exact) - self._end_frame(rival))
        return Judgement(
            closeness >= least_db and drift <= MOST_END_DRIFT_FRAMES,
            f"latents at {closeness:.0f} dB (needs {least_db:.0f}) and moves "
            f"the end of speech by {drift} frames (allows {MOST_END_DRIFT_FRAMES})",
        )

    def _end_frame(self, trace: PassResult) -> int:
        ended = trace.ends[FRAMES_BEFORE_END:, 0] > self.description.end_threshold
        return int(ended.argmax()) if ended.any() else len(ended)


def decode(stream: DecoderStream, latents: Floats) -> Floats:
    """In groups as large as the engine's."""
    starts = range(0, len(latents), MOST_DECODED_FRAMES)
    return np.concatenate([stream.decode(latents[at : at + MOST_DECODED_FRAMES]) for at in starts])


def judge_audio(exact: Floats, rival: Floats) -> Judgement:
    """Whether `rival` is as good as `exact`, both in speech and in silence."""
    closeness = decibels(exact, rival - exact)
    windows, errors = (x.reshape(-1, FRAME_SAMPLES // 4) for x in (exact, rival - exact))
    quiet = np.argsort(np.square(windows).mean(axis=1))[: max(1, len(windows) // 10)]
    floor, hiss = (decibels(x[quiet], np.ones(1, np.float32)) for x in (windows, errors))
    allowed = max(INAUDIBLE_DBFS, floor - LEAST_DB_UNDER_FLOOR)
    return Judgement(
        closeness >= LEAST_AUDIO_DB and hiss <= allowed,
        f"audio at {closeness:.0f} dB (needs {LEAST_AUDIO_DB:.0f}) and adds "
        f"{hiss:.0f} dBFS of noise where it is quietest (allows {allowed:.0f})",
    )


def decibels(signal: Floats, error: Floats) -> float:
    """How far `signal`'s mean power lies above `error`'s."""
    powers = [np.square(x, dtype=np.float64).mean() + 1e-20 for x in (signal, error)]
    return float(10 * np.log10(powers[0] / powers[1]))
