"""One client: its events are read all the time, while its requests are spoken in turn."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress

from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event
from wyoming.ping import Pong
from wyoming.tts import SynthesizeStopped

from wyoming_pockettts.errors import BusyError, LimitError, PocketTTSError, RequestError
from wyoming_pockettts.servers.connections import hang_up
from wyoming_pockettts.servers.wyoming.info import Describer
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.reading import text_too_long
from wyoming_pockettts.speech.request import Playing, Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system import wire
from wyoming_pockettts.system.surrogates import without_surrogates

_LOGGER = logging.getLogger(__name__)

MAX_REQUESTS_AHEAD = 16
_EVENTS_PER_TURN = 32
# Closing with unread input resets the connection, which can destroy our last words.
_LINGER_SECONDS = 0.5


class _IncomingText:
    """The text of a streamed request."""

    def __init__(self, limit: int) -> None:
        self.length = 0
        self._limit = limit
        self._chunks: asyncio.Queue[str | None] = asyncio.Queue()

    def add(self, text: str) -> None:
        self.length += len(text)
        if self.length > self._limit:
            raise text_too_long(self._limit)
        if text:
            self._chunks.put_nowait(text)

    def end(self) -> None:
        self._chunks.put_nowait(None)

    async def __aiter__(self) -> AsyncIterator[str]:
        while (chunk := await self._chunks.get()) is not None:
            yield chunk


class WyomingConnection:
    """Any failure is sent as `error` and closes it: a bare close would pass for success."""

    def __init__(  # noqa: PLR0913
        self,
        settings: Settings,
        service: SpeechService,
        describer: Describer,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        *,
        speak_after_eof: bool = False,
    ) -> None:
        self._settings, self._service, self._describer = settings, service, describer
        self._reader = reader
        self._writer = writer
        self._speak_after_eof = speak_after_eof
        self._requests: deque[Request] = deque()
        self._incoming: _IncomingText | None = None
        self._speaking: asyncio.Task[None] | None = None
        self._ended: asyncio.Future[BaseException | None] = asyncio.Future()
        self.last_active = time.monotonic()

    @property
    def is_idle(self) -> bool:
        return not self._requests and not self._ended.done()

    @property
    def can_make_way(self) -> bool:
        """Whether it has asked for no words, not even in a stream that it has opened."""
        unused = self._incoming is not None and not self._incoming.length
        return self.is_open and len(self._requests) <= unused

    @property
    def is_open(self) -> bool:
        return not self._ended.done()

    def end(self, reason: BaseException | None) -> None:
        """Stop all work and close, telling the client why."""
        if not self._ended.done():
            self._ended.set_result(reason)

    async def run(self) -> None:
        reading = asyncio.create_task(self._read())
        reading.add_done_callback(
            lambda task: self.end(None if task.cancelled() else task.exception())
        )
        try:
            await self._watch_for_idleness()
        finally:
            self.end(None)
            tasks = [task for task in (reading, self._speaking) if task]
            for task in tasks:
                task.cancel()
            try:
                await asyncio.gather(*tasks, return_exceptions=True)
                await self._say_goodbye(self._ended.result())
            finally:
                transport = self._writer.transport
                hang_up(transport, cut_short=bool(transport.get_write_buffer_size()))

    async def _watch_for_idleness(self) -> None:
        limit = self._settings.idle_timeout
        while not self._ended.done():
            await asyncio.wait([self._ended], timeout=self.last_active + limit - time.monotonic())
            # A request whose text is complete is waiting for us, not we for it.
            if self._speak_after_eof or len(self._requests) > (self._incoming is not None):
                self.last_active = time.monotonic()
            elif time.monotonic() - self.last_active >= limit:
                self.end(
                    BusyError(
                        f"Nothing came for {limit:g} s.", "Connect again.", setting="idle_timeout"
                    )
                )

    async def _read(self) -> None:
        count = 0
        while event := await wire.read_event(self._reader, self._settings.max_event_bytes):
            self.last_active, count = time.monotonic(), count + 1
            await self._handle(event)
            if not count % _EVENTS_PER_TURN:
                await asyncio.sleep(0)  # A flood of buffered events must not hold the loop.
        if self._speak_after_eof and self._speaking and not self._incoming:
            await asyncio.wait([self._speaking])
        elif self._requests:
            raise BusyError(
                "The client closed its side first.", "Keep it open until the audio ends."
            )

    async def _handle(self, event: Event) -> None:
        match event.type:
            case "describe":
                await self._send((await self._describer.describe()).event())
            case "ping":
                await self._send(Pong(wire.optional(event.data, "text", str)).event())
            case "synthesize" if self._incoming is None:
                self._queue(_text(event), event)
            case "synthesize":
                # It repeats the whole text for servers that cannot stream.
                if not self._stream(event).length:
                    self._stream(event).add(_text(event))
            case "synthesize-start":
                if self._incoming is not None:
                    raise RequestError("A stream is open.", "Send synthesize-stop before the next.")
                self._incoming = _IncomingText(self._settings.max_text_chars)
                self._queue(self._incoming, event)
            case "synthesize-chunk":
                self._stream(event).add(_text(event))
            case "synthesize-stop":
                self._stream(event).end()
                self._incoming = None
            case _:
                _LOGGER.debug("Ignoring the event %.50r", event.type)

    def _stream(self, event: Event) -> _IncomingText:
        if self._incoming is None:
            raise RequestError(f"{event.type} came with no stream.", "Send synthesize-start first.")
        return self._incoming

    def _queue(self, text: str | _IncomingText, event: Event) -> None:
        if len(self._requests) >= MAX_REQUESTS_AHEAD:
            raise LimitError(
                f"{MAX_REQUESTS_AHEAD} requests wait on this connection.", "Read first."
            )
        if isinstance(text, str) and len(text) > self._settings.max_text_chars:
            raise text_too_long(self._settings.max_text_chars)
        voice = wire.optional(event.data, "voice", dict) or {}
        name, language, speaker = (
            wire.optional(voice, key, str) for key in ("name", "language", "speaker")
        )
        request = Request(
            text=text,
            voice=name or speaker,
            voice_speaker=speaker if name else None,
            language=language,
            playing=Playing.REPLY,
        )
        self._requests.append(request)
        if len(self._requests) == 1:
            self._speaking = asyncio.create_task(self._speak_in_turn())

    async def _speak_in_turn(self) -> None:
        try:
            while self._requests:
                await self._speak(self._requests[0])
                self._requests.popleft()
        except Exception as error:  # noqa: BLE001 (reported when saying goodbye)
            self.end(error)

    async def _speak(self, request: Request) -> None:
        most = 2 * self._settings.samples_per_chunk
        async with self._service.speak(request) as speech:
            rate = speech.sample_rate
            events = [AudioStart(rate, 2, 1).event()]
            async for pcm in speech:
                parts = (pcm[start : start + most] for start in range(0, len(pcm), most))
                events += (AudioChunk(rate, 2, 1, part).event() for part in parts)
                await self._send(*events)
                events = []
        events.append(AudioStop().event())
        if not isinstance(request.text, str):
            events.append(SynthesizeStopped().event())
        await self._send(*events)

    async def _send(self, *events: Event) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(wire.encode(*events))
        if self._writer.transport.get_write_buffer_size():
            limit = self._settings.write_timeout
            try:
                async with asyncio.timeout(limit):
                    await self._writer.drain()
            except TimeoutError as error:
                raise LimitError(
                    f"The client took no audio for {limit:g} s.",
                    "Read it sooner.",
                    setting="write_timeout",
                ) from error
        self.last_active = time.monotonic()

    async def _say_goodbye(self, reason: BaseException | None) -> None:
        if self._writer.is_closing() or isinstance(reason, ConnectionError):
            return
        if reason is not None:
            if isinstance(reason, PocketTTSError):
                level = logging.DEBUG if isinstance(reason, BusyError) else logging.WARNING
                _LOGGER.log(level, "Closing a Wyoming connection. %s", reason)
            else:
                _LOGGER.error("A Wyoming request failed", exc_info=reason)
                reason = PocketTTSError("The server failed.", "Try again; its log has the cause.")
            text = without_surrogates(str(reason))  # It may name a file that is not UTF-8.
            self._writer.write(wire.encode(Error(text, reason.code).event()))
        with suppress(OSError):  # TimeoutError is one.
            async with asyncio.timeout(
                None if self._speak_after_eof and not reason else _LINGER_SECONDS
            ):
                self._writer.write_eof()
                while await self._reader.read(2**16):
                    pass
                self._writer.close()
                await self._writer.wait_closed()


def _text(event: Event) -> str:
    text = wire.optional(event.data, "text", str)
    if text is None:
        raise RequestError(f"{event.type} has no text.", "Send the field text.", field="text")
    return text
