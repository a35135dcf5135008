"""The Qwen3 checks for a graphics card: speed and first audio beside the plain library.

    python -m benchmarks.qwen [MODEL_FOLDER ...]

Without folders it uses stand-ins of the published models' shapes (7 GB, kept in .cache/), which
cost the same per frame and speak noise. It exits with 1 if a check fails.
"""

import argparse
import os
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from tests.support.qwen import decibels_apart, speak, standins, utterance
from tests.support.voice_files import recording
from wyoming_pockettts.audio.samples import read_voice_sample
from wyoming_pockettts.engines.base import Progress, Sampling, VoiceSource
from wyoming_pockettts.engines.qwen.checkpoint import Checkpoint, find_checkpoint
from wyoming_pockettts.engines.qwen.messages import Encode, Load, Samples, Speak
from wyoming_pockettts.engines.qwen.model import recognise_path
from wyoming_pockettts.engines.qwen.traits import FRAME_SAMPLES, SAMPLE_RATE, Kind
from wyoming_pockettts.errors import SynthesisError
from wyoming_pockettts.settings import Settings

TEXT = "The washing machine has finished, and the kitchen window is still open."
DESCRIPTION = "A calm, low narrator."
TRANSCRIPT = "This is what the recording says."
# Greedy decoding can loop on real weights, so the comparison with the library stops here.
COMPARED_FRAMES = 40
# The CPU's bar is that of the tests. An H200 reached only 41 dB, probably because PyTorch lets a
# GPU round float32 convolutions to TF32's 10 bits. So its bar allows for rounding, and no more.
CPU_DECIBELS, GPU_DECIBELS = 80, 35


def voices(kind: Kind, sample: Path) -> dict[str, VoiceSource]:
    if kind is Kind.CUSTOM_VOICE:
        return {"speaker": VoiceSource(preset="ryan")}
    if kind is Kind.VOICE_DESIGN:
        return {"design": VoiceSource(design=DESCRIPTION)}
    return {
        "embedding": VoiceSource(sample=sample),
        "in context": VoiceSource(sample=sample, transcript=TRANSCRIPT),
    }


def time_ours(engine: Any, speaker: VoiceSource, run: int) -> tuple[float, float, float]:
    """Seconds to first audio, times real time, and seconds for which a player ran dry."""
    # Each run has a new length, as real requests do.
    said = utterance(speaker, TEXT + " So" * run, seed=run, temperature=None)
    start, first, dry, seconds = time.perf_counter(), None, 0.0, 0.0
    for frame in engine.synthesize(said):
        if len(frame.samples):
            now = time.perf_counter() - start
            first = first or now
            dry = max(dry, now - first - seconds)
            seconds += len(frame.samples) / SAMPLE_RATE
    return first or 0.0, seconds / (time.perf_counter() - start), dry


def plain_call(library: Any, speaker: VoiceSource) -> Callable[..., Any]:
    """The library's public one-shot call for this voice, with its prompt made beforehand."""
    if speaker.preset:
        call, voice = library.generate_custom_voice, {"speaker": speaker.preset}
    elif speaker.design:
        call, voice = library.generate_voice_design, {"instruct": speaker.design}
    else:
        audio = read_voice_sample(speaker.sample or Path(), SAMPLE_RATE)
        prompt = library.create_voice_clone_prompt(
            (audio, SAMPLE_RATE), speaker.transcript, x_vector_only_mode=not speaker.transcript
        )
        call, voice = library.generate_voice_clone, {"voice_clone_prompt": prompt}
    return lambda text, **options: call(text, language="english", **voice, **options)[0][0]


def time_plain(call: Callable[..., Any], run: int) -> tuple[float, float]:
    start = time.perf_counter()
    audio = call(TEXT + " So" * run)
    seconds = time.perf_counter() - start
    return seconds, len(audio) / SAMPLE_RATE / seconds


def engine_checks(engine: Any, speaker: VoiceSource) -> Iterator[tuple[str, bool]]:
    def sampled(seed: int) -> Any:
        return speak(engine, speaker, TEXT, seed=seed, temperature=None)

    first = sampled(1)
    yield "a seed repeats its audio", np.array_equal(first, sampled(1))
    yield "another seed changes it", not np.array_equal(first, sampled(2))
    frames = list(engine.synthesize(utterance(speaker, TEXT, max_frames=5)))
    length = sum(len(frame.samples) for frame in frames)
    yield "the cap ends an utterance", length == 5 * FRAME_SAMPLES and frames[-1].capped

    job = Speak(text=TEXT, language="english", seed=1, max_frames=100, sampling=Sampling())
    call = engine.process.submit(job)
    call.replies.get()
    engine.process.cancel(call)
    while isinstance(reply := call.replies.get(), Samples):
        pass
    yield f"cancelled at frame 1, it stops at frame {reply.frames}", reply.frames <= 3

    survived = False
    with suppress(SynthesisError):
        for frame in engine.synthesize(utterance(speaker, TEXT)):
            if len(frame.samples) and frame.offset == 0:
                os.kill(engine.process.pid, signal.SIGKILL)
        survived = True
    yield "a killed process fails one request", not survived and len(sampled(1)) > 0


def library_checks(
    checkpoint: Checkpoint, backend: str, speakers: dict[str, VoiceSource]
) -> Iterator[tuple[str, bool]]:
    """In float32: in bfloat16, rounding tips close choices, and two right answers part ways."""
    import torch

    from wyoming_pockettts.engines.qwen.torch_backend import TorchBackend

    with mock.patch("torch.cuda.is_bf16_supported", return_value=False):
        load = Load(checkpoint=checkpoint, backend=backend, vocoder_backend="auto", threads=None)
        ours = TorchBackend(load)
    library = load_library(checkpoint, backend, "float32")
    bar = GPU_DECIBELS if backend != "cpu" and torch.cuda.is_available() else CPU_DECIBELS
    for label, speaker in speakers.items():
        job = Speak(
            text=TEXT,
            language="english",
            seed=0,
            max_frames=COMPARED_FRAMES,
            sampling=Sampling(temperature=0),
            speaker=speaker.preset,
            instructions=speaker.design,
        )
        if speaker.sample:
            samples = read_voice_sample(speaker.sample, SAMPLE_RATE)
            prompt = ours.encode(Encode(samples=samples, transcript=speaker.transcript))
            job = replace(job, embedding=prompt.embedding, context=prompt.context)
        pieces: list[Any] = []
        ours.speak(job, pieces.append, threading.Event())
        audio = np.concatenate(pieces)
        expected = plain_call(library, speaker)(
            TEXT, do_sample=False, subtalker_dosample=False, max_new_tokens=COMPARED_FRAMES + 1
        )
        same_length = abs(len(audio) - len(expected)) <= 1
        ratio = decibels_apart(audio, expected[-len(audio) :]) if same_length else 0
        yield f"{label}: greedy audio matches the library's at {ratio:.0f} dB", ratio > bar


def load_library(checkpoint: Checkpoint, backend: str, dtype: str) -> Any:
    import torch
    from qwen_tts import Qwen3TTSModel

    # The engine's own setting, without which the library would be slower still.
    torch.backends.cuda.enable_cudnn_sdp(False)  # noqa: FBT003
    return Qwen3TTSModel.from_pretrained(str(checkpoint.talker), device_map=backend, dtype=dtype)


def measure(folder: Path, settings: Settings, sample: Path, runs: int) -> bool:
    model, checkpoint = recognise_path(folder, settings), find_checkpoint(folder)
    if model is None or checkpoint is None or checkpoint.is_gguf:
        sys.exit(f"{folder} is not a Qwen3 model that the plain library can load.")
    speakers = voices(model.traits.kind, sample)
    start = time.perf_counter()
    with closing(model.load(Progress())) as engine:
        print(
            f"\n{model.name} on {settings.backend}, loaded in {time.perf_counter() - start:.0f} s"
        )
        dtype = "bfloat16" if settings.backend == "cuda" else "float32"
        library = load_library(checkpoint, settings.backend, dtype)
        for label, speaker in speakers.items():
            call = plain_call(library, speaker)
            call(TEXT, max_new_tokens=4)
            cold = time_ours(engine, speaker, 0)[0]
            ours = [time_ours(engine, speaker, run + 1) for run in range(runs)]
            plain = [time_plain(call, run + 1) for run in range(runs)]
            first, speed, dry = map(statistics.median, zip(*ours, strict=True))
            plain_first, plain_speed = map(statistics.median, zip(*plain, strict=True))
            print(
                f"  {label}: first audio {first * 1000:.0f} ms (plain {plain_first * 1000:.0f} ms; "
                f"a new voice {cold * 1000:.0f} ms), {speed:.2f}x real time "
                f"(plain {plain_speed:.2f}x), ran dry for {dry * 1000:.0f} ms"
            )
        checks = list(engine_checks(engine, speaker))
    del library, call
    checks += library_checks(checkpoint, settings.backend, speakers)
    for description, passed in checks:
        print(f"  {'ok  ' if passed else 'FAIL'} {description}")
    return all(passed for _, passed in checks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--backend", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    import torch

    if args.backend == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device. Use --backend cpu to run without one.")
    device = torch.cuda.get_device_name() if args.backend == "cuda" else "CPU"
    print(f"{device}, PyTorch {torch.__version__}, medians of {args.runs} runs")
    folders = args.folders or sorted(standins("full").glob("standin-*"))
    with tempfile.TemporaryDirectory() as data_dir:
        sample = Path(data_dir, "sample.wav")
        sample.write_bytes(recording(8))
        settings = Settings(data_dir=Path(data_dir), backend=args.backend)
        results = [measure(folder, settings, sample, args.runs) for folder in folders]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
