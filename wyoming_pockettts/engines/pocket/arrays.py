"""What the graphs and the native kernel both work with."""

import math
import mmap
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float32]

# Frames that are decoded together share one read of the weights. More gain little, and take memory.
MOST_DECODED_FRAMES = 3
# Two pieces side by side keep two cores busier than one that is spread over them.
MOST_DECODED_PIECES = 2


class PassResult(NamedTuple):
    """For each piece: its new latent, that latent's end logit, and the row that follows from it."""

    latents: Floats
    ends: Floats
    rows: Floats


def rotary_rates(head_size: int, period: float) -> NDArray[np.float64]:
    """The angle by which each pair of a head's values turns per position."""
    return np.power(period, -np.arange(0, head_size, 2) / head_size)


def untouched(shape: tuple[int, ...], kind: DTypeLike, *, huge: bool = False) -> NDArray[Any]:
    """Zeros that take memory only where they are written, and give it back when dropped.

    `huge` asks for huge pages, which suit an array that every frame reads whole.
    """
    count = math.prod(shape)
    size = max(count * np.dtype(kind).itemsize, 1)
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if huge:
        with suppress(OSError, AttributeError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, kind, count).reshape(shape)
