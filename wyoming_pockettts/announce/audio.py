"""The audio of one announcement: made once, and read by each target at its own pace."""

import asyncio
from collections.abc import AsyncIterator

from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.audio.pcm import from_pcm, silence, to_pcm
from wyoming_pockettts.errors import LimitError, RequestError
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService

_CHIME_RATE = 24_000  # For a chime with no speech to take its rate from.


def scaled(pcm: bytes, gain: float) -> bytes:
    """The same audio, quieter."""
    return pcm if gain >= 1 else to_pcm(from_pcm(pcm) * gain)


class MessageAudio:
    """Synthesis starts at once, and runs until it ends or `discard` is called."""

    def __init__(self, service: SpeechService, message: Message) -> None:
        self.rate = service.settings.sample_rate or _CHIME_RATE
        self._service = service
        self._pcm = bytearray()
        self._grown = asyncio.Event()
        self._error: Exception | None = None
        self._finished = False
        self._task = asyncio.create_task(self._make(message), name="announcement synthesis")

    @property
    def size(self) -> int:
        return len(self._pcm)

    def discard(self) -> None:
        self._task.cancel()

    async def ready(self) -> None:
        """Wait for the first audio; `rate` is right from then on."""
        await self._has_more_than(0)

    async def chunks(self, seconds: float) -> AsyncIterator[bytes]:
        """Everything from the start, as it is made, in pieces of at most this length."""
        position = 0
        while await self._has_more_than(position):
            chunk = bytes(self._pcm[position : position + 2 * int(seconds * self.rate)])
            position += len(chunk)
            yield chunk

    async def whole(self) -> bytes:
        while await self._has_more_than(self.size):
            pass
        return bytes(self._pcm)

    async def _has_more_than(self, size: int) -> bool:
        while self.size <= size:
            if self._error:
                raise self._error
            if self._finished:
                return False
            self._grown.clear()
            await self._grown.wait()
        return True

    async def _make(self, message: Message) -> None:
        try:
            await self._synthesize(message)
        except Exception as error:  # noqa: BLE001 - every reader gets it
            self._error = error
        self._finished = True
        self._grown.set()

    async def _synthesize(self, message: Message) -> None:
        if not message.words.strip():
            await self._add_chime(message)
            return
        request = Request(
            text=message.words,
            voice=message.voice,
            language=message.language,
            speed=message.speed,
            volume=message.volume,
        )
        async with self._service.speak(request) as speech:
            self.rate = speech.sample_rate
            await self._add_chime(message)
            async for pcm in speech:
                self._add(pcm)
        if not self._pcm:
            raise RequestError("The text has nothing that can be spoken.", "text")

    async def _add_chime(self, message: Message) -> None:
        if not message.chime:
            return
        name = None if message.chime is True else message.chime
        try:
            chime = await asyncio.to_thread(self._service.chimes.load, name, self.rate)
        except RequestError as error:
            error.field = "chime"
            raise
        settings = self._service.settings
        volume = settings.volume if message.volume is None else message.volume
        self._add(silence(settings.lead_in, self.rate) + scaled(chime, volume))

    def _add(self, pcm: bytes) -> None:
        limit = self._service.settings.max_announcement_seconds
        if self.size + len(pcm) > 2 * limit * self.rate:
            raise LimitError(
                f"The announcement is longer than {limit:g} s. "
                "Shorten it, or raise --max-announcement-seconds.",
                "text",
            )
        self._pcm += pcm
        self._grown.set()
