"""From a recording to a voice state, always in float and one layer at a time."""

import os
import tempfile
from pathlib import Path

import numpy as np

from wyoming_pockettts.audio.samples import read_voice_sample
from wyoming_pockettts.engines.pocket.arrays import Floats
from wyoming_pockettts.engines.pocket.build.backbone import backbone_transformer
from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.build.mimi import build_encoder
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import FRAME_SAMPLES, SAMPLE_RATE, Description
from wyoming_pockettts.engines.pocket.runtime import (
    CODEC_SPARE_FRAMES,
    Binding,
    CodecStream,
    open_session,
)
from wyoming_pockettts.engines.pocket.voice_state import write_state
from wyoming_pockettts.system.files import PARTIAL_SUFFIX

_WINDOW = SAMPLE_RATE // 50
_SILENT_UNDER_PEAK_DB = 35


def clone(
    description: Description, *, weights: Path, sample: Path, out: Path, max_seconds: float
) -> None:
    """Write the state of `sample` to `out`."""
    os.nice(10)  # Speech that someone is waiting for goes first.
    audio = _end_on_pause(read_voice_sample(sample, SAMPLE_RATE, max_seconds=max_seconds))
    tensors = Weights(weights)
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", out.parent) as scratch:
        x = _encode(audio, tensors, description, Path(scratch))
        x = x @ tensors["flow_lm.speaker_proj_weight"].T
        if (start := tensors.get("flow_lm.bos_before_voice")) is not None:
            x = np.vstack([start[0], x])
        transformer, caches = backbone_transformer(tensors, description), []
        for layer in range(tensors.count("flow_lm.transformer.layers")):
            graph = Graph(Path(scratch, "layer.onnx"), {})
            only = range(layer, layer + 1)
            graph.output("y", transformer.build(graph, graph.input("x", x.shape[1]), layers=only))
            binding = Binding(open_session(graph.save()))
            binding.attach(0, cache := binding.new_cache(len(x)), len(x))
            binding.feed("x", x)
            (x,) = binding.run(y=x.shape)
            caches.append(cache.array[0])
            del binding
    write_state(out, caches)


def _end_on_pause(audio: Floats) -> Floats:
    """The model goes on from the recording, and learnt to do so from one frame of silence."""
    windows = audio[: len(audio) // _WINDOW * _WINDOW].reshape(-1, _WINDOW)
    power = np.square(windows).mean(axis=1)
    last = np.flatnonzero(power > power.max() * 10 ** (-_SILENT_UNDER_PEAK_DB / 10))[-1]
    kept = windows[: last + 1].copy()
    kept[-1] *= np.linspace(1, 0, _WINDOW, dtype=np.float32)
    return np.pad(kept.ravel(), (0, FRAME_SAMPLES + -kept.size % FRAME_SAMPLES))


def _encode(audio: Floats, weights: Weights, description: Description, scratch: Path) -> Floats:
    graph = Graph(scratch / "encoder.onnx", {})
    build_encoder(graph, weights, description)
    stream = CodecStream(open_session(graph.save()))
    kernel = weights["mimi.downsample.conv.conv.weight"]
    stride, width, parts = stream.steps_per_frame, kernel.shape[1], []
    for at in range(0, len(audio), CODEC_SPARE_FRAMES * FRAME_SAMPLES):
        chunk = audio[at : at + CODEC_SPARE_FRAMES * FRAME_SAMPLES, None]
        frames = len(chunk) // FRAME_SAMPLES
        parts.append(stream.convert(chunk, frames, (frames * stride, width)))
    # The last convolution spans two frames, and pads with the first step instead of zeros.
    steps = np.pad(np.vstack(parts), ((stride, 0), (0, 0)), "edge").reshape(-1, stride * width)
    latents: Floats = np.hstack([steps[:-1], steps[1:]]) @ kernel.transpose(2, 1, 0).reshape(
        -1, len(kernel)
    )
    return latents
