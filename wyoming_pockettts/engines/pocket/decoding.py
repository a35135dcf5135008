"""Turns latents into audio, on cores that the backbone leaves idle while it reads memory."""

import threading
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from types import MappingProxyType

import numpy as np

from wyoming_pockettts.engines.pocket.arrays import MOST_DECODED_FRAMES, MOST_DECODED_PIECES, Floats
from wyoming_pockettts.engines.pocket.batch import MOST_IN_HAND, URGENT_FRAMES, Batch, Piece
from wyoming_pockettts.engines.pocket.networks import Decoder

_MOST_THREADS = 8
# Of one piece, decoded before they are asked for: 4 s, in 400 kB.
MOST_FRAMES_AHEAD = 50
# The size of a group, by its first frame. Speech starts in the second frame or the third.
_FIRST_GROUPS = MappingProxyType({0: 2, 2: 1, 3: 1, 4: 2, 6: 2})


class Decoding:
    """The decoder of one model. Thread-safe.

    The piece that is being asked for goes first. Threads that are free go on with other listeners'
    pieces, and then with those that are expected.
    """

    def __init__(self, decoder: Decoder, batch: Batch, threads: int) -> None:
        self._decoder = decoder
        self._batch = batch
        self._pool = None
        if threads > 1:
            self._pool = ThreadPoolExecutor(min(threads, _MOST_THREADS), "decoding")
        self._running = 0
        # A group that is finished at once calls back on the thread that began it. Closing a piece
        # takes no lock, as the garbage collector may do that on any thread.
        self._lock = threading.RLock()

    def audio(self, piece: Piece) -> Generator[Floats, None, None]:
        """Yield after every pass and every group of frames, with whatever audio is ready."""
        while True:
            self._serve(piece)
            if not (piece.audio and piece.audio[0].done()):
                if not piece.done and piece.made - piece.given < MOST_IN_HAND:
                    self._batch.advance(piece)
                    self._serve(piece)
                elif piece.audio:
                    self._fill()
                    wait([piece.audio[0]])
                elif not piece.latents and piece.given == piece.decoded:
                    return
            yield piece.take_audio()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()

    def _serve(self, piece: Piece) -> None:
        # The first frames are wanted at once, and another thread's come a step late.
        self._begin_group(piece, self._pool if piece.decoded > URGENT_FRAMES else None)

    def _begin_group(self, piece: Piece, pool: ThreadPoolExecutor | None) -> None:
        with self._lock:
            if not (count := _next_group(piece)):
                return
            piece.decoded += count
            group: Future[Floats] = Future()
            try:
                latents = np.vstack([piece.latents.popleft() for _ in range(count)])
                stream = piece.stream = piece.stream or self._decoder.open()
                if piece.done and not piece.latents:
                    piece.stream = None
                if pool:
                    group = pool.submit(stream.decode, latents)
                else:
                    group.set_result(stream.decode(latents))
            except Exception as error:  # noqa: BLE001 (this may be another piece's thread)
                group.set_exception(error)
                pool = None
            piece.audio.append(group)
            if pool:
                self._running += 1
                group.add_done_callback(self._go_on)

    def _go_on(self, _: Future[Floats]) -> None:
        with self._lock:
            self._running -= 1
            self._fill()

    def _fill(self) -> None:
        with self._lock:
            room = 1 if self._batch.is_needed() else MOST_DECODED_PIECES
            for piece in self._batch.due():
                if self._running < room:
                    self._begin_group(piece, self._pool)


def _next_group(piece: Piece) -> int:
    """How many frames can be decoded together now.

    Frames are grouped by their number alone, as a graph's rounding depends on the group, and
    one seed must give the same bytes however the threads happen to run.
    """
    held = any(not group.done() or group.exception() for group in piece.audio.copy())
    if held or piece.decoded - piece.given >= MOST_FRAMES_AHEAD:
        return 0
    size = _FIRST_GROUPS.get(piece.decoded, MOST_DECODED_FRAMES)
    done, count = piece.done, len(piece.latents)
    return min(size, count) if done or count >= size else 0
