"""Reads a tensor of a safetensors file as float32."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from wyoming_pockettts.engines.pocket.arrays import Floats


def read_floats(file: Any, path: Path, name: str) -> Floats:
    """`file` is `path` as `safe_open` has opened and checked it.

    For BF16, that would need `ml_dtypes`, whose import stops every thread for about a second.
    """
    part = file.get_slice(name)
    if part.get_dtype() != "BF16":
        return np.asarray(file.get_tensor(name), np.float32)
    with path.open("rb") as raw:
        header = json.loads(raw.read(int.from_bytes(raw.read(8), "little")))
        start, end = header[name]["data_offsets"]
        upper_halves = np.fromfile(raw, "<u2", (end - start) // 2, offset=start)
    floats: Floats = np.left_shift(upper_halves, 16, dtype=np.uint32).view(np.float32)
    return floats.reshape(tuple(part.get_shape()))
