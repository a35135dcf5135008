"""The side of `benchmarks.small_boxes` that runs under the emulator.

It reads calls of its functions, as lines of JSON, and prints their results. It imports little, as
that takes long here.
"""

import json
import os
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from wyoming_pockettts.engines.pocket.native.library import kernel
from wyoming_pockettts.engines.pocket.networks import open_backbone, open_decoder

_backbone, _decoder = lru_cache(1)(open_backbone), lru_cache(1)(open_decoder)


def instructions(call: Callable[[], object]) -> int:
    count = np.memmap(os.environ["COUNT"], np.uint64, "r")
    before = int(count[0])
    call()
    return int(count[0]) - before


def normal(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def vector_path() -> list[Any]:
    found = kernel()
    return [found.name, found.panel, found.depths]


def backbone(path: str, rows: list[int], position: int) -> int:
    """One pass, with so many rows for each piece."""
    network = _backbone(Path(path))
    caches = [network.open(None, position + count) for count in rows]
    for cache in caches:
        getattr(cache, "piece", cache).position = position
    inputs = [normal(count, network.width) for count in rows]
    noise = normal(len(rows), network.latent_size)
    return instructions(partial(network.step, caches, inputs, noise))


def decoder(path: str, rows: list[int], position: int) -> int:
    """One call, with so many frames."""
    stream = _decoder(Path(path)).open()
    if position:
        stream.cache.piece.position = position
    return instructions(partial(stream.decode, normal(rows[0], 32)))


def piper(path: str, phonemes: list[int], scales: list[float]) -> list[int]:
    """The instructions for one sentence, and its samples. The options are wyoming-piper's."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, audio = onnxruntime.InferenceSession(path, options), []
    inputs = {
        "input": np.array([phonemes]),
        "input_lengths": np.array([len(phonemes)]),
        "scales": np.array(scales, np.float32),
    }
    return [instructions(lambda: audio.extend(session.run(None, inputs))), audio[0].size]


def build_name(model: str, data: str) -> str:
    """What this processor calls its build of a model."""
    from wyoming_pockettts.engines.registry import find_model
    from wyoming_pockettts.settings import Settings

    return find_model(model, Settings(data_dir=data))._graphs().folder.name  # noqa: SLF001


if __name__ == "__main__":
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        print(json.dumps(globals()[function](*arguments)), flush=True)
