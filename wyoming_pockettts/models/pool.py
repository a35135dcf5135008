"""Loads models when they are needed, tries again after a failure, and keeps to a memory budget."""

import asyncio
import ctypes
import gc
import logging
import os
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

from wyoming_pockettts.engines.base import Engine, Model, Progress
from wyoming_pockettts.engines.registry import standby_model
from wyoming_pockettts.errors import ModelError, PocketTTSError, StoppingError
from wyoming_pockettts.models.scheduler import Scheduler
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.callbacks import Callbacks
from wyoming_pockettts.system.threads import in_own_thread
from wyoming_pockettts.system.waits import Waits

_LOGGER = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 5.0
LONGEST_RETRY_SECONDS = 900.0
_PROGRESS_LOG_SECONDS = 5.0
# For the pieces in progress of one model. More of them at once would be no faster.
_MOST_WORKING_BYTES = 80 * 2**20
_MOST_PLACES = 16

ModelState = Literal["unloaded", "downloading", "building", "loading", "ready", "failed"]
# Below this, a stream is held back at least a little.
SAFE_SPEED = 1.5
# Below this, listeners notice the waits.
SLOW_SPEED = 1.1
# Unhurried speech, until the model has shown its own pace.
_USUAL_SECONDS_PER_CHAR = 0.075
# What a sentence takes to begin and to end, in characters.
_EDGE_CHARS = 10
_REMEMBERED_SENTENCES = 32
_COMPARED_SENTENCES = 6
_LEAST_MEASURED_SECONDS = 0.3


def retry_waits() -> Waits:
    """How tries are spaced that may each take a download or a process."""
    return Waits(FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)


class SpeedMeasure:
    """How fast a model speaks here, learned from each sentence. Use it from the event loop."""

    def __init__(self) -> None:
        self.cost = 0.0  # Seconds of work for a second of audio; 0 until it is known.
        self._speeds: deque[float] = deque(maxlen=2)
        self._lengths: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED_SENTENCES)

    @property
    def speed(self) -> float | None:
        """In times real time."""
        return round(1 / self.cost, 2) if self.cost else None

    @property
    def stays_slow(self) -> bool:
        """One slow sentence may be a passing load. Two in a row are not."""
        return len(self._speeds) == 2 and max(self._speeds) < SLOW_SPEED

    def note(self, *, chars: int, audio_seconds: float, work_seconds: float) -> None:
        if audio_seconds < _LEAST_MEASURED_SECONDS:
            return
        self._lengths.appendleft((chars, audio_seconds))
        if work_seconds <= 0:
            return
        cost = work_seconds / audio_seconds
        # A gap is worse than a wait, so bad news counts at once, and good news by halves.
        self.cost = max(cost, (cost + self.cost) / 2)
        self._speeds.append(1 / cost)

    def longest_seconds(self, chars: int) -> float:
        """How long a sentence may turn out, going by the most drawn-out of similar ones."""
        alike = sorted(self._lengths, key=lambda known: abs(known[0] - chars))[:_COMPARED_SENTENCES]
        paces = [seconds / (length + _EDGE_CHARS) for length, seconds in alike]
        if len(paces) < _COMPARED_SENTENCES:
            paces.append(_USUAL_SECONDS_PER_CHAR)
        return (chars + _EDGE_CHARS) * max(paces)


@dataclass(frozen=True)
class Loaded:
    """An engine and the threads that run it."""

    engine: Engine
    scheduler: Scheduler
    measure: SpeedMeasure

    def close(self) -> None:
        self.scheduler.close()
        self.engine.close()


@dataclass(frozen=True, kw_only=True)
class ModelStatus:
    """Where one model stands. `done` and `total` are the bytes of a download."""

    name: str
    kind: str
    languages: tuple[str, ...]
    state: ModelState
    done: int = 0
    total: int = 0
    speed: float | None = None  # In times real time, once it has spoken.
    error: str | None = None


@dataclass(eq=False)
class _Slot:
    model: Model
    loaded: Loaded | None = None
    loading: asyncio.Task[None] | None = None
    progress: Progress = field(default_factory=Progress)
    error: ModelError | None = None
    waits: Waits = field(default_factory=retry_waits)
    retry_at: float = 0.0
    ever_loaded: bool = False
    users: int = 0
    last_used: float = 0.0
    memory_bytes: int = 0
    measure: SpeedMeasure = field(default_factory=SpeedMeasure)


class ModelPool:
    """The loaded models. Use it from the event loop only."""

    def __init__(self, settings: Settings) -> None:
        self.changed: Callbacks[[]] = Callbacks()  # A load has ended, well or not.
        self._settings = settings
        self._budget_bytes = settings.memory_budget_mb * 2**20
        self._standbys: dict[str, Model | None] = {}
        self._slots: dict[str, _Slot] = {}
        self._unloading: set[asyncio.Task[None]] = set()
        self._retired: list[_Slot] = []
        self._closed = False

    @asynccontextmanager
    async def use(self, model: Model) -> AsyncIterator[Loaded]:
        """Keep `model` loaded for the block. Cancelling the wait leaves the load running.

        Raises ModelError, at once if the last try was recent.
        """
        slot = self._slot(model)
        slot.users += 1
        try:
            yield slot.loaded or await self._wait_for(slot)
        finally:
            slot.users -= 1
            slot.last_used = time.monotonic()
            if not slot.users and slot in self._retired:
                self._retired.remove(slot)
                self._unload(slot)
            self._make_room(keep=slot)

    def failure(self, model: Model) -> ModelError | None:
        """Why the last try to load `model` failed, if it did."""
        return self._slot(model).error

    def standby_for(self, model: Model) -> Model | None:
        """The model that speaks for `model`, if that cannot be loaded."""
        return self.standby_of(model) if self.failure(model) else None

    def standby_of(self, model: Model) -> Model | None:
        """The model that would."""
        if model.name not in self._standbys:
            self._standbys[model.name] = standby_model(model, self._settings)
        return self._standbys[model.name]

    def has_loaded(self, model: Model) -> bool:
        """Whether `model` has been loaded since it was last served. Any thread may ask."""
        return (slot := self._slots.get(model.name)) is not None and slot.ever_loaded

    def retry_if_due(self, model: Model) -> float:
        """Start another try if its time has come. Returns the seconds until it does."""
        slot = self._slot(model)
        wait = slot.retry_at - time.monotonic()
        if wait <= 0 and not (slot.loaded or slot.loading or self._closed):
            slot.progress = Progress()
            slot.loading = asyncio.create_task(self._load(slot))
        return max(wait, 0)

    def retry_now(self, model: Model) -> None:
        """Start to load it, however recently that has failed."""
        slot = self._slot(model)
        slot.retry_at = 0.0
        slot.waits.reset()
        self.retry_if_due(model)

    def is_slow(self, model: Model) -> bool:
        """Whether its latest sentences were too slow to stream."""
        return self._slot(model).measure.stays_slow

    def status(self, model: Model) -> ModelStatus:
        slot = self._slot(model)
        state: ModelState
        if slot.loaded:
            state = "ready"
        elif not slot.loading:
            state = "failed" if slot.error else "unloaded"
        elif slot.progress.stage == "downloading":
            state = "downloading"
        else:
            state = "building" if slot.progress.stage == "building" else "loading"
        busy = slot.loading is not None
        return ModelStatus(
            name=model.name,
            kind=model.kind,
            languages=tuple(model.languages),
            state=state,
            done=slot.progress.done if busy else 0,
            total=slot.progress.total if busy else 0,
            error=str(slot.error) if slot.error else None,
            speed=slot.measure.speed,
        )

    async def retire(self, model: Model) -> None:
        """Stop its download or load, and unload it once nobody uses it."""
        slot = self._slot(model)
        if slot.loading:
            slot.progress.cancelled.set()
            await asyncio.wait([slot.loading])
        del self._slots[model.name]
        if slot.users:
            self._retired.append(slot)
        else:
            self._unload(slot)

    async def close(self) -> None:
        self._closed = True
        loading = [slot.loading for slot in self._slots.values() if slot.loading]
        for slot in (*self._slots.values(), *self._retired):
            slot.progress.cancelled.set()
            self._unload(slot)
        for task in loading:
            task.cancel()
        await asyncio.gather(*loading, *self._unloading, return_exceptions=True)

    def _slot(self, model: Model) -> _Slot:
        return self._slots.get(model.name) or self._slots.setdefault(model.name, _Slot(model))

    async def _wait_for(self, slot: _Slot) -> Loaded:
        self.retry_if_due(slot.model)
        if slot.loading:
            await asyncio.wait([slot.loading])
        if self._closed:
            raise StoppingError
        if slot.loaded is None:
            error = slot.error or ModelError(f"The model {slot.model.name} is no longer served.")
            raise error.with_traceback(None)
        return slot.loaded

    async def _load(self, slot: _Slot) -> None:
        model, began = slot.model, time.monotonic()
        self._make_room(keep=slot)
        reporter = asyncio.create_task(_log_progress(model.name, slot.progress))
        try:
            if self._unloading:
                await asyncio.wait(self._unloading)
            engine = await in_own_thread(lambda: _load_engine(model, slot.progress))
        except Exception as error:  # noqa: BLE001 (kept for whoever asks for the model)
            if not slot.progress.cancelled.is_set():
                slot.error = _load_failure(model, error)
            slot.retry_at = time.monotonic() + slot.waits.next()
        else:
            scheduler = Scheduler(
                workers=engine.workers, interleaves=engine.interleaves, places=self._places(engine)
            )
            slot.loaded = Loaded(engine, scheduler, slot.measure)
            slot.memory_bytes = engine.memory_bytes
            slot.error, slot.last_used = None, time.monotonic()
            slot.waits.reset()
            slot.ever_loaded = True
            _LOGGER.info("Model %s is ready after %.1f s", model.name, time.monotonic() - began)
        finally:
            reporter.cancel()
            slot.loading = None
        self._make_room(keep=slot)
        self.changed()

    def _places(self, engine: Engine) -> int:
        """How many pieces may be in progress at once."""
        room = min(self._budget_bytes // 4, _MOST_WORKING_BYTES)
        return min(room // engine.piece_bytes, _MOST_PLACES)

    def _make_room(self, keep: _Slot) -> None:
        """Unload idle models, oldest first. Those in use, or the only one, may exceed the budget.

        A model's size is known once it has loaded, so one that never does displaces nothing.
        """
        held = [slot for slot in self._slots.values() if slot.loaded or slot.loading]
        total = sum(slot.memory_bytes for slot in held)
        for slot in sorted(held, key=lambda slot: slot.last_used):
            idle = slot.loaded and not slot.users and slot is not keep
            if total > self._budget_bytes and idle and 0 < slot.memory_bytes < total:
                _LOGGER.info("Unloading %s to stay within the memory budget", slot.model.name)
                total -= slot.memory_bytes
                self._unload(slot)

    def _unload(self, slot: _Slot) -> None:
        if (loaded := slot.loaded) is None:
            return

        def close() -> None:
            loaded.close()
            if not self._closed:
                _return_free_memory()

        slot.loaded = None
        task = asyncio.create_task(in_own_thread(close))
        self._unloading.add(task)
        task.add_done_callback(self._unloading.discard)


def _load_failure(model: Model, error: Exception) -> ModelError:
    cause = f"The model {model.name} cannot be loaded."
    if isinstance(error, PocketTTSError):
        return ModelError(f"{cause} {error.cause}", error.cure, setting=error.setting)
    if isinstance(error, PermissionError):
        cure = f"Give the user that runs the server, number {os.geteuid()}, access to it."
        return ModelError(f"{cause} {error}.", cure)
    if isinstance(error, OSError):
        return ModelError(f"{cause} {error}", "Check the data folder and its free space.")
    _LOGGER.error("Loading %s failed", model.name, exc_info=error)
    return ModelError(f"{cause} {error}", "The log has the details.")


def _load_engine(model: Model, progress: Progress) -> Engine:
    engine = model.load(progress)
    _return_free_memory()
    if progress.cancelled.is_set():
        engine.close()
        progress.report("loading")  # It raises.
    return engine


def _return_free_memory() -> None:
    gc.collect(1)
    with suppress(OSError, AttributeError, TypeError):  # Only glibc keeps freed memory like this.
        ctypes.CDLL(None).malloc_trim(0)


async def _log_progress(name: str, progress: Progress) -> None:
    while True:
        await asyncio.sleep(_PROGRESS_LOG_SECONDS)
        amount = f", {progress.done // 10**6} of {progress.total // 10**6} MB"
        sized = progress.stage == "downloading" and progress.total
        _LOGGER.info("Model %s: %s%s", name, progress.stage or "starting", amount if sized else "")
