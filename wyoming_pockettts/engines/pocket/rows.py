"""The backbone's input for each token, read from disk: a sentence needs few of the 4,000 rows."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wyoming_pockettts.engines.pocket.arrays import Floats


class RowTable:
    """Thread-safe."""

    def __init__(self, path: Path, width: int) -> None:
        self._file = path.open("rb", buffering=0)
        self._row_bytes = 4 * width
        self.token_count = path.stat().st_size // self._row_bytes - 1

    def rows(self, tokens: Sequence[int]) -> Floats:
        """A row for each token, then the one that starts the speech."""
        size, descriptor = self._row_bytes, self._file.fileno()
        rows = [os.pread(descriptor, size, row * size) for row in (*tokens, self.token_count)]
        return np.frombuffer(b"".join(rows), np.float32).reshape(len(rows), -1)

    def close(self) -> None:
        self._file.close()
