"""Runs programs on the native kernel, which releases the GIL for each whole pass."""

import json
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from ctypes import CDLL
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from queue import LifoQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wyoming_pockettts.engines.pocket.arrays import (
    MOST_DECODED_FRAMES,
    MOST_DECODED_PIECES,
    Floats,
    PassResult,
    rotary_rates,
    untouched,
)
from wyoming_pockettts.engines.pocket.native.library import BLOCK, Op, Piece, View, load_kernel
from wyoming_pockettts.engines.pocket.voice_state import VoiceState, read_state
from wyoming_pockettts.errors import ModelError

_VOICES_KEPT = 2
# With more, a pass waits for arithmetic instead of memory, and gains nothing.
_MOST_PIECES = 8


@dataclass
class _Cache:
    """Keeps alive the arrays that `piece` points to."""

    piece: Piece
    shared: NDArray[np.float16]
    own: NDArray[np.float16]
    states: NDArray[np.uint8]


class _Lane:
    """The helper threads and scratch memory of one pass at a time."""

    def __init__(self, library: CDLL, threads: int) -> None:
        if not (handle := library.open_threads(threads)):
            raise MemoryError
        weakref.finalize(self, library.close_threads, handle).atexit = False
        self.run = partial(library.run, handle)
        self.scratch: Floats = untouched((0,), np.float32)

    def rows(self, view: View, input_rows: int, pieces: int) -> Floats:
        start, rows = view.offset * input_rows, view.rate * input_rows or pieces
        return self.scratch[start : start + rows * view.width].reshape(rows, view.width)


class _Program:
    """Thread-safe: `lanes` passes may run at once, and divide the cores between them."""

    def __init__(self, path: Path, threads: int, lanes: int = 1) -> None:
        stored = json.loads(path.read_bytes())
        if (kernel := load_kernel(stored["kernel"])) is None:
            raise ModelError(
                "The model was built for a native kernel that is gone.",
                "Restart the server, which builds it again.",
            )
        self.facts: Mapping[str, Any] = stored["facts"]
        self.views = {name: View(**view) for name, view in stored["views"].items()}
        ops = [
            Op(**{k: View(**v) if isinstance(v, dict) else v for k, v in op.items()})
            for op in stored["ops"]
        ]
        self._ops = (Op * len(ops))(*ops)
        data = path.with_suffix(".weights")
        self._weights = untouched((data.stat().st_size,), np.uint8, huge=True)
        with data.open("rb") as file:
            file.readinto(self._weights.data)
        self._rates = rotary_rates(self.facts["head_size"], self.facts["period"])
        self._lanes: LifoQueue[_Lane] = LifoQueue()
        for _ in range(lanes):
            self._lanes.put(_Lane(kernel.library, threads))

    def blocks(self, positions: int) -> NDArray[np.float16]:
        """An empty attention cache, laid out as kernel.h says."""
        layers, heads, size = (self.facts[name] for name in ("layers", "key_heads", "head_size"))
        return untouched((-(-positions // BLOCK), layers, heads, 2, BLOCK * size), np.float16)

    def cache(self, shared: NDArray[np.float16], own: NDArray[np.float16], position: int) -> _Cache:
        states = np.zeros(self.facts["state_bytes"], np.uint8)
        addresses = (array.ctypes.data for array in (shared, own, states))
        piece = Piece(*addresses, len(shared), len(own), position)
        return _Cache(piece, shared, own, states)

    def run(
        self,
        caches: Sequence[_Cache],
        rows: Sequence[Floats],
        inputs: Mapping[str, Floats],
        outputs: Sequence[str],
    ) -> list[Floats]:
        rate, count = self.views["turns"].rate, sum(map(len, rows))
        positions: list[int] = []
        for cache, own in zip(caches, rows, strict=True):
            start, cache.piece.rows = cache.piece.position, len(own)
            positions += range(rate * start, rate * (start + len(own)))
        turns = np.exp(1j * np.outer(positions, self._rates)).astype(np.complex64).view(np.float32)
        pieces = (Piece * len(caches))(*(cache.piece for cache in caches))
        lane, shape = self._lanes.get(), (count, len(caches))
        try:
            if len(lane.scratch) < (size := count * self.facts["scratch_floats"]):
                lane.scratch = untouched((size,), np.float32)
            for name, values in {"x": np.concatenate(rows), "turns": turns, **inputs}.items():
                lane.rows(self.views[name], *shape)[:] = values
            weights, scratch = self._weights.ctypes.data, lane.scratch.ctypes.data
            lane.run(self._ops, len(self._ops), weights, scratch, pieces, len(pieces))
            results = [lane.rows(self.views[name], *shape).copy() for name in outputs]
        finally:
            self._lanes.put(lane)
        for cache in caches:
            cache.piece.position += cache.piece.rows
        return results


class NativeBackbone:
    """See `Backbone`. Pieces in one voice share that voice's part of the cache."""

    most_pieces = _MOST_PIECES

    def __init__(self, path: Path, threads: int) -> None:
        self._program = program = _Program(path, threads)
        self.width: int = program.views["x"].width
        self.latent_size: int = program.views["noise"].width
        self._voice_blocks = lru_cache(_VOICES_KEPT)(partial(_read_voice, program))
        # New pages take milliseconds to touch. What a used cache holds is never attended to.
        self._spares: deque[NDArray[np.float16]] = deque(maxlen=1)

    def open(self, voice: VoiceState | None, room: int) -> _Cache:
        length = voice.length if voice else 0
        blocks = self._voice_blocks(voice) if voice else self._program.blocks(0)
        shared, begun = blocks[: length // BLOCK], blocks[length // BLOCK :]
        positions = length % BLOCK + room
        if self._spares and len(self._spares[-1]) * BLOCK >= positions:
            own = self._spares.pop()
        else:
            own = self._program.blocks(positions + BLOCK)
        own[: len(begun)] = begun
        return self._program.cache(shared, own, length)

    def release(self, cache: _Cache) -> None:
        self._spares.append(cache.own)

    def step(self, caches: Sequence[_Cache], rows: Sequence[Floats], noise: Floats) -> PassResult:
        return PassResult(*self._program.run(caches, rows, {"noise": noise}, PassResult._fields))


def _read_voice(program: _Program, voice: VoiceState) -> NDArray[np.float16]:
    blocks = program.blocks(voice.length)
    layers, heads, size = *blocks.shape[1:3], blocks.shape[4] // BLOCK
    cache = untouched((layers, 2, heads, len(blocks) * BLOCK, size), np.float16)
    read_state(voice.path, cache)
    parts = cache.reshape(layers, 2, heads, -1, BLOCK, size).transpose(1, 3, 0, 2, 4, 5)
    for index, part in enumerate((parts[0].swapaxes(-1, -2), parts[1])):
        blocks[..., index, :] = part.reshape(*part.shape[:3], -1)
    return blocks


class NativeDecoder:
    """See `Decoder`."""

    def __init__(self, path: Path, threads: int) -> None:
        self._program = _Program(path, threads, min(threads, MOST_DECODED_PIECES))

    def open(self) -> "_DecoderStream":
        program = self._program
        new = MOST_DECODED_FRAMES * program.views["turns"].rate
        ring = program.blocks(program.facts["window"] + new + BLOCK)
        return _DecoderStream(program, program.cache(program.blocks(0), ring, 0))


@dataclass
class _DecoderStream:
    program: _Program
    cache: _Cache

    def decode(self, latents: Floats) -> Floats:
        return self.program.run([self.cache], [latents], {}, ["y"])[0].ravel()
