"""Runs jobs one after another, behind live speech, and writes their audio as it comes."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

from wyoming_pockettts.audio.formats import wav_header
from wyoming_pockettts.compat.qts.jobs.store import INTERRUPTED, Claim, JobRecord, JobStore, now_ms
from wyoming_pockettts.errors import BusyError, ConflictError, LimitError, NotFoundError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.speech.stream import Speech

_LOGGER = logging.getLogger(__name__)

CANCELLED = "The job was cancelled."
_FRAMES_PER_CHARACTER = 0.85  # Speech runs at about 15 characters a second.
_WRITE_BYTES = 2**18
_SYNC_BYTES = 2**23  # So that the last wait for the disk is short, and cannot hold up an exit.
_MAX_WAV_BYTES = 2**32 - 2**20
_MAX_UNSAVED = 100


class UnknownJobError(NotFoundError):
    """There is no such job, or its audio is gone."""


@dataclass
class _Job:
    record: JobRecord
    claim: Claim
    request: Request
    stop_reason: str | None = None
    work: asyncio.Task[None] | None = None
    concluded: asyncio.Event = field(default_factory=asyncio.Event)

    def stop(self, reason: str) -> None:
        if self.stop_reason is None:
            self.stop_reason = reason
            if self.work:
                self.work.cancel()


class JobQueue:
    """The jobs of one server, and a view of all that are stored."""

    def __init__(
        self, settings: Settings, service: SpeechService, explain: Callable[[Exception], object]
    ) -> None:
        """`explain` words a failure for the client who will read the job's record."""
        self._explain = explain
        self._settings, self._service = settings, service
        self._store = JobStore(settings)
        self._active: dict[str, _Job] = {}
        self._unsaved: dict[str, JobRecord] = {}  # Failures that a full disk would not take.
        self._tasks: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()
        self._admission = asyncio.Lock()
        self._sweep_due = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._sweeper = asyncio.create_task(self._sweep())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._sweeper.cancel()
        async with self._admission:
            for job in self._active.values():
                job.stop(INTERRUPTED)
        await asyncio.wait([self._sweeper, *self._tasks])

    def __len__(self) -> int:
        return len(self._active)

    async def submit(self, request: Request, characters: int, upload: Path | None) -> str:
        # A client that leaves half way must not leave a claimed folder that nothing runs.
        return await asyncio.shield(self._admit(request, characters, upload))

    async def find(self, job_id: str) -> JobRecord:
        if job := self._active.get(job_id):
            return job.record
        record = self._unsaved.get(job_id) or await asyncio.to_thread(self._store.read, job_id)
        if record is None:
            raise UnknownJobError(
                f"There is no job {job_id!r}, or it has expired.", "Submit it again."
            )
        return record

    async def listing(self) -> list[JobRecord]:
        """The newest first. What this server knows is ahead of what is on the disk."""
        records = {record.job_id: record for record in await asyncio.to_thread(self._store.records)}
        records |= self._unsaved | {key: job.record for key, job in self._active.items()}
        return sorted(records.values(), key=lambda record: -int(record.job_id))

    async def open_audio(self, job_id: str) -> BinaryIO:
        try:
            return await asyncio.to_thread(self._store.open_audio, job_id)
        except FileNotFoundError:
            raise UnknownJobError(
                f"The audio of job {job_id} has been deleted.", "Submit it again."
            ) from None

    async def cancel(self, job_id: str) -> JobRecord:
        """Returns once the work has stopped. A finished job stays as it is."""
        if job := self._active.get(job_id):
            job.stop(CANCELLED)
            await job.concluded.wait()
            return job.record
        record = await self.find(job_id)
        if not record.finished:
            cause = f"Another server on this data folder runs job {job_id}."
            raise ConflictError(cause, "Cancel it there.")
        return record

    async def remove(self, job_id: str) -> JobRecord:
        record = await self.cancel(job_id)
        await asyncio.to_thread(self._store.remove, job_id)
        self._unsaved.pop(job_id, None)
        return record

    async def _admit(self, request: Request, characters: int, upload: Path | None) -> str:
        async with self._admission:
            limit = self._settings.max_waiting_jobs
            if len(self._active) >= limit:
                raise BusyError(
                    f"{limit} jobs are waiting.",
                    "Try again later, or raise the limit.",
                    setting="max_waiting_jobs",
                )
            estimate = max(1, round(characters * _FRAMES_PER_CHARACTER))
            record, claim = await asyncio.to_thread(self._store.create, estimate, upload)
            if upload and request.source and request.source.sample == upload:
                request = replace(request, source=replace(request.source, sample=claim.reference))
            job = self._active[record.job_id] = _Job(record, claim, request)
            job.work = asyncio.create_task(self._work(job))
            task = asyncio.create_task(self._conclude(job, job.work))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            return record.job_id

    async def _work(self, job: _Job) -> None:
        record = job.record
        async with self._turn:
            record.status, record.stage, record.progress = "running", "preparing", 0.01
            record.started_at_ms = now_ms()
            await _on_disk(partial(job.claim.save, record))
            async with self._service.speak(job.request) as speech:
                record.stage, record.progress = "prefill", 0.05
                await _record(speech, record, _WavFile(job.claim.audio, speech.sample_rate))
            record.sample_rate_hz = speech.sample_rate

    async def _conclude(self, job: _Job, work: asyncio.Task[None]) -> None:
        """Clients see the outcome only once it is on disk."""
        await asyncio.wait([work])
        record = job.record.model_copy()
        if work.cancelled():
            record.fail(job.stop_reason or INTERRUPTED)
        elif isinstance(error := work.exception(), Exception):
            record.fail(str(self._explain(error)))
            _LOGGER.warning("Job %s failed: %s", record.job_id, record.error)
        else:
            record.status = record.stage = "done"
            record.progress, record.finished_at_ms = 1.0, now_ms()
            record.max_frames = record.generated_frames
        if not await self._save(job.claim, record):
            self._unsaved[record.job_id] = record
            if len(self._unsaved) > _MAX_UNSAVED:
                del self._unsaved[next(iter(self._unsaved))]
        job.claim.release()
        job.record = record
        del self._active[record.job_id]
        job.concluded.set()
        self._sweep_due.set()

    async def _save(self, claim: Claim, record: JobRecord) -> bool:
        try:
            await asyncio.to_thread(claim.conclude, record)
        except OSError as error:
            if record.status != "done":
                return False
            record.fail(str(self._explain(error)))
            return await self._save(claim, record)  # Deleting the audio may make room.
        return True

    async def _sweep(self) -> None:
        while True:
            self._sweep_due.clear()
            try:
                wait = await asyncio.to_thread(self._store.sweep)
            except OSError as error:
                _LOGGER.warning("Cannot delete old jobs: %s", error)
                wait = None
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._sweep_due.wait()


class _WavFile:
    """Grows on disk, and gets its true length at the end. It is open only while it is written."""

    def __init__(self, path: Path, rate: int) -> None:
        self._path = path
        self._rate = rate
        self._size = 0
        self._synced = 0

    def append(self, pcm: bytearray) -> None:
        if self._size + len(pcm) > _MAX_WAV_BYTES:
            raise LimitError(
                "The audio is over the 4 GiB of a WAV file.", "Send the text in parts."
            )
        with self._path.open("ab") as file:
            if not file.tell():
                file.write(wav_header(self._rate, 0))
            self._size += file.write(pcm)
            if self._size - self._synced > _SYNC_BYTES:
                os.fsync(file.fileno())
                self._synced = self._size

    def finish(self, pcm: bytearray) -> None:
        self.append(pcm)
        with self._path.open("r+b") as file:
            file.write(wav_header(self._rate, self._size))
            file.flush()
            os.fsync(file.fileno())


async def _record(speech: Speech, record: JobRecord, file: _WavFile) -> None:
    unwritten = bytearray()
    async for pcm in speech:
        unwritten += pcm
        record.stage, record.generated_frames = "rollout", speech.frames
        record.progress = max(record.progress, 0.05 + 0.85 * speech.progress)
        record.max_frames = max(record.max_frames, speech.frames)
        if len(unwritten) >= _WRITE_BYTES:
            await _on_disk(partial(file.append, unwritten))
            unwritten.clear()
    record.stage, record.progress, record.generated_frames = "vocoder", 0.95, speech.frames
    await _on_disk(partial(file.finish, unwritten))


async def _on_disk(write: Callable[[], None]) -> None:
    """Write in a thread. A cancelled job waits for it, or it could undo the clean-up."""
    writing = asyncio.get_running_loop().run_in_executor(None, write)
    try:
        await asyncio.shield(writing)
    except asyncio.CancelledError:
        await asyncio.gather(writing, return_exceptions=True)
        raise
