"""Admits requests, and shares an engine's threads, serving whoever is closest to silence."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from wyoming_pockettts.errors import BusyError, PocketTTSError, StoppingError, SynthesisError

_LOGGER = logging.getLogger(__name__)

# A sentence waits while this much of it is unread: about 2.7 s at 24 kHz.
MAX_UNREAD_BYTES = 128 * 1024
# A gap is worse than a late start: a new request waits, for so long, on those about to run dry.
_MARGIN_SECONDS = 0.1
_PATIENCE_SECONDS = 0.75
_SAFE_LEAD_SECONDS = 0.5
# An engine that cannot interleave is kept free for so long, for a live reply's next sentence.
RESERVED_SECONDS = 1.0
# A house's speakers all start at once, whatever the budget and whatever has been lent.
LEAST_PLACES = 8
_QUIET_POLL_SECONDS = 0.05


class Priority(Enum):
    """Whose turn it is, and who may be refused."""

    ALARM = auto()  # An announcement that goes before all else.
    # Its own queue limits how many there are, so it is never refused. Any voice will do for it.
    ANNOUNCEMENT = auto()
    LIVE = auto()  # Refused when too many are speaking or waiting.
    JOB = auto()  # It runs when no other speech can, may be long, and is not cached.


class Boundary(Enum):
    """What a job's steps may yield besides audio."""

    BETWEEN_PIECES = auto()  # The engine holds nothing for it until its next step.


Steps = Generator[bytes | Boundary, None, None]


class Ticket(Protocol):
    """A request that is open."""

    @property
    def is_waiting(self) -> bool:
        """Whether it can do nothing until its client sends more text."""


class Admission:
    """The requests that are speaking or waiting. Use it from the event loop only."""

    def __init__(self, limit: int) -> None:
        self.open: set[Ticket] = set()
        self._limit = limit

    def admit(self, ticket: Ticket, priority: Priority) -> None:
        """Add a request to `open`, or look again at one that has only waited. Raises BusyError."""
        # A stream that waits for its text uses nothing, and must not lock others out.
        others = sum(not other.is_waiting for other in self.open if other is not ticket)
        if priority is Priority.LIVE and others >= self._limit:
            raise BusyError(
                f"{self._limit} requests are already speaking or waiting.",
                "Try again shortly, or raise the limit.",
                setting="max_requests",
            )
        self.open.add(ticket)

    async def wait_for_quiet(self, most_seconds: float) -> None:
        end = time.monotonic() + most_seconds
        while self.open and time.monotonic() < end:  # noqa: ASYNC110
            await asyncio.sleep(_QUIET_POLL_SECONDS)


@dataclass(kw_only=True)
class Recipient:
    """When whoever made one request will have played all that they have been given."""

    bytes_per_second: int
    priority: Priority = Priority.LIVE
    dry_at: float = field(default_factory=time.monotonic)
    playing: bool = False

    @property
    def urgent(self) -> bool:
        return self.priority is Priority.ALARM

    @property
    def background(self) -> bool:
        return self.priority is Priority.JOB

    def give(self, byte_count: int) -> None:
        self.dry_at = max(self.dry_at, time.monotonic()) + byte_count / self.bytes_per_second
        self.playing |= byte_count > 0

    def is_pressed(self, now: float) -> bool:
        return self.urgent or (not self.background and self.dry_at - now < _SAFE_LEAD_SECONDS)

    def rank(self, now: float) -> tuple[int, float]:
        """The least is served first."""
        kind = -1 if self.urgent else int(self.background)
        if self.playing:
            return kind, self.dry_at - _MARGIN_SECONDS
        return kind, min(now, self.dry_at + _PATIENCE_SECONDS)


@dataclass(eq=False)
class _Job:
    steps: Steps
    recipient: Recipient
    loop: asyncio.AbstractEventLoop
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    unread: deque[bytes] = field(default_factory=deque)
    unread_bytes: int = 0
    begun: bool = False  # It has a place: the engine holds a piece's state for it.
    running: bool = False
    cancelled: bool = False
    ended: bool = False
    error: PocketTTSError | None = None

    def wake_reader(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(self.changed.set)


class Scheduler:
    """Steps generators on worker threads and hands their audio to the event loop.

    A piece in progress takes memory, so there are only so many `places`. The rest wait their turn.
    """

    def __init__(self, *, workers: int, interleaves: bool, places: int = LEAST_PLACES) -> None:
        self._places = max(places, LEAST_PLACES)
        self._lent = 0
        self._interleaves = interleaves
        self._jobs: list[_Job] = []
        self._closed = False
        self._reserved_until = 0.0
        self._work = threading.Condition()
        self._threads = [
            threading.Thread(target=self._serve, name="synthesis", daemon=True)
            for _ in range(workers)
        ]
        for thread in self._threads:
            thread.start()

    async def run(self, steps: Steps, recipient: Recipient) -> AsyncGenerator[bytes, None]:
        """Yield what `steps` yields. Closing or cancelling this ends it after its present step."""
        job = _Job(steps, recipient, asyncio.get_running_loop())
        with self._work:
            if self._closed:
                raise StoppingError
            self._jobs.append(job)
            self._work.notify()
        try:
            while True:
                await job.changed.wait()
                job.changed.clear()
                while chunk := self._take(job):
                    yield chunk
                if job.ended and not job.unread:
                    break
            if job.error:
                raise job.error
        finally:
            with self._work:
                job.cancelled = True
                self._work.notify()

    def lend_place(self) -> bool:
        """Take a spare place for a piece that is only expected. Half of them are never lent."""
        with self._work:
            spare = self._lent < self._places // 2 and self._lent + len(self._jobs) < self._places
            self._lent += spare
            return spare

    def return_place(self) -> None:
        with self._work:
            self._lent -= 1
            self._work.notify()

    def close(self) -> None:
        """End every job with an error, and wait for the steps that are under way."""
        with self._work:
            self._closed = True
            self._work.notify_all()
        for thread in self._threads:
            thread.join()

    def _take(self, job: _Job) -> bytes:
        with self._work:
            if not job.unread:
                return b""
            if job.unread_bytes >= MAX_UNREAD_BYTES:
                self._work.notify()
            chunk = job.unread.popleft()
            job.unread_bytes -= len(chunk)
            return chunk

    def _choose(self, now: float) -> _Job | None:
        idle = [job for job in self._jobs if not job.running]
        for job in idle:
            if job.cancelled or self._closed:
                return job
        if self._interleaves:
            idle = self._with_place(idle)
        elif begun := [job for job in idle if job.begun]:
            # It must not wait for its reader while it holds the engine; its cap bounds it.
            idle = begun
        elif now < self._reserved_until:
            idle = [job for job in idle if not job.recipient.background]
        if any(job.running and job.recipient.is_pressed(now) for job in self._jobs):
            # Workers share cores and memory, so work that can wait would slow that one down.
            idle = [job for job in idle if job.recipient.is_pressed(now)]
        return min(idle, key=lambda job: job.recipient.rank(now), default=None)

    def _with_place(self, idle: list[_Job]) -> list[_Job]:
        """Those that may be stepped: they have a place or can get one, and a reader."""
        read = [job for job in idle if job.unread_bytes < MAX_UNREAD_BYTES]
        urgent = sum(job.begun and job.recipient.urgent for job in self._jobs)
        free = max(self._places - self._lent, LEAST_PLACES) - sum(job.begun for job in self._jobs)
        # An alarm finds a place of its own, even when all are taken.
        placed = [
            job for job in read if job.begun or free > 0 or (job.recipient.urgent and not urgent)
        ]
        if len(placed) == len(read):
            return placed
        # Whoever has stopped reading gets the rest of the piece, which is smaller than its state.
        return [job for job in idle if job.begun or job in placed]

    def _serve(self) -> None:
        while True:
            with self._work:
                while (job := self._choose(now := time.monotonic())) is None:
                    if self._closed:
                        return
                    reserved = self._reserved_until - now
                    self._work.wait(reserved if reserved > 0 else None)
                job.running = job.begun = True
            chunk = self._step(job)
            with self._work:
                job.running = False
                if chunk is None:
                    job.ended = True
                    self._jobs.remove(job)
                    if not (self._interleaves or job.recipient.background):
                        self._reserved_until = time.monotonic() + RESERVED_SECONDS
                elif isinstance(chunk, Boundary):
                    job.begun = not self._interleaves or job.unread_bytes < MAX_UNREAD_BYTES
                elif chunk:
                    job.unread.append(chunk)
                    job.unread_bytes += len(chunk)
                    job.recipient.give(len(chunk))
                if len(self._jobs) > 1:
                    self._work.notify()
            if chunk != b"":
                job.wake_reader()
            del job, chunk  # An idle worker must not keep an utterance's state alive.

    def _step(self, job: _Job) -> bytes | Boundary | None:
        """The job's next audio, or None at its end."""
        try:
            if not (job.cancelled or self._closed):
                return next(job.steps, None)
            job.steps.close()
            job.error = StoppingError()
        except PocketTTSError as error:
            job.error = error
        except Exception as error:
            _LOGGER.exception("The engine failed")
            job.error = SynthesisError(f"The engine failed ({error!r}).", "Try again; see the log.")
        return None
