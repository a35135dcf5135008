"""Acting on the commands that arrive: in order, and each only once."""

import asyncio
import logging
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.message import Stop, max_payload_bytes, read_payload
from wyoming_pockettts.announce.names import fingerprint, quoted
from wyoming_pockettts.errors import BusyError, PocketTTSError, RequestError
from wyoming_pockettts.servers.mqtt.connection import SESSION_SECONDS, Incoming
from wyoming_pockettts.servers.mqtt.topics import Topics

_LOGGER = logging.getLogger(__name__)
MAX_WAITING = 256


class Inbox:
    """Every refusal becomes an event."""

    def __init__(
        self,
        topics: Topics,
        announcer: Announcer,
        max_text_chars: int,
        set_voice: Callable[[str], Awaitable[None]],
    ) -> None:
        self._topics, self._announcer, self._set_voice = topics, announcer, set_voice
        self._max_chars = max_text_chars
        self._waiting: asyncio.Queue[tuple[Incoming, float]] = asyncio.Queue()

    def put(self, message: Incoming, age: float) -> None:
        """`age` is how many seconds ago the message may have been published."""
        if message.retained:
            # It was acted on when it was published, or else nothing says how old it is.
            _LOGGER.info("Ignoring the retained message on %s", quoted(message.topic))
            return
        # One byte past the limit is enough to be refused.
        payload = message.payload[: max_payload_bytes(self._max_chars) + 1]
        if message.number:
            journal = self._announcer.journal
            key = fingerprint(message.number, message.topic, zlib.crc32(payload))
            if message.redelivered and journal.knows(key):
                return
            journal.remember(key, SESSION_SECONDS)
        # What may be an alarm has room of its own.
        if self._waiting.qsize() >= MAX_WAITING * (2 if b'"urgent"' in payload else 1):
            error = BusyError(f"{MAX_WAITING} messages are waiting to be read.", "Send fewer.")
            self._announcer.refuse(error, None, None)
        else:
            self._waiting.put_nowait((replace(message, payload=payload), age))

    async def run(self) -> None:
        while True:
            message, age = await self._waiting.get()
            try:
                await self.act(message, age)
            except Exception:
                _LOGGER.exception("A message on %s failed unexpectedly", quoted(message.topic))

    async def act(self, message: Incoming, age: float) -> None:
        command, target = self._topics.read_command(message.topic) or (None, None)
        try:
            if command == "say":
                with suppress(RequestError, BusyError):  # The announcer has reported it.
                    await self._announcer.submit(message.payload, target=target, age=age)
            elif command == "stop":
                key, target = self._read_stop(message.payload, target)
                with suppress(RequestError):
                    await self._announcer.stop(key, target)
            elif message.topic == self._topics.set_voice:
                await self._set_voice(message.payload[:1024].decode(errors="replace").strip())
            elif message.topic == self._topics.set_quiet:
                self._announcer.quiet = _read_switch(message.payload)
        except PocketTTSError as error:
            self._announcer.refuse(error, None, target)

    def _read_stop(self, payload: bytes, target: str | None) -> tuple[str | None, str | None]:
        """The id and the target. Plain text is the id of an open announcement, or a target."""
        content = read_payload(payload, self._max_chars)
        if not isinstance(content, str):
            stop = Stop.from_fields(content)
            return stop.key, target or stop.target
        if content in {"", "PRESS"}:  # The latter is what an MQTT button sends by default.
            return None, target
        return (content, target) if target or self._announcer.is_open(content) else (None, content)


def _read_switch(payload: bytes) -> bool:
    word = payload.strip().upper()
    if word not in {b"ON", b"OFF"}:
        raise RequestError(
            f"The quiet switch takes ON or OFF, not {quoted(payload)}.", field="payload"
        )
    return word == b"ON"
