"""What a target does, and what it is given to do it."""

import asyncio
import math
import os
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Protocol

from wyoming_pockettts.announce.audio import MessageAudio, scaled
from wyoming_pockettts.announce.events import Answer, Link
from wyoming_pockettts.audio.formats import wav_header
from wyoming_pockettts.audio.pcm import silence
from wyoming_pockettts.errors import PocketTTSError

CHUNK_SECONDS = 0.04
# Players cannot be told to drop what they hold, so this is also how long a stop takes.
LEAD_SECONDS = 0.16


class TargetError(PocketTTSError):
    """A target did not play the announcement. Only a NotNowError is worth another try."""

    code = "target_failed"


class NotNowError(TargetError):
    """Another try, from the start, may work: the speaker is away, or has refused."""

    away_for = 0.0  # Seconds for which it is known to have been unavailable.


class SpeakerBusyError(NotNowError):
    """It is in a conversation, or plays another program's announcement. Asking again is cheap."""


class LinkDownError(NotNowError):
    """Home Assistant or the broker does not answer, as while it restarts."""


class StoppedAtSpeakerError(TargetError):
    """A person has stopped the announcement, and the rest of it was dropped."""

    code = "stopped"


class MutedError(TargetError):
    """Nobody can have heard it."""

    code = "muted"


def describe_error(error: Exception) -> str:
    """The cause of a failed connection or program, in a few words."""
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    number = getattr(error, "errno", None)
    if number in {socket.EAI_NONAME, socket.EAI_NODATA, socket.EAI_AGAIN}:
        return "its name is not known here, so try its IP address"  # No container knows .local.
    if number and number > 0 and "SSL" not in str(error):
        return os.strerror(number)
    return str(error) or type(error).__name__


@dataclass(kw_only=True, eq=False)
class Playback:
    """One announcement on its way to one speaker."""

    audio: MessageAudio
    gain: float
    urgent: bool
    speaker_volume: float | None
    lead_in: float
    on_start: Callable[[], None]
    is_followed: Callable[[], bool]  # Whether another announcement would start right after it.
    text: str = ""  # For a speaker that has a screen.
    answer: Answer | None = None
    link: Link | None = None
    started: bool = False
    heard: bool = False  # To its end. What is left is to put the speaker back as it was.
    stoppable: bool = True  # Whether cancelling `play` would end the sound.
    cut_short: bool = False  # Set for one that is not stoppable: it gets no further part.
    # For one that is stoppable: the loop's time at which its sound ends, once that is known.
    ends_at: Callable[[], float] = field(default=lambda: math.inf)
    _plays_until: float = 0.0

    @property
    def rate(self) -> int:
        return self.audio.rate

    async def ready(self) -> None:
        """Wait for the first audio."""
        await self.audio.ready()

    def start(self, *, stoppable: bool = True) -> None:
        """Say that the sound, or its next part, begins now."""
        self.stoppable = stoppable
        if not self.started:
            self.started = True
            self.on_start()

    async def paced(self) -> AsyncIterator[bytes]:
        """The audio in real time, never more than LEAD_SECONDS ahead of the listener."""
        clock = asyncio.get_running_loop().time
        async for chunk in self._chunks():
            seconds = len(chunk) / 2 / self.rate
            if (early := self._plays_until + seconds - LEAD_SECONDS - clock()) > 0:
                await asyncio.sleep(early)
            self._plays_until = max(self._plays_until, clock()) + seconds
            yield scaled(chunk, self.gain)
        self.ends_at = lambda: self._plays_until

    async def played(self) -> None:
        """Wait until what `paced` has given out has been heard."""
        await asyncio.sleep(self._plays_until - asyncio.get_running_loop().time())

    async def wav(self) -> tuple[bytes, float]:
        """The whole announcement as a file, and its length in seconds."""
        return self._file(await self.audio.whole(), self.lead_in)

    async def parts(self) -> AsyncGenerator[tuple[bytes, float], None]:
        """Like `wav`, in short files. Between two, even a speaker that cannot be stopped can."""
        position, lead_in = 0, self.lead_in
        prelude = await self.audio.prelude()
        while pcm := prelude or await self.audio.part(position):
            yield self._file(pcm, lead_in)
            position += 0 if prelude else len(pcm)
            prelude, lead_in = b"", 0
            self.stoppable = True
            if self.cut_short and not self.audio.ends_at(position):
                raise asyncio.CancelledError

    async def _chunks(self) -> AsyncIterator[bytes]:
        for _ in range(round(self.lead_in / CHUNK_SECONDS)):
            yield silence(CHUNK_SECONDS, self.rate)
        async for chunk in self.audio.chunks(CHUNK_SECONDS):
            yield chunk

    def _file(self, pcm: bytes, lead_in: float) -> tuple[bytes, float]:
        pcm = silence(lead_in, self.rate) + scaled(pcm, self.gain)
        return wav_header(self.rate, len(pcm)) + pcm, len(pcm) / 2 / self.rate


class Target(Protocol):
    """A speaker of some kind."""

    kind: str
    address: str
    streams: bool  # Whether it plays audio that is still being made.

    async def play(self, playback: Playback) -> None:
        """Return once the audio has been heard; cancelling silences it.

        Raises TargetError. It neither waits for a speaker that is away or busy, nor tries again.
        """
