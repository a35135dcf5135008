"""Jobs on disk, one folder each. All of it blocks.

Several servers may share the store. The one that runs a job holds a lock on its folder, which
the kernel drops if it dies: an unfinished job without a lock was interrupted.
"""

import fcntl
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic import BaseModel, ConfigDict, Field

from wyoming_pockettts.errors import RequestError, SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import remove_abandoned, size_or_zero, write_atomically
from wyoming_pockettts.system.stored import DamagedError, NewerError, StoredFile

_LOGGER = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_FINISHED_JOBS = 1000
INTERRUPTED = "The server stopped before the job was done. Submit it again."
_ID = re.compile(r"[1-9][0-9]{0,17}")
_RECORD, _AUDIO, _REFERENCE = "job.json", "audio.wav", "reference.wav"


def now_ms() -> int:
    """Unix time, as job records have it."""
    return time.time_ns() // 1_000_000


class JobRecord(BaseModel):
    """The state of a job."""

    model_config = ConfigDict(defer_build=True, json_schema_serialization_defaults_required=True)

    job_id: str
    status: Literal["queued", "running", "done", "failed"] = "queued"
    stage: Literal["queued", "preparing", "prefill", "rollout", "vocoder", "done", "failed"] = (
        "queued"
    )
    progress: float = Field(default=0.0, description="From 0 to 1. It never falls.")
    generated_frames: int = Field(default=0, description="A frame is 80 ms.")
    max_frames: int = Field(description="An estimate until the job is done.")
    sample_rate_hz: int | None = None
    error: str | None = None
    created_at_ms: int
    started_at_ms: int | None = None
    finished_at_ms: int | None = None

    @property
    def finished(self) -> bool:
        return self.status in {"done", "failed"}

    def fail(self, reason: str) -> None:
        self.status = self.stage = "failed"
        self.error, self.finished_at_ms, self.sample_rate_hz = reason, now_ms(), None


class Claim:
    """A server's hold on the folder of an unfinished job."""

    def __init__(self, folder: Path) -> None:
        """Raises BlockingIOError if a running server holds it."""
        self.folder = folder
        self.audio = folder / _AUDIO
        self.reference = folder / _REFERENCE
        self._lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self.release()
            raise

    def save(self, record: JobRecord) -> None:
        # Only finished audio is worth waiting for the disk.
        file = StoredFile(self.folder / _RECORD, FORMAT_VERSION, disposable=record.status != "done")
        file.write(record.model_dump())

    def conclude(self, record: JobRecord) -> None:
        """Save a finished job. Deleting comes first, as the disk may be full."""
        for path in self.folder.iterdir():
            if path.name != _RECORD and (path != self.audio or record.status != "done"):
                path.unlink()
        self.save(record)

    def release(self) -> None:
        if self._lock >= 0:
            lock, self._lock = self._lock, -1
            os.close(lock)


class JobStore:
    """The folder of all jobs. It is made with the first one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.data_dir / "jobs"

    def create(self, max_frames: int, upload: Path | None) -> tuple[JobRecord, Claim]:
        """Start a job under the next id, and take over its uploaded sample."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._alone():
            folder = self._folder / self._next_id()
            folder.mkdir()
            record = JobRecord(job_id=folder.name, max_frames=max_frames, created_at_ms=now_ms())
            claim = Claim(folder)
            try:
                if upload:
                    shutil.move(upload, claim.reference)
                claim.save(record)
            except OSError:
                shutil.rmtree(folder, ignore_errors=True)
                claim.release()
                raise
        return record, claim

    def read(self, job_id: str) -> JobRecord | None:
        """Raises RequestError for a job that a newer version stored."""
        if not _ID.fullmatch(job_id):
            return None
        try:
            with self._alone():
                return self._recover(self._folder / job_id)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def records(self) -> list[JobRecord]:
        """All that can be read."""
        records = []
        for folder in self._job_folders() if self._folder.is_dir() else ():
            with suppress(RequestError):
                records.append(self.read(folder.name))
        return [record for record in records if record]

    def open_audio(self, job_id: str) -> BinaryIO:
        return (self._folder / job_id / _AUDIO).open("rb")

    def remove(self, job_id: str) -> None:
        with self._alone():
            _remove(self._folder / job_id)

    def sweep(self) -> float | None:
        """Delete the jobs that are past a limit. Returns the seconds until the next expires."""
        if not self._folder.is_dir():
            return None
        with self._alone():
            remove_abandoned(self._folder)
            limit, newer, wait = self._settings.max_jobs_mb * 2**20, 0, None
            for rank, (finished_at, folder) in enumerate(sorted(self._finished(), reverse=True)):
                size = size_or_zero(folder / _AUDIO)
                left = finished_at + self._settings.max_job_hours * 3600 - time.time()
                # The newest audio stays whatever its size: it may have taken hours.
                crowded = size and newer and newer + size > limit
                newer += size
                if left <= 0 or crowded or rank >= MAX_FINISHED_JOBS:
                    _remove(folder)
                else:
                    wait = left
        return wait

    def _finished(self) -> Iterator[tuple[float, Path]]:
        for folder in self._job_folders():
            with suppress(RequestError, OSError):  # A newer version's job is not ours to delete.
                record = self._recover(folder)
                if record is None:
                    _remove(folder)
                elif record.finished:
                    yield (record.finished_at_ms or 0) / 1000, folder

    def _recover(self, folder: Path) -> JobRecord | None:
        """Read a job, and fail it if its server has gone."""
        record = _load(folder)
        if record is None or record.finished:
            return record
        try:
            claim = Claim(folder)
        except BlockingIOError:
            return record
        try:
            record = _load(folder)  # Its server may have finished it a moment ago.
            if record and not record.finished:
                record.fail(INTERRUPTED)
                with suppress(OSError):  # The next reader will find the same.
                    claim.conclude(record)
        finally:
            claim.release()
        return record

    def _next_id(self) -> str:
        """Never one that was given out before, even if that job is gone."""
        counter = self._folder / "last-id"
        used = [int(folder.name) for folder in self._job_folders()]
        with suppress(FileNotFoundError, ValueError):
            used.append(int(counter.read_bytes()))
        job_id = str(max([0, *used]) + 1)
        write_atomically(counter, job_id.encode(), durable=False)
        return job_id

    def _job_folders(self) -> list[Path]:
        return [path for path in self._folder.iterdir() if _ID.fullmatch(path.name)]

    @contextmanager
    def _alone(self) -> Iterator[None]:
        lock = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)


def _load(folder: Path) -> JobRecord | None:
    try:
        return StoredFile(folder / _RECORD, FORMAT_VERSION).read(JobRecord.model_validate)
    except NewerError as error:
        raise RequestError(f"A newer version stored job {folder.name}.", error.cure) from None
    except DamagedError:
        _LOGGER.warning("The record of job %s is damaged, so the job is dropped.", folder.name)
        return None
    except SettingsError as error:
        raise RequestError(f"Job {folder.name} cannot be read.", error.cure) from error


def _remove(folder: Path) -> None:
    # The record goes first, so that a crash cannot leave a job that is done but has no audio.
    (folder / _RECORD).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
