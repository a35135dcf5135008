"""Holds audio back on a slow machine, so that a sentence which has begun plays through.

The listener is taken to play what it gets at once. Holding back changes when speech leaves, and
never its samples. Only a wait of several seconds adds silence.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing

from wyoming_pockettts.models.pool import SAFE_SPEED

# A Voice PE is reported to give up after 5 s without audio.
FILL_AFTER_SECONDS = 3.0
# Less would stay in the buffers of Home Assistant's ffmpeg.
FILL_SECONDS = 0.5
MAX_HELD_SECONDS = 20.0
# The speed and a sentence's length are both estimates.
_MARGIN = 1.15
# Audio comes a few frames at a time, and the way to the speaker keeps some.
_CUSHION_SECONDS = 0.4
# The model's measure counts as much as so many seconds of the sentence at hand.
_MEASURE_WEIGHT = 1.0
# A player's own buffer hides a shorter one.
_LEAST_GAP_SECONDS = 0.05


def needed_lead(remaining_seconds: float, cost: float) -> float:
    """The audio that a listener must have, so as not to catch up with the rest being made."""
    if cost <= 1 / SAFE_SPEED:
        return 0.0
    return max(remaining_seconds * (cost * _MARGIN - 1), 0) + _CUSHION_SECONDS * cost


class Pacer:
    """Follows one listener through a reply.

    Attributes:
        gaps: How often it ran dry inside a sentence.
        waits: How often it ran dry between two.
        held_seconds: For how long audio that was ready was kept from it.
        filled: Whether it was sent silence to keep it waiting.

    """

    def __init__(
        self, sample_rate: int, *, fills: bool, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.gaps = self.waits = 0
        self.held_seconds = 0.0
        self.filled = False
        self._rate = sample_rate
        self._fills = fills
        self._clock = clock
        self._dry_at = self._sent_at = clock()
        self._has_spoken = self._flowing = False

    @property
    def lead(self) -> float:
        """The seconds of audio that the listener has yet to play."""
        return max(self._dry_at - self._clock(), 0)

    def sent(self, pcm: bytes) -> None:
        """Call this for all audio of the reply, once the listener has taken it."""
        self._sent_at = self._clock()
        self._dry_at = max(self._dry_at, self._sent_at) + self._seconds(pcm)

    async def sentence(
        self, chunks: AsyncIterator[bytes], *, seconds: float, cost: float
    ) -> AsyncGenerator[bytes, None]:
        """One sentence of up to about `seconds`, each of which should take `cost` to make."""
        began, made, begun = self._clock(), 0.0, False
        held: list[bytes] = []
        held_since, self._flowing = began, False
        async with aclosing(self._arrivals(chunks)) as arrivals:
            async for chunk in arrivals:
                now = self._clock()
                if chunk is None:
                    self.filled = True
                    yield bytes(2 * round(FILL_SECONDS * self._rate))
                    continue
                if chunk and self._flowing and now - self._dry_at > _LEAST_GAP_SECONDS:
                    # The estimate was wrong. One longer gap is better than many short ones.
                    self._flowing, self.gaps = False, self.gaps + 1
                    cost = max(cost, (now - began) / (made + self._seconds(chunk)))
                held_since = held_since if held else now
                held += [chunk] if chunk else []
                made += self._seconds(chunk)
                seen = (cost * _MEASURE_WEIGHT + now - began) / (_MEASURE_WEIGHT + made)
                needed = needed_lead(max(seconds - made, made / 2 if begun else 0), seen)
                if held and (self._flowing or not chunk or self._suffices(held, needed)):
                    self.held_seconds += now - held_since
                    self.waits += self._has_spoken and not begun and now > self._dry_at
                    self._flowing = begun = self._has_spoken = True
                    while held:
                        yield held.pop(0)

    async def _arrivals(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes | None, None]:
        """The chunks and then an empty one, with None whenever silence is due."""
        began, chunk = self._clock(), None
        while chunk != b"":
            if self._flowing or not self._fills:
                yield (chunk := await anext(chunks, b""))
                continue
            coming = asyncio.ensure_future(anext(chunks, b""))
            try:
                # The wait for text or for a voice is not the model's, and is not filled.
                while not await self._comes_in_time(coming, max(self._sent_at, began)):
                    yield None
            finally:
                if coming.cancel():
                    await asyncio.wait([coming])
                if not coming.cancelled():
                    coming.exception()  # Seen, in case the listener has left.
            yield (chunk := coming.result())

    async def _comes_in_time(self, coming: asyncio.Future[bytes], since: float) -> bool:
        left = since + FILL_AFTER_SECONDS - self._clock()
        return left > 0 and bool((await asyncio.wait([coming], timeout=left))[0])

    def _suffices(self, held: list[bytes], needed: float) -> bool:
        seconds = sum(map(self._seconds, held))
        return self.lead + seconds >= needed or seconds >= MAX_HELD_SECONDS

    def _seconds(self, pcm: bytes) -> float:
        return len(pcm) / 2 / self._rate
