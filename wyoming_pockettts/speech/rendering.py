"""One sentence on a worker thread: the engine's frames, checked, guarded and finished."""

import logging
import threading
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from wyoming_pockettts.audio.finishing import Finisher, RawFinisher
from wyoming_pockettts.engines.base import Frame, Utterance
from wyoming_pockettts.engines.registry import family_of
from wyoming_pockettts.errors import SynthesisError
from wyoming_pockettts.models.pool import Loaded
from wyoming_pockettts.models.scheduler import Boundary, Steps
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.plan import SentencePlan, piece_seed

_LOGGER = logging.getLogger(__name__)

MAX_TRIES = 3
MAX_EXPECTED_PIECES = 7
# The fastest speech takes about 40 ms a letter; a piece under a third of that has lost words.
_LEAST_SECONDS_PER_LETTER = 0.012


class ExpectedPieces:
    """Tells the engine which pieces come next, while places are spare. Thread-safe.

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


class Rendering:
    """The audio of one sentence. `steps` runs on a worker; read the rest from anywhere."""

    def __init__(self, plan: SentencePlan, expected: ExpectedPieces, metrics: Metrics) -> None:
        self.plan = plan
        self._expected = expected
        self._engine = plan.voice.loaded.engine
        self._metrics = metrics
        self.work_seconds = 0.0  # It ends as 0 if the work was done ahead, and so is not known.
        self._made_ahead = False
        self.seconds = 0.0  # Made by the engine so far.
        self.faults: set[str] = set()  # Of the pieces that were sent.

    def steps(self) -> Steps:
        plan, rates = self.plan, (self._engine.sample_rate, self.plan.sample_rate)
        family = family_of(plan.voice.model)
        level = not (family and family.levels_itself)
        finisher = (
            RawFinisher(*rates)
            if plan.raw
            else Finisher(*rates, speed=plan.speed, volume=plan.volume, level=level)
        )
        for index, first_try in enumerate(plan.pieces):
            for attempt in range(MAX_TRIES):
                if index or attempt:
                    yield Boundary.BETWEEN_PIECES
                    finisher.next_piece()
                seed = piece_seed(plan.utterance.seed, index, attempt)
                piece = replace(first_try, seed=seed) if attempt else first_try
                fault = yield from self._piece(piece, finisher)
                if fault is None or isinstance(finisher, RawFinisher):
                    break
                again = not finisher.heard and attempt + 1 < MAX_TRIES
                self._metrics.guarded.labels(fault, "retried" if again else "cut").inc()
                _LOGGER.debug("A piece was %s on try %d: %r", fault, attempt + 1, piece.text)
                if not finisher.heard and not again:
                    raise SynthesisError(
                        f"The model stayed silent in {MAX_TRIES} tries.", "Try another voice."
                    )
                if not again:
                    self.faults.add(fault)
                    break
        if self._made_ahead:
            self.work_seconds = 0.0
        yield finisher.finish()
        if self.work_seconds:
            self._metrics.speed.observe(self.seconds / self.work_seconds)

    def _piece(
        self, piece: Utterance, finisher: Finisher | RawFinisher
    ) -> Generator[bytes, None, str | None]:
        """Speak one piece, and return what was wrong with it."""
        rate, count, capped = self._engine.sample_rate, 0, False
        self._expected.begin(piece)
        with closing(self._engine.synthesize(piece)) as frames:
            resumed = time.perf_counter()
            for frame in frames:
                if not count:
                    self._expected.release(piece)
                _check(frame, rate, count)
                count += len(frame.samples)
                capped = frame.capped
                self._made_ahead |= frame.made_ahead
                self.seconds += len(frame.samples) / rate
                pcm = finisher.push(frame.samples) if len(frame.samples) else b""
                self.work_seconds += time.perf_counter() - resumed
                yield pcm
                resumed = time.perf_counter()
        if not finisher.heard:
            return "silent"
        if capped:
            return "capped"
        letters = sum(map(str.isalpha, piece.text))
        return "short" if count / rate < letters * _LEAST_SECONDS_PER_LETTER else None


def _check(frame: Frame, rate: int, count: int) -> None:
    if frame.sample_rate != rate:
        fault = f"audio at {frame.sample_rate} Hz instead of {rate} Hz"
    elif frame.offset != count:
        fault = f"audio that starts at sample {frame.offset} instead of {count}"
    elif frame.samples.ndim != 1:
        fault = "audio that is not mono"
    elif len(frame.samples) and not np.isfinite(frame.samples).all():
        fault = "samples that are not numbers"
    else:
        return
    raise SynthesisError(f"The engine returned {fault}.", "Try again, or use another model.")
