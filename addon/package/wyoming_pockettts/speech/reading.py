"""Turns a request's text, whole or still arriving, into segments."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing

from wyoming_pockettts.errors import LimitError
from wyoming_pockettts.text.segmenter import Segmenter
from wyoming_pockettts.text.segments import Segment

# After this long without text, a sentence that looks finished is taken to be.
STALL_SECONDS = 0.5
# Text is read on the event loop, so only a little at a time.
_SLICE_CHARS = 256


class TextReader:
    """One request's text, held to a limit."""

    def __init__(self, text: str | AsyncIterable[str], limit: int, limit_name: str) -> None:
        self._text = text
        self._limit = limit
        self._limit_name = limit_name
        self.length = 0
        self.waited_seconds = 0.0
        self.is_waiting = False
        if isinstance(text, str):
            self._admit(text)

    async def whole(self) -> str:
        async with aclosing(self._chunks()) as chunks:
            return "".join([chunk async for chunk in chunks if chunk])

    async def segments(self, segmenter: Segmenter) -> AsyncGenerator[Segment, None]:
        async with aclosing(self._chunks()) as chunks:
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
        """The text as it comes, with one None for each stall."""
        if isinstance(self._text, str):
            yield self._text
            return
        source = aiter(self._text)
        while True:
            arrival = asyncio.ensure_future(anext(source, None))
            try:
                if not await self._wait(arrival, STALL_SECONDS):
                    yield None
                    await self._wait(arrival, None)
            finally:
                if not arrival.cancel() and not arrival.cancelled():
                    arrival.exception()  # Seen, in case the reader has left.
            if (chunk := arrival.result()) is None:
                return
            self._admit(chunk)
            yield chunk

    async def _wait(self, arrival: asyncio.Future[str | None], seconds: float | None) -> bool:
        began, self.is_waiting = time.monotonic(), True
        await asyncio.wait([arrival], timeout=seconds)
        self.is_waiting = False
        self.waited_seconds += time.monotonic() - began
        return arrival.done()

    def _admit(self, text: str) -> None:
        self.length += len(text)
        if self.length > self._limit:
            raise text_too_long(self._limit, self._limit_name)


def text_too_long(limit: int, limit_name: str = "max_text_chars") -> LimitError:
    """The refusal of a text past its limit."""
    return LimitError(
        f"The text is longer than {limit:,} characters. Send it in parts, or raise {limit_name}.",
        "text",
    )
