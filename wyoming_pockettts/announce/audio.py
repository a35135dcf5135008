"""The audio of one announcement: made once, and read by each speaker at its own pace."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cached_property
from pathlib import PurePosixPath

import numpy as np

from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.names import printable
from wyoming_pockettts.audio.chimes import DEFAULT_CHIME, MAX_CHIME_SECONDS, Chimes, built_in_chime
from wyoming_pockettts.audio.decoding import decode
from wyoming_pockettts.audio.pcm import from_pcm, silence, to_pcm
from wyoming_pockettts.errors import LimitError, PocketTTSError, RequestError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Playing, Priority, Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.speech.stream import Speech
from wyoming_pockettts.text.segmenter import Segmenter
from wyoming_pockettts.text.segments import Sentence

_LOGGER = logging.getLogger(__name__)
# A part is the longest that an alarm waits for a speaker that cannot be stopped.
PART_SECONDS = 10.0
ALARM_CHIME_SECONDS = 2.0  # An alarm whose words take longer starts without them.
ALARM_WORDS_SECONDS = 30.0  # After so long with no new audio, its words are given up.
MAX_MEDIA_BYTES = 10 * 2**20
_MEDIA_SECONDS, _ALARM_MEDIA_SECONDS = 10.0, 1.0  # To fetch a chime from Home Assistant.
_ALERT = "alert"
_CHIME_RATE = 24_000  # For a chime with no speech to take its rate from.
_PAUSE_SECONDS = 0.1
_CAPTION_CHARS = 1000


def scaled(pcm: bytes, gain: float) -> bytes:
    """The same audio, quieter."""
    return pcm if gain >= 1 else to_pcm(from_pcm(pcm) * gain)


def pause_in(pcm: bytes, rate: int) -> int:
    """The offset of the middle of the quietest moment; of equal ones, the last."""
    step = round(_PAUSE_SECONDS * rate / 2)
    samples = from_pcm(pcm[: len(pcm) // (2 * step) * 2 * step])
    energy = np.square(samples).reshape(-1, step).sum(axis=1)
    pairs = energy[:-1] + energy[1:]
    return 2 * step * (len(pairs) - int(pairs[::-1].argmin()))


class MessageAudio:
    """Synthesis starts at once, and runs until it ends or `discard` is called."""

    def __init__(  # noqa: PLR0913
        self,
        message: Message,
        service: SpeechService,
        chimes: Chimes,
        settings: Settings,
        *,
        streamed: bool,
        media: Callable[[str, int], Awaitable[bytes]] | None = None,
    ) -> None:
        """`streamed` says that some speaker plays it while it is made. `media` fetches chimes."""
        self.rate = settings.sample_rate or _CHIME_RATE
        self.message, self._service, self._chimes = message, service, chimes
        self._settings, self._streamed, self._media = settings, streamed, media
        self._wordless: str | None = None  # Why an alarm lacks its words, or some of them.
        self._replaced: list[str] = []  # Of a voice or chime that could not be used.
        self._pcm = bytearray()
        self._grown = asyncio.Event()
        self._error: Exception | None = None
        self._finished = False
        self._early_end = 0  # Of an alarm's chime that should not wait for the words.
        self._prelude = b""  # For an alarm that has no chime, and whose words come slowly.
        self._task = asyncio.create_task(self._make(), name="announcement synthesis")

    @property
    def size(self) -> int:
        return len(self._pcm)

    @property
    def failed(self) -> bool:
        """Whether a later turn should try again."""
        return self._finished and bool(self._error or self._wordless)

    @property
    def notice(self) -> tuple[str | None, str | None]:
        """How it differs from what was asked for, and the code for that."""
        if self._wordless:
            return self._wordless, "chime_only"
        return (" ".join(self._replaced), "substituted") if self._replaced else (None, None)

    @cached_property
    def caption(self) -> str:
        """The start of the words without their tags, for a speaker that has a screen."""
        reader = Segmenter(self.message.language or "en")
        try:
            segments = reader.feed(self.message.words[:_CAPTION_CHARS]) + reader.finish()
        except LimitError:
            return ""
        return " ".join(each.text for each in segments if isinstance(each, Sentence))

    def ends_at(self, offset: int) -> bool:
        return self._finished and offset >= self.size

    def discard(self) -> None:
        self._task.cancel()

    async def ready(self) -> None:
        """Wait for the first audio; `rate` is right from then on."""
        await self._has_more_than(0)

    async def chunks(self, seconds: float) -> AsyncIterator[bytes]:
        """Everything from the start, as it is made, in pieces of at most this length."""
        position = 0
        while await self._has_more_than(position):
            chunk = bytes(self._pcm[position : position + self._bytes(seconds)])
            position += len(chunk)
            yield chunk

    async def whole(self) -> bytes:
        while await self._has_more_than(self.size):
            pass
        return bytes(self._pcm)

    async def prelude(self) -> bytes:
        """What to play while the first part is being made. Mostly, that is nothing."""
        while self._lacks_part(0) and not self._early_end:
            if self._prelude:
                return self._prelude
            await self._growth()
        return b""

    async def part(self, start: int) -> bytes:
        """The rest from this offset, or as much of it as ends in a pause within PART_SECONDS."""
        while self._lacks_part(start):
            if start < self._early_end:
                return bytes(self._pcm[start : self._early_end])
            await self._growth()
        if self._error:
            raise self._error
        if self.size - start <= self._bytes(PART_SECONDS):
            return bytes(self._pcm[start:])
        # Neither this part nor the last one should be a scrap.
        first, last = (start + self._bytes(PART_SECONDS * share) for share in (0.3, 0.9))
        return bytes(self._pcm[start : first + pause_in(bytes(self._pcm[first:last]), self.rate)])

    def _lacks_part(self, start: int) -> bool:
        return not self._finished and self.size - start <= self._bytes(PART_SECONDS)

    async def _has_more_than(self, size: int) -> bool:
        while self.size <= size:
            if self._error:
                raise self._error
            if self._finished:
                return False
            await self._growth()
        return True

    def _bytes(self, seconds: float) -> int:
        return 2 * int(seconds * self.rate)

    async def _growth(self) -> None:
        self._grown.clear()
        await self._grown.wait()

    async def _make(self) -> None:
        message = self.message
        try:
            if message.urgent:
                await self._make_alarm()
            elif message.words.strip():
                await self._speak()
            else:
                self._add(await self._opening())
                self._add(await self._chime(message.end_chime))
        except Exception as error:  # noqa: BLE001 - every reader gets it
            self._error = error
        self._finished = True
        self._grown.set()

    async def _make_alarm(self) -> None:
        """Whatever goes wrong, something is heard. The rate is fixed, as no model may tell it."""
        alert = await self._chime(_ALERT) * 2
        opening = await self._opening()
        self._pcm += opening
        ending = await self._chime(self.message.end_chime)

        def start_without_words() -> None:
            if opening:
                self._early_end = len(opening)
            elif any(self._pcm):  # Speakers that stream have begun, and those of files have not.
                self._prelude = alert
            else:
                self._pcm += alert
                self._early_end = self.size
            self._grown.set()

        loop = asyncio.get_running_loop()
        early = loop.call_later(ALARM_CHIME_SECONDS, start_without_words)
        self._grown.set()
        try:
            if self.message.words.strip():
                async with (
                    asyncio.timeout(ALARM_WORDS_SECONDS) as patience,
                    self._service.speak(self._request()) as speech,
                ):
                    self._note_voice(speech)
                    async for pcm in speech:
                        if any(pcm):  # A lead-in comes before the model has made anything.
                            patience.reschedule(loop.time() + ALARM_WORDS_SECONDS)
                        self._add(pcm)
            self._end_with(ending)
        except Exception as error:
            if not isinstance(error, PocketTTSError | TimeoutError):
                _LOGGER.exception("The words of an alarm failed unexpectedly")
            cause = error if isinstance(error, PocketTTSError) else "No model answered."
            self._wordless = f"The alert chime played in place of words. {cause}"
            self._pcm += alert
        finally:
            early.cancel()

    async def _speak(self) -> None:
        async with self._service.speak(self._request()) as speech:
            self.rate = speech.sample_rate
            self._note_voice(speech)
            opening = await self._opening()
            ending = await self._chime(self.message.end_chime)
            self._add(opening)
            async for pcm in speech:
                self._add(pcm)
        self._end_with(ending)

    def _request(self) -> Request:
        message = self.message
        return Request(
            text=message.words,
            voice=message.voice,
            language=message.language,
            speed=message.speed,
            volume=message.volume,
            sample_rate=self.rate if message.urgent else None,
            priority=Priority.ALARM if message.urgent else Priority.ANNOUNCEMENT,
            playing=Playing.STREAM if self._streamed else Playing.WHOLE,
        )

    def _note_voice(self, speech: Speech) -> None:
        if self.message.voice and not speech.as_asked:
            self._replaced += speech.notices

    def _end_with(self, chime: bytes) -> None:
        self._add(chime)
        if not self._pcm:
            raise RequestError("The text has nothing that can be spoken.", field="text")

    async def _opening(self) -> bytes:
        chime = await self._chime(self.message.chime)
        return chime and silence(self._settings.lead_in, self.rate) + chime

    async def _chime(self, name: bool | str | None) -> bytes:  # noqa: FBT001
        if not name:
            return b""
        try:
            chime = await self._load(None if name is True else name)
        except RequestError as error:
            # Not a file, as the user's own may have taken that name, and be the broken one.
            other = _ALERT if self.message.urgent else DEFAULT_CHIME
            chime = await asyncio.to_thread(built_in_chime, other, self.rate)
            self._replaced.append(f"{error.cause} The {other} chime played instead.")
        volume = self.message.volume
        return scaled(chime, self._settings.volume if volume is None else volume)

    async def _load(self, name: str | None) -> bytes:
        """For a file of the media folder that cannot be had, a chime of its name stands in."""
        if not (name and self._media and name.startswith("media-source://")):
            return await asyncio.to_thread(self._chimes.load, name, self.rate)
        seconds = _ALARM_MEDIA_SECONDS if self.message.urgent else _MEDIA_SECONDS
        try:
            async with asyncio.timeout(seconds):
                file = await self._media(name, MAX_MEDIA_BYTES)
            sound = await asyncio.to_thread(decode, file, self.rate, max_seconds=MAX_CHIME_SECONDS)
            return to_pcm(sound)
        except (PocketTTSError, TimeoutError) as error:
            why = error.cause if isinstance(error, PocketTTSError) else "It did not come in time."
        path = PurePosixPath(name)
        try:
            return await asyncio.to_thread(self._chimes.load, path.stem or name, self.rate)
        except RequestError:
            cause = f"Cannot play the chime {printable(path.name)}. {why}"
            raise RequestError(cause, field="chime") from None

    def _add(self, pcm: bytes) -> None:
        limit = self._settings.max_announcement_seconds
        if self.size + len(pcm) > 2 * limit * self.rate:
            raise LimitError(
                f"The announcement is longer than {limit:g} s.",
                "Shorten it, or raise the limit.",
                setting="max_announcement_seconds",
                field="text",
            )
        self._pcm += pcm
        self._grown.set()
