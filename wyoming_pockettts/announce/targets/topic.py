"""An MQTT topic that receives each announcement as a WAV file."""

import asyncio
from collections.abc import Awaitable, Callable

from wyoming_pockettts.announce.targets.base import LinkDownError, Playback, TargetError

Publish = Callable[[str, bytes], Awaitable[None]]


class BrokerLink:
    """Where the MQTT client lends its connection while it has one."""

    def __init__(self) -> None:
        self._publish: Publish | None = None
        self._connected = asyncio.Event()

    def connect(self, publish: Publish) -> None:
        """`publish` returns once the broker has the message, and raises ConnectionError."""
        self._publish = publish
        self._connected.set()

    def disconnect(self) -> None:
        self._publish = None
        self._connected.clear()

    async def publisher(self) -> Publish:
        while self._publish is None:
            await self._connected.wait()
        return self._publish


class TopicTarget:
    """Counts as speaking for the length of the audio, so that messages do not overlap."""

    kind = "mqtt"
    streams = False

    def __init__(self, topic: str, link: BrokerLink, timeout: float) -> None:
        self.address = f"mqtt:{topic}"
        self._topic, self._link, self._timeout = topic, link, timeout

    async def play(self, playback: Playback) -> None:
        wav, seconds = await playback.wav()
        try:
            async with asyncio.timeout(self._timeout):
                publish = await self._link.publisher()
        except TimeoutError:
            cause = f"The audio for {self._topic} cannot be sent, as the broker is not connected."
            raise LinkDownError(cause, "Check that it runs.") from None
        playback.start(stoppable=False)
        try:  # It may have arrived all the same, so it is not sent again.
            async with asyncio.timeout(self._timeout):
                await publish(self._topic, wav)
        except (TimeoutError, ConnectionError) as error:
            raise TargetError(
                f"The broker did not take the audio for {self._topic}.",
                f"Check that it runs, and allows a message of {len(wav):,} bytes.",
            ) from error
        await asyncio.sleep(seconds)
