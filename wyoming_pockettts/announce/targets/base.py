"""What a target does, and what it is given to do it."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from typing import Protocol

from wyoming_pockettts.announce.audio import MessageAudio, scaled
from wyoming_pockettts.audio.formats import wav_header
from wyoming_pockettts.errors import PocketTTSError

CHUNK_SECONDS = 0.04
# Players cannot be told to drop what they hold, so this is also how long a stop takes.
LEAD_SECONDS = 0.16


class TargetError(PocketTTSError):
    """A target did not play the announcement. Other targets are not affected."""

    code = "target_failed"


class TokenError(TargetError):
    """Home Assistant does not accept our token."""

    def __init__(self) -> None:
        super().__init__("Home Assistant refused the token. Give a long-lived one with --ha-token.")


def describe_error(error: Exception) -> str:
    """The cause of a failed connection or program, in a few words."""
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    number = getattr(error, "errno", None)
    if number and number > 0 and "SSL" not in str(error):
        return os.strerror(number)
    return str(error) or type(error).__name__


class Playback:
    """One announcement on its way to one target."""

    def __init__(
        self, audio: MessageAudio, *, gain: float, urgent: bool, on_start: Callable[[], None]
    ) -> None:
        self.urgent = urgent
        self.started = False
        self.stoppable = True
        self._audio = audio
        self._gain = gain
        self._on_start = on_start
        self._plays_until = 0.0

    @property
    def rate(self) -> int:
        return self._audio.rate

    async def ready(self) -> None:
        """Wait for the first audio."""
        await self._audio.ready()

    def start(self, *, stoppable: bool = True) -> None:
        """Say that the sound begins now, and whether cancelling `play` would end it."""
        self.started = True
        self.stoppable = stoppable
        self._on_start()

    async def paced(self) -> AsyncIterator[bytes]:
        """The audio in real time, never more than LEAD_SECONDS ahead of the listener."""
        clock = asyncio.get_running_loop().time
        async for chunk in self._audio.chunks(CHUNK_SECONDS):
            seconds = len(chunk) / 2 / self.rate
            if (early := self._plays_until + seconds - LEAD_SECONDS - clock()) > 0:
                await asyncio.sleep(early)
            self._plays_until = max(self._plays_until, clock()) + seconds
            yield scaled(chunk, self._gain)

    async def played(self) -> None:
        """Wait until what `paced` has given out has been heard."""
        await asyncio.sleep(self._plays_until - asyncio.get_running_loop().time())

    async def wav(self) -> tuple[bytes, float]:
        """The whole announcement as a file, and its length in seconds."""
        pcm = scaled(await self._audio.whole(), self._gain)
        return wav_header(self.rate, len(pcm)) + pcm, len(pcm) / 2 / self.rate


class Target(Protocol):
    """A speaker of some kind."""

    kind: str
    address: str

    async def play(self, playback: Playback) -> None:
        """Return once the audio has been heard; cancelling silences it. Raises TargetError."""
