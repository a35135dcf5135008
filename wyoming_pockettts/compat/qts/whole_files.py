"""The answer of qts: one WAV file with its true length, which must wait in memory for its end."""

from collections.abc import Callable, Mapping

from aiohttp import web

from wyoming_pockettts.audio.formats import wav_header
from wyoming_pockettts.compat.qts.shapes import FRAMES_HEADER
from wyoming_pockettts.errors import BusyError, LimitError
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.speech.stream import Speech

MAX_FILE_BYTES = 2**26
MAX_HELD_BYTES = 2**27
_CURE = "Submit a job, or set stream_format to audio."


class WholeFiles:
    """Counts what all such answers hold, from their first audio until they have been sent."""

    def __init__(
        self, service: SpeechService, headers: Callable[[Speech], Mapping[str, str]]
    ) -> None:
        self._headers = headers
        self._service = service
        self._held = 0

    async def answer(self, http: web.Request, request: Request) -> web.StreamResponse:
        chunks, size = [], 0
        try:
            async with self._service.speak(request) as speech:
                async for pcm in speech:
                    chunks.append(pcm)
                    size += len(pcm)
                    self._held += len(pcm)
                    self._check(size)
            header = wav_header(speech.sample_rate, size)
            response = web.StreamResponse(headers=self._headers(speech))
            response.headers[FRAMES_HEADER] = str(speech.frames)
            response.content_type, response.content_length = "audio/wav", len(header) + size
            await response.prepare(http)
            for chunk in (header, *chunks):
                await response.write(chunk)
            return response
        finally:
            self._held -= size
            chunks.clear()  # An error's traceback would keep them.

    def _check(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise LimitError(
                f"The audio is over {MAX_FILE_BYTES // 2**20} MiB.", _CURE, field="text"
            )
        if self._held > MAX_HELD_BYTES:
            raise BusyError(f"{MAX_HELD_BYTES // 2**20} MiB of whole files are waiting.", _CURE)
