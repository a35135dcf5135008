"""Wyoming satellites and sound services.

A satellite serves the first connection that sends it more than `describe`, and ignores any other
from then on without a word. So `describe` is sent three times: before the audio, once it has
begun, and after it. A satellite that answers only the first is held by someone else. A sound
service answers none, and confirms with `played`.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event, async_write_event

from wyoming_pockettts.announce.targets.base import (
    NotNowError,
    Playback,
    TargetError,
    describe_error,
)
from wyoming_pockettts.system.network import join_address

_MAX_REPLY_BYTES = 2**20
_HELD_AFTER_SECONDS = 3.0  # A satellite may first run its own start-up commands.
_WAY_ROUND = "use its assist_satellite entity as the target instead"


@asynccontextmanager
async def connect(
    host: str, port: int, seconds: float
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    """A connection that is closed without waiting for a peer that may be dead."""
    async with asyncio.timeout(seconds):
        reader, writer = await asyncio.open_connection(host, port, limit=_MAX_REPLY_BYTES)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def read_reply(reader: asyncio.StreamReader) -> Event:
    """One event, of bounded size and without its payload. Raises OSError."""
    try:
        header = json.loads(await reader.readuntil())
        data: dict[str, Any] = dict(header.get("data") or {})
        lengths = [header.get(name) or 0 for name in ("data_length", "payload_length")]
        if max(lengths) > _MAX_REPLY_BYTES:
            raise ConnectionError("it sent an event that is too large")
        if extra := await reader.readexactly(lengths[0]):
            data.update(json.loads(extra))
        await reader.readexactly(lengths[1])
        return Event(str(header["type"]), data)
    except EOFError:
        raise ConnectionError("it closed the connection") from None
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        RecursionError,
        asyncio.LimitOverrunError,
    ):
        raise ConnectionError("it does not speak Wyoming") from None


class WyomingTarget:
    """Connects for each announcement, so that Home Assistant is never locked out."""

    kind = "wyoming"
    streams = True

    def __init__(self, host: str, port: int, timeout: float) -> None:
        self.address = f"tcp://{join_address(host, port)}"
        self._host, self._port, self._timeout = host, port, timeout

    async def play(self, playback: Playback) -> None:
        exchange = None
        try:
            async with connect(self._host, self._port, self._timeout) as (reader, writer):
                await playback.ready()
                exchange = _Exchange(self.address, reader, writer, self._timeout)
                await exchange.run(playback)
        except OSError as error:
            kind = TargetError if exchange and exchange.sent_all else NotNowError
            raise kind(
                f"Cannot play at {self.address}: {describe_error(error)}.",
                "Check that the satellite or sound service runs there.",
            ) from error


class _Exchange:
    """One announcement over one connection."""

    def __init__(
        self,
        address: str,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        timeout: float,
    ) -> None:
        self._address, self._reader, self._writer, self._timeout = address, reader, writer, timeout
        self._descriptions = 0
        self.sent_all = False

    async def run(self, playback: Playback) -> None:
        listening = asyncio.create_task(self._await_confirmation())
        sending = asyncio.create_task(self._send_audio(playback))
        try:
            await asyncio.wait([listening, sending], return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                sending.result()
            async with asyncio.timeout(self._timeout):
                await listening
        except OSError as error:
            if self._descriptions == 1:
                raise TargetError(
                    f"The satellite at {self._address} ignores us: another program holds it.",
                    f"If that is Home Assistant, {_WAY_ROUND}.",
                ) from error
            if self.sent_all and isinstance(error, TimeoutError):
                raise TargetError(
                    f"{self._address} never confirmed the audio.",
                    "Check that it is a satellite or sound service. "
                    f"If Home Assistant holds it, {_WAY_ROUND}.",
                ) from error
            raise
        finally:
            for task in listening, sending:
                task.cancel()
            await asyncio.gather(listening, sending, return_exceptions=True)
            await playback.played()

    async def _send_audio(self, playback: Playback) -> None:
        shape = (playback.rate, 2, 1)
        playback.start()
        await self._send(Event("describe"), AudioStart(*shape).event(), Event("describe"))
        try:
            async for chunk in playback.paced():
                await self._send(AudioChunk(*shape, chunk).event())
        except BaseException:
            # Without this a satellite keeps its player open and its lights on.
            with suppress(OSError):
                await self._send(AudioStop().event(), seconds=0)
            raise
        self.sent_all = True
        await self._send(AudioStop().event(), Event("describe"))

    async def _send(self, *events: Event, seconds: float | None = None) -> None:
        async with asyncio.timeout(self._timeout if seconds is None else seconds):
            for event in events:
                if self._writer.is_closing():
                    raise ConnectionError("it closed the connection")
                await async_write_event(event, self._writer)

    async def _await_confirmation(self) -> None:
        clock = asyncio.get_running_loop().time
        async with asyncio.timeout(None) as patience:
            while True:
                reply = await read_reply(self._reader)
                if reply.type == "info":
                    self._descriptions += 1
                    doubt = clock() + min(_HELD_AFTER_SECONDS, self._timeout)
                    patience.reschedule(doubt if self._descriptions == 1 else None)
                elif reply.type == "ping":
                    await self._send(Event("pong", {"text": reply.data.get("text")}))
                elif reply.type == "error":
                    text = str(reply.data.get("text"))[:200]
                    raise TargetError(f"{self._address} reported an error: {text!r}.")
                if self.sent_all and (reply.type == "played" or self._descriptions >= 3):
                    return
