"""Tells an engine which pieces of one request come next, so that it can work on them together."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack

from wyoming_pockettts.engines.base import Utterance
from wyoming_pockettts.models.pool import Loaded

MAX_EXPECTED_PIECES = 7


class ExpectedPieces:
    """Keeps `Engine.expect` open for waiting pieces, while places are spare. Thread-safe.

    Pieces go by identity, as two sentences of one text may be equal.
    """

    def __init__(self, loaded: Loaded) -> None:
        self._engine, self._scheduler = loaded.engine, loaded.scheduler
        self._waiting: dict[int, Utterance] = {}
        self._open: dict[int, ExitStack] = {}
        self._room = 0
        self._lock = threading.Lock()

    def add(self, pieces: Iterable[Utterance]) -> None:
        with self._lock:
            self._waiting |= {id(piece): piece for piece in pieces}
            self._fill()

    def start(self) -> None:
        """Until this is called, the engine is told nothing."""
        with self._lock:
            self._room = MAX_EXPECTED_PIECES
            self._fill()

    def begin(self, piece: Utterance) -> None:
        """The piece is being asked for, so it is too late to tell of it."""
        with self._lock:
            self._waiting.pop(id(piece), None)

    def release(self, *pieces: Utterance) -> None:
        """These have been stepped once, or will not be asked for after all."""
        with self._lock:
            for piece in pieces:
                self._waiting.pop(id(piece), None)
                if block := self._open.pop(id(piece), None):
                    block.close()
            self._fill()

    def close(self) -> None:
        with self._lock:
            self._room = 0
            while self._open:
                self._open.popitem()[1].close()

    def _fill(self) -> None:
        while self._waiting and len(self._open) < self._room and self._scheduler.lend_place():
            piece, block = self._waiting.pop(next(iter(self._waiting))), ExitStack()
            block.callback(self._scheduler.return_place)
            block.enter_context(self._engine.expect(piece))
            self._open[id(piece)] = block
