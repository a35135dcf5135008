"""Routes for jobs. The web page and clients of qts use the same ones."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

from aiohttp import web
from pydantic import Field

from wyoming_pockettts.audio.decoding import decode
from wyoming_pockettts.audio.formats import FORMATS, encode_stream, wav_header
from wyoming_pockettts.compat.qts.jobs.queue import JobQueue
from wyoming_pockettts.compat.qts.jobs.store import JobRecord
from wyoming_pockettts.compat.qts.shapes import FRAMES_HEADER, JOBS_PATH, RATE_HEADER
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.errors import ConflictError, RequestError
from wyoming_pockettts.servers.http.bodies import Bodies, parse
from wyoming_pockettts.servers.http.connections import select_range
from wyoming_pockettts.servers.http.routes import Multipart, route
from wyoming_pockettts.servers.http.speech_body import SpeechBody
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.speech import MIN_SAMPLE_RATE
from wyoming_pockettts.speech.reading import text_too_long
from wyoming_pockettts.speech.request import Priority
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.threads import in_own_thread
from wyoming_pockettts.voices.catalog import VoiceCatalog

_JOB = f"{JOBS_PATH}/{{job_id}}"
_READ_BYTES = 2**18


@dataclass
class JobForm:
    """A SpeechBody as JSON, and a recording to clone."""

    request: Annotated[str, Field(examples=['{"text": "Hi."}'])]
    ref_wav: bytes = b""


@dataclass
class JobCreated:
    """Where to follow a new job."""

    job_id: str
    status: str
    progress_url: str
    audio_url: str


@dataclass
class JobList:
    """The newest first."""

    jobs: list[JobRecord]


class JobRoutes:
    """Submit, watch, fetch, cancel and delete."""

    def __init__(  # noqa: PLR0913
        self,
        settings: Settings,
        service: SpeechService,
        bodies: Bodies,
        queue: JobQueue,
        *,
        models: Mapping[str, Model],
        catalog: VoiceCatalog,
    ) -> None:
        self._models, self._catalog = models, catalog
        self._service = service
        self._settings = settings
        self._bodies = bodies
        self._queue = queue

    @route(f"POST {JOBS_PATH}", body=SpeechBody)
    async def _submit_json(self, http: web.Request) -> JobCreated:
        """Submit a long text."""
        body = await self._bodies.json(http, SpeechBody, self._settings.max_job_chars)
        return await self._submit(body, None)

    @route(f"POST {JOBS_PATH}/multipart", body=Multipart(JobForm))
    async def _submit_form(self, http: web.Request) -> JobCreated:
        """Submit a long text with a recording to clone."""
        async with self._bodies.form(http, "ref_wav", self._settings.max_job_chars) as form:
            if "request" not in form.fields:
                raise RequestError(
                    "The form needs a part named request, with the JSON.", field="request"
                )
            return await self._submit(parse(form.fields["request"], SpeechBody), form.upload)

    async def _submit(self, body: SpeechBody, upload: Path | None) -> JobCreated:
        if body.response_format not in {None, "wav", "pcm", "mp3"}:
            message = "A job's response_format must be wav, pcm or mp3."
            raise RequestError(message, field="response_format")
        if len(body.words) > self._settings.max_job_chars:
            raise text_too_long(self._settings.max_job_chars, "max_job_chars")
        if upload:
            seconds = self._settings.max_upload_seconds
            await in_own_thread(lambda: decode(upload, MIN_SAMPLE_RATE, max_seconds=seconds))
        request = await body.to_request(self._settings, self._models, self._catalog, upload)
        request = replace(request, priority=Priority.JOB)
        await self._service.check(request)
        job_id = await self._queue.submit(request, len(body.words), upload)
        query = "?response_format=mp3" if body.response_format == "mp3" else ""
        job = f"{JOBS_PATH}/{job_id}"
        return JobCreated(job_id, "queued", job, f"{job}/audio{query}")

    @route(f"GET {JOBS_PATH}")
    async def _list(self, _: web.Request) -> JobList:
        """List the jobs."""
        return JobList(await self._queue.listing())

    @route(f"GET {_JOB}")
    async def _show(self, http: web.Request) -> JobRecord:
        """Read a job's state."""
        return await self._queue.find(http.match_info["job_id"])

    @route(f"POST {_JOB}/cancel")
    async def _cancel(self, http: web.Request) -> JobRecord:
        """Stop a job. It then counts as failed."""
        return await self._queue.cancel(http.match_info["job_id"])

    @route(f"DELETE {_JOB}")
    async def _delete(self, http: web.Request) -> JobRecord:
        """Stop a job, and delete it with its audio."""
        return await self._queue.remove(http.match_info["job_id"])

    @route(
        f"GET {_JOB}/audio",
        answer=("audio/wav", "audio/mpeg"),
        query={"response_format": Literal["wav", "mp3"]},
    )
    async def _audio(self, http: web.Request) -> web.StreamResponse:
        """Fetch a finished job's audio, as WAV (also in ranges) or MP3."""
        format_name = http.query.get("response_format", "wav")
        if format_name not in {"wav", "mp3"}:
            raise RequestError("Choose the format wav or mp3.", field="response_format")
        record = await self._queue.find(http.match_info["job_id"])
        if record.status == "failed":
            raise RequestError(record.error or "The job failed.")
        if record.status != "done":
            cause = f"Job {record.job_id} is still {record.status}."
            raise ConflictError(cause, "Ask again when it is done.")
        response = web.StreamResponse(
            headers={
                "Content-Type": "audio/wav",
                RATE_HEADER: str(record.sample_rate_hz),
                FRAMES_HEADER: str(record.generated_frames),
            }
        )
        # Not FileResponse: its sendfile would hide a stalled reader from the connection's clock.
        with await self._queue.open_audio(record.job_id) as file:
            if format_name == "mp3":
                return await _send_mp3(http, response, file, record.sample_rate_hz or 0)
            start, stop = select_range(http, response, os.fstat(file.fileno()).st_size)
            await response.prepare(http)
            file.seek(start)
            for offset in range(start, stop if http.method == "GET" else start, _READ_BYTES):
                count = min(_READ_BYTES, stop - offset)
                await response.write(await asyncio.to_thread(file.read, count))
        return response


async def _send_mp3(
    http: web.Request, response: web.StreamResponse, file: BinaryIO, rate: int
) -> web.StreamResponse:
    """Encoded as it is sent, so it takes no room on the disk and has no ranges."""
    response.content_type = FORMATS["mp3"].media_type
    await response.prepare(http)
    if http.method == "GET":
        file.seek(len(wav_header(rate)))
        async with aclosing(encode_stream(_blocks(file), rate, "mp3")) as chunks:
            async for chunk in chunks:
                await response.write(chunk)
    return response


async def _blocks(file: BinaryIO) -> AsyncIterator[bytes]:
    while block := await asyncio.to_thread(file.read, _READ_BYTES):
        yield block
