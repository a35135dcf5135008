"""Gives seeded weights, which would never stop, the timing of real speech.

    python -m benchmarks.true_lengths [FLAGS OF THE SERVER]

A sentence begins with two quiet frames, as Pocket's do. It ends after as many more as Piper's
speech of it has, and the frames that the model makes after an end are quiet too. All of them are
computed, and only the speech counts.
"""

import sys
from collections.abc import Generator

from wyoming_pockettts.engines.base import FRAME_SECONDS, Frame, Utterance
from wyoming_pockettts.engines.pocket.arrays import Floats
from wyoming_pockettts.engines.pocket.batch import Piece
from wyoming_pockettts.engines.pocket.description import FRAME_SAMPLES
from wyoming_pockettts.engines.pocket.engine import PocketEngine

COMMAND = sys.executable, "-m", "benchmarks.true_lengths"
QUIET_FRAMES = 2
_QUIET_GAIN = 0.001

SHORT = "Turned on the lights."
SENTENCE = "The washing machine has finished, and the back door is still open."
# From the first sound to the last, in en_US-ljspeech-medium. A test holds them to that.
_SIX = {
    "Good morning to you all.": 16,
    "The bins go out today.": 17,
    "It will stay dry until the evening.": 27,
    "The car is fully charged.": 20,
    "Two parcels are on their way.": 20,
    "The heating comes on at five.": 21,
}
REPLY = " ".join(_SIX)
SPEECH_FRAMES = {SHORT: 15, SENTENCE: 45, **_SIX}


def speech_seconds(text: str) -> float:
    """What any engine is credited with for a text that is made of the sentences above."""
    return FRAME_SECONDS * sum(text.count(one) * frames for one, frames in SPEECH_FRAMES.items())


def apply() -> None:
    """From now on, Pocket engines in this process say the sentences above at their lengths."""
    add, synthesize = Piece.add, PocketEngine.synthesize

    def add_timed(piece: Piece, latent: Floats, row: Floats, *, ended: bool) -> None:
        if frames := SPEECH_FRAMES.get(piece.utterance.text):
            ended = piece.made >= QUIET_FRAMES + frames
        add(piece, latent, row, ended=ended)

    def synthesize_timed(
        engine: PocketEngine, utterance: Utterance
    ) -> Generator[Frame, None, None]:
        spoken, length = synthesize(engine, utterance), SPEECH_FRAMES.get(utterance.text)
        try:
            for frame in spoken:
                if length:
                    start = QUIET_FRAMES * FRAME_SAMPLES - frame.offset
                    frame.samples[: max(start, 0)] *= _QUIET_GAIN
                    frame.samples[max(start + length * FRAME_SAMPLES, 0) :] *= _QUIET_GAIN
                yield frame
        finally:
            spoken.close()

    Piece.add, PocketEngine.synthesize = add_timed, synthesize_timed


if __name__ == "__main__":
    from wyoming_pockettts.cli.main import main

    apply()
    sys.exit(main())
