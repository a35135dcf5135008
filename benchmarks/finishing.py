"""What finishing and encoding cost per 80 ms frame, and how much audio they hold back.

python -m benchmarks.finishing [RECORDING]
"""

import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from wyoming_pockettts.audio.decoding import decode
from wyoming_pockettts.audio.finishing import Finisher, RawFinisher
from wyoming_pockettts.audio.formats import FORMATS, open_encoder
from wyoming_pockettts.audio.pcm import SAMPLE_BYTES, Samples, to_pcm

RATE, FRAME, ROUNDS = 24000, 1920, 30
CASES = (
    ("conversion only (--raw)", RATE, None),
    ("default", RATE, 1.0),
    ("16 kHz", 16000, 1.0),
    ("48 kHz", 48000, 1.0),
    ("speed 1.25", RATE, 1.25),
    ("speed 0.25", RATE, 0.25),
    ("speed 4", RATE, 4.0),
)


def syllables() -> Samples:
    """Four seconds of a voiced sound that swells and fades. It never pauses: the dearest case."""
    seconds = np.arange(4 * RATE) / RATE
    voice = sum(np.sin(2 * np.pi * 140 * partial * seconds) / partial for partial in range(1, 12))
    return (0.2 * voice * (0.6 + 0.4 * np.cos(2 * np.pi * 4 * seconds))).astype(np.float32)


def finish_once(frames: Samples, rate: int, speed: float | None) -> tuple[float, float, float]:
    """Seconds per frame, seconds of work to the first bytes, and seconds held back at the end."""
    start = time.perf_counter()
    finisher = RawFinisher(RATE, rate) if speed is None else Finisher(RATE, rate, speed=speed)
    first = 0.0
    for frame in frames:
        if finisher.push(frame) and not first:
            first = time.perf_counter() - start
    per_frame = (time.perf_counter() - start) / len(frames)
    return per_frame, first, len(finisher.finish()) / SAMPLE_BYTES / rate


def encode_once(chunks: list[bytes], name: str) -> tuple[float, float, float]:
    """Seconds per frame, and the seconds of work and the frames needed for the first bytes."""
    start = time.perf_counter()
    first, needed = 0.0, 0
    with closing(open_encoder(name, RATE)) as encoder:
        for count, chunk in enumerate(chunks, 1):
            if encoder.push(chunk) and not first:
                first, needed = time.perf_counter() - start, count
    return (time.perf_counter() - start) / len(chunks), first, needed


def medians(runs: list[tuple[float, float, float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def main() -> None:
    samples = decode(Path(sys.argv[1]), RATE, max_seconds=60) if sys.argv[1:] else syllables()
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    print("| Finishing | ms per frame | Against conversion | ms to first bytes | ms held back |")
    print("| --- | --- | --- | --- | --- |")
    baseline = 0.0
    for name, rate, speed in CASES:
        each, first, held = medians([finish_once(frames, rate, speed) for _ in range(ROUNDS)])
        baseline = baseline or each
        cells = f"{each * 1e3:.3f} | {each / baseline:.0f}x | {first * 1e3:.2f} | {held * 1e3:.0f}"
        print(f"| {name} | {cells} |")
    print("\n| Format | ms per frame | ms to first bytes | Frames to first bytes |")
    print("| --- | --- | --- | --- |")
    chunks = [to_pcm(frame) for frame in frames]
    for name in FORMATS:
        each, first, needed = medians([encode_once(chunks, name) for _ in range(ROUNDS // 3)])
        print(f"| {name} | {each * 1e3:.3f} | {first * 1e3:.2f} | {needed:.0f} |")


if __name__ == "__main__":
    main()
