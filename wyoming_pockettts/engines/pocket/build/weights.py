"""A checkpoint's tensors as float32, read one at a time."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from wyoming_pockettts.engines.pocket.arrays import Floats
from wyoming_pockettts.engines.pocket.tensors import read_floats
from wyoming_pockettts.errors import ModelError


class Weights:
    """Tensors by name. A missing or damaged one is a ModelError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            file: Any = safe_open(path, framework="numpy")
        except (SafetensorError, OSError) as error:
            raise ModelError(
                f"{path} is damaged ({error}).", "Delete it and fetch it again."
            ) from error
        self._file, self._names = file, frozenset(file.keys())

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Floats:
        self.shape(name)
        tensor = read_floats(self._file, self._path, name)
        if not np.isfinite(tensor).all():
            raise ModelError(f"{name} in {self._path} is not all numbers.", "Fetch the file again.")
        return tensor

    def get(self, name: str) -> Floats | None:
        return self[name] if name in self._names else None

    def shape(self, name: str) -> list[int]:
        if name not in self:
            raise ModelError(
                f"{self._path} has no tensor {name}.", "Check that it is a Pocket TTS model."
            )
        return list(self._file.get_slice(name).get_shape())

    def count(self, prefix: str) -> int:
        """One more than the highest index in a list of modules."""
        start = len(prefix) + 1
        names = (name for name in self._names if name.startswith(f"{prefix}."))
        return max((int(name[start:].partition(".")[0]) + 1 for name in names), default=0)
