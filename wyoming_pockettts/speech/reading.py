"""Turns a request's text, whole or still arriving, into segments."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from wyoming_pockettts.errors import LimitError
from wyoming_pockettts.models.scheduler import Admission
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.plan import text_language
from wyoming_pockettts.speech.request import Priority, Request
from wyoming_pockettts.system.surrogates import without_surrogates
from wyoming_pockettts.text.identify import is_enough_to_identify
from wyoming_pockettts.text.segmenter import Segmenter
from wyoming_pockettts.text.segments import NO_GAP, Segment, Sentence
from wyoming_pockettts.voices.menu import Voice

# After this long without text, a sentence that looks finished is taken to be.
STALL_SECONDS = 0.5
# Text is read on the event loop, so only a little at a time.
_SLICE_CHARS = 256


class TextReader:
    """One request's text, held to a limit."""

    def __init__(self, request: Request, settings: Settings, admission: Admission) -> None:
        """Raises LimitError."""
        self._admission = admission
        self._request = request
        self._settings = settings
        self._text = text = request.text
        self._began = time.monotonic()
        self.length = self.chunks = 0
        self._waited_seconds = 0.0
        self._listening = False
        # Clear while the text is only read ahead. A wait is then neither a stall nor idleness.
        self.needed = asyncio.Event()
        self.needed.set()
        self._arriving = self._receive()
        self._opening: list[str | None] = []
        if isinstance(text, str):
            self._count(text)

    @property
    def is_waiting(self) -> bool:
        """Whether the request can do nothing until more text comes, and none has of late."""
        return self._listening and self.needed.is_set()

    @property
    def busy_seconds(self) -> float:
        """The time since the request came, less the waits for its text."""
        return time.monotonic() - self._began - self._waited_seconds

    async def opening(self) -> str:
        """Wait for enough text to tell its language. `segments` still starts at the beginning."""
        text = ""
        async for chunk in self._arriving:
            self._opening.append(chunk)
            text += chunk or ""
            if is_enough_to_identify(text, stalled=chunk is None):
                break
        return text

    async def aclose(self) -> None:
        await self._arriving.aclose()

    async def segments(self, voice: Voice) -> AsyncGenerator[Segment, None]:
        settings = self._settings
        async with aclosing(self._chunks()) as chunks:
            if self._request.raw:
                yield Sentence("".join([chunk async for chunk in chunks if chunk]), gap=NO_GAP)
                return
            language = text_language(self._request.language, voice, settings)
            segmenter = Segmenter(
                language, max_pause=settings.max_pause, max_nesting=settings.max_nesting
            )
            async for chunk in chunks:
                if chunk is None:
                    for segment in segmenter.stalled():
                        yield segment
                    continue
                for start in range(0, len(chunk), _SLICE_CHARS):
                    if start:
                        await asyncio.sleep(0)
                    for segment in segmenter.feed(chunk[start : start + _SLICE_CHARS]):
                        yield segment
        for segment in segmenter.finish():
            yield segment

    async def _chunks(self) -> AsyncGenerator[str | None, None]:
        async with aclosing(self._arriving):
            for chunk in self._opening:
                yield chunk
            async for chunk in self._arriving:
                yield chunk

    async def _receive(self) -> AsyncGenerator[str | None, None]:
        """The text as it comes, with one None for each stall."""
        if isinstance(self._text, str):
            yield without_surrogates(self._text)
            return
        source = aiter(self._text)
        while True:
            arrival = asyncio.ensure_future(anext(source, None))
            stall = asyncio.create_task(self._stall())
            try:
                await self._wait(arrival, stall, idle=not self.length)
                if not arrival.done():
                    yield None
                    await self._wait(arrival, idle=True)
            finally:
                stall.cancel()
                if not arrival.cancel() and not arrival.cancelled():
                    arrival.exception()  # Seen, in case the reader has left.
            if (chunk := arrival.result()) is None:
                return
            if chunk and not self.length:
                # It may have been open for long, so it is counted anew.
                self._admission.admit(self, self._request.priority)
            self._count(chunk)
            yield without_surrogates(chunk)

    async def _stall(self) -> None:
        await self.needed.wait()
        await asyncio.sleep(STALL_SECONDS)

    async def _wait(self, *events: asyncio.Future[Any], idle: bool) -> None:
        began, self._listening = time.monotonic(), idle
        await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
        self._listening = False
        self._waited_seconds += time.monotonic() - began

    def _count(self, text: str) -> None:
        self.length += len(text)
        self.chunks += bool(text)
        name = "max_job_chars" if self._request.priority is Priority.JOB else "max_text_chars"
        if self.length > (limit := getattr(self._settings, name)):
            raise text_too_long(limit, name)


def text_too_long(limit: int, limit_name: str = "max_text_chars") -> LimitError:
    """The refusal of a text past its limit."""
    return LimitError(
        f"The text is longer than {limit:,} characters.",
        "Send it in parts, or raise the limit.",
        setting=limit_name,
        field="text",
    )
