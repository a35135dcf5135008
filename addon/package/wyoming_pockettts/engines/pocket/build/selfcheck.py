"""Compares a quantized part with float, on this machine and these weights."""

from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from wyoming_pockettts.engines.pocket.description import FRAME_SAMPLES, Description
from wyoming_pockettts.engines.pocket.engine import FRAMES_BEFORE_END, MAX_BATCH_FRAMES, PIECE_ROOM
from wyoming_pockettts.engines.pocket.manifest import PartVerdict
from wyoming_pockettts.engines.pocket.runtime import BackboneStream, CodecStream, Floats
from wyoming_pockettts.engines.pocket.voice_state import MAX_LENGTH, read_state

# A float head costs little speed and a float backbone much, so the head has the higher bar.
LEAST_LATENT_DB = MappingProxyType({"backbone": 30.0, "head": 35.0})
LEAST_AUDIO_DB = 32.0
MOST_END_DRIFT_FRAMES = 1
# In the quietest tenth of the audio, the error must be inaudible or well under what is there.
INAUDIBLE_DBFS = -70.0
LEAST_DB_UNDER_FLOOR = 12.0
_MOST_FRAMES = 48
_FRAMES_AFTER_END = 4


@dataclass(frozen=True)
class Trace:
    """A backbone's run: per frame, its latent, its end logit and the row that it fed back."""

    latents: Floats
    ends: Floats
    rows: Floats


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    """One sentence in one voice, with fixed noise."""

    description: Description
    voice: Path | None
    text_rows: Floats

    def trace(self, backbone: Any, history: Trace | None = None) -> Trace:
        """Speech feeds on itself and drifts harmlessly, so a rival is given float's `history`."""
        stream = BackboneStream(backbone, MAX_LENGTH + PIECE_ROOM)
        random, spread = np.random.default_rng(0), self.description.temperature**0.5
        steps: list[tuple[Floats, ...]] = []
        limit = len(history.rows) if history else _MOST_FRAMES
        while len(steps) < limit:
            stream.noise[:] = random.normal(0, spread, stream.noise.shape)
            if steps:
                stream.row[:] = history.rows[len(steps) - 1] if history else stream.row
                stream.run(1)
            else:
                stream.begin(
                    read_state(self.voice, stream.cache) if self.voice else 0, self.text_rows
                )
            steps.append((stream.latent[0].copy(), stream.end[0].copy(), stream.row[0].copy()))
            ended = stream.end[0, 0] > self.description.end_threshold
            if ended and not history and len(steps) > FRAMES_BEFORE_END:
                limit = min(limit, len(steps) + _FRAMES_AFTER_END)
        return Trace(*(np.stack(column) for column in zip(*steps, strict=True)))

    def judge_latents(self, exact: Trace, rival: Trace, least_db: float) -> PartVerdict:
        closeness = decibels(exact.latents, rival.latents - exact.latents)
        drift = abs(self._end_frame(exact) - self._end_frame(rival))
        passed = closeness >= least_db and drift <= MOST_END_DRIFT_FRAMES
        return PartVerdict(
            "int8" if passed else "float",
            f"int8 gives latents at {closeness:.0f} dB (needs {least_db:.0f}) and moves "
            f"the end of speech by {drift} frames (allows {MOST_END_DRIFT_FRAMES})",
        )

    def _end_frame(self, trace: Trace) -> int:
        ended = trace.ends[FRAMES_BEFORE_END:, 0] > self.description.end_threshold
        return int(ended.argmax()) if ended.any() else len(ended)


def decode(decoder: Any, latents: Floats) -> Floats:
    """In batches as large as the engine's: a quiet frame shares its scale with loud neighbours."""
    stream, batch = CodecStream(decoder), MAX_BATCH_FRAMES
    return np.concatenate(
        [stream.decode(latents[at : at + batch]) for at in range(0, len(latents), batch)]
    )


def judge_audio(exact: Floats, rival: Floats) -> PartVerdict:
    """Whether `rival` is as good as `exact`, both in speech and in silence."""
    closeness = decibels(exact, rival - exact)
    windows, errors = (x.reshape(-1, FRAME_SAMPLES // 4) for x in (exact, rival - exact))
    quiet = np.argsort(np.square(windows).mean(axis=1))[: max(1, len(windows) // 10)]
    floor, hiss = (decibels(x[quiet], np.ones(1, np.float32)) for x in (windows, errors))
    allowed = max(INAUDIBLE_DBFS, floor - LEAST_DB_UNDER_FLOOR)
    return PartVerdict(
        "int8" if closeness >= LEAST_AUDIO_DB and hiss <= allowed else "float",
        f"int8 gives audio at {closeness:.0f} dB (needs {LEAST_AUDIO_DB:.0f}) and adds "
        f"{hiss:.0f} dBFS of noise where it is quietest (allows {allowed:.0f})",
    )


def decibels(signal: Floats, error: Floats) -> float:
    """How far `signal`'s mean power lies above `error`'s."""
    powers = [np.square(x, dtype=np.float64).mean() + 1e-20 for x in (signal, error)]
    return float(10 * np.log10(powers[0] / powers[1]))
