"""Makes the latents of many pieces in one pass, which costs little more than a pass for one.

A pass is run by the piece that needs a latent now. It never waits for company: it takes along the
pieces that are open at that moment, and they find their latents made when their turn comes.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wyoming_pockettts.engines.base import FRAME_SECONDS, Utterance
from wyoming_pockettts.engines.pocket.arrays import MOST_DECODED_FRAMES, Floats
from wyoming_pockettts.engines.pocket.description import FRAME_SAMPLES, Description
from wyoming_pockettts.engines.pocket.networks import Backbone, DecoderStream
from wyoming_pockettts.engines.pocket.pieces import MAX_PIECE_TOKENS, PieceMaker, frame_cap
from wyoming_pockettts.engines.pocket.voice_state import VoiceState

# Before speech starts, some voices' end logit crosses the threshold.
FRAMES_BEFORE_END = 6
PIECE_ROOM = MAX_PIECE_TOKENS + frame_cap(MAX_PIECE_TOKENS) + 1
# Speech starts within these, so nothing is done beside them.
URGENT_FRAMES = 3
# Made and not yet given: a group that is being decoded, the next, and two to even out their pace.
MOST_IN_HAND = 2 * MOST_DECODED_FRAMES + 2
# Work for later is done only beside a piece that is this far ahead of its listener,
# who may have asked for faster speech.
_SPARE_SECONDS = 0.2
_FAST_LISTENER = 2


@dataclass(eq=False)
class Piece:
    """One piece's frames, up to a few past the end of speech or else the cap."""

    utterance: Utterance
    voice: VoiceState | None = None
    wanted_since: float | None = None  # None while it is only expected.
    latents: deque[Floats] = field(default_factory=deque)  # Made, and not yet decoded.
    audio: deque[Future[Floats]] = field(default_factory=deque)  # In groups, and not yet given.
    made: int = 0
    decoded: int = 0
    given: int = 0
    done: bool = False  # It has all its latents.
    stop: int | None = None
    frames_after_end: int = 0
    cache: Any = None
    stream: DecoderStream | None = None
    rows: Floats = field(init=False)
    noise: Floats = field(init=False)

    @property
    def capped(self) -> bool:
        return self.done and self.stop is None

    def has_time(self, speed: float = _FAST_LISTENER) -> bool:
        playing = self.decoded * FRAME_SECONDS / speed
        return playing - (time.monotonic() - (self.wanted_since or 0)) >= _SPARE_SECONDS

    def take_audio(self) -> Floats:
        """The next group's samples, or none if they are not ready."""
        if not (self.audio and self.audio[0].done()):
            return np.empty(0, np.float32)
        samples = self.audio.popleft().result()
        self.given += len(samples) // FRAME_SAMPLES
        return samples

    def add(self, latent: Floats, row: Floats, *, ended: bool) -> None:
        if ended and self.stop is None and self.made >= FRAMES_BEFORE_END:
            self.stop = self.made + self.frames_after_end
        if self.stop is None or self.made < self.stop:
            self.latents.append(latent)
        self.made, self.rows = self.made + 1, row[None]
        self.done = self.made >= len(self.noise) or self.made >= (self.stop or len(self.noise))


class RowTable:
    """The backbone's input for each token, read from disk: a sentence needs few of the rows."""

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


class Batch:
    """The open and expected pieces of one model. Thread-safe."""

    def __init__(
        self,
        backbone: Backbone,
        table: RowTable,
        maker: PieceMaker,
        description: Description,
        most_pieces: int,
    ) -> None:
        self._backbone = backbone
        self._table = table
        self._maker = maker
        self._description = description
        self._most_pieces = most_pieces
        # It changes by single appends and removals, so that `expect` never waits for a pass.
        self._pieces: list[Piece] = []
        self._passing = threading.Lock()

    @contextmanager
    def expect(self, utterance: Utterance) -> Iterator[None]:
        self._pieces.append(piece := Piece(utterance))
        try:
            yield
        finally:
            if piece.wanted_since is None:
                self._forget(piece)

    @contextmanager
    def open(self, utterance: Utterance, voice: VoiceState) -> Iterator[Piece]:
        """The piece, with whatever was made for it while it was expected."""
        with self._passing:
            expected = (p for p in self._pieces.copy() if p.wanted_since is None)
            fitting = (p for p in expected if p.utterance == utterance and p.voice in (voice, None))
            if (piece := next(fitting, None)) is None:
                self._pieces.append(piece := Piece(utterance))
            piece.voice, piece.wanted_since = voice, time.monotonic()
        try:
            yield piece
        finally:
            self._forget(piece)
            # The garbage collector may close a piece inside a pass, on that pass's own thread,
            # so this never waits. A cache that is not handed back is simply dropped.
            if self._passing.acquire(blocking=False):
                try:
                    self._release(piece)
                finally:
                    self._passing.release()

    def advance(self, piece: Piece) -> None:
        """Make its next latent."""
        with self._passing:
            if not piece.done:
                self._pass([piece, *self._company(piece)])

    def is_needed(self) -> bool:
        """Whether a piece that is being asked for still needs passes."""
        return any(piece.wanted_since and not piece.done for piece in self._pieces.copy())

    def due(self) -> list[Piece]:
        """The pieces that may be decoded unasked, the most needed first."""
        pieces = self._pieces.copy()
        wanted = [piece for piece in pieces if piece.wanted_since]
        if any(not piece.done and piece.made <= URGENT_FRAMES for piece in wanted):
            return []
        wanted.sort(key=lambda piece: piece.decoded - piece.given)
        if all(piece.has_time() for piece in wanted):
            return wanted + [piece for piece in pieces if not piece.wanted_since]
        return wanted

    def _company(self, first: Piece) -> list[Piece]:
        """Who shares the pass: those that will soon need one, then those that can wait."""
        if first.made < URGENT_FRAMES:
            return []
        others = [piece for piece in self._pieces.copy() if piece is not first and not piece.done]
        begun = [piece for piece in others if piece.made]
        room = self._most_pieces - 1
        soon = [p for p in begun if p.wanted_since and p.made - p.given < MOST_IN_HAND]
        soon.sort(key=lambda piece: piece.made - piece.given)
        if not first.has_time():
            # A second piece costs little more, and halves what a slow machine reads from memory.
            room = min(room, max(len(soon), first.has_time(speed=1)))
        company = soon + [piece for piece in begun if piece not in soon]
        if len(company) < room:
            # One text per pass keeps the pass short. Another voice might first need cloning.
            source = first.utterance.source
            new = next((p for p in others if not p.made and p.utterance.source == source), None)
            if new and self._begin_early(new, first.voice):
                company.append(new)
        return company[:room]

    def _begin_early(self, piece: Piece, voice: VoiceState | None) -> bool:
        """A failure, as of a voice that was just replaced, is left for the piece's own turn."""
        piece.voice = piece.voice or voice
        try:
            self._begin(piece)
        except Exception:  # noqa: BLE001 (the pass belongs to another piece)
            self._forget(piece)
            return False
        return True

    def _pass(self, pieces: list[Piece]) -> None:
        if pieces[0].cache is None:
            self._begin(pieces[0])
        step = self._backbone.step(
            [piece.cache for piece in pieces],
            [piece.rows for piece in pieces],
            np.stack([piece.noise[piece.made] for piece in pieces]),
        )
        for piece, latent, end, row in zip(pieces, *step, strict=True):
            piece.add(latent, row, ended=end[0] > self._description.end_threshold)
            if piece.done:
                self._release(piece)

    def _begin(self, piece: Piece) -> None:
        prompt = self._maker.prompt(piece.utterance.text, runs_on=piece.utterance.runs_on)
        sampling = piece.utterance.sampling
        cap = frame_cap(len(prompt.tokens))
        shape = min(cap, sampling.max_frames or cap), self._backbone.latent_size
        default, asked = self._description.temperature, sampling.temperature
        spread = (default if asked is None else asked) ** 0.5
        random = np.random.default_rng(piece.utterance.seed)
        piece.noise = random.standard_normal(shape, np.float32) * spread
        piece.rows = self._table.rows(prompt.tokens)
        piece.frames_after_end = prompt.frames_after_end
        piece.cache = self._backbone.open(piece.voice, max(PIECE_ROOM, len(piece.rows) + cap))

    def _release(self, piece: Piece) -> None:
        if piece.cache is not None:
            self._backbone.release(piece.cache)
            piece.cache = None

    def _forget(self, piece: Piece) -> None:
        with suppress(ValueError):
            self._pieces.remove(piece)
