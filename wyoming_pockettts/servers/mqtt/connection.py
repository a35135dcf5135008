"""One connection to the broker, and the time between two."""

import asyncio
import math
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import aiomqtt
from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.servers.mqtt.topics import Topics
from wyoming_pockettts.settings.broker import Broker
from wyoming_pockettts.system.threads import start_thread

KEEPALIVE_SECONDS = 30
SESSION_SECONDS = 86_400
MAX_PACKET_BYTES = 16 * 2**20  # An MQTT 5 broker drops larger ones without telling us.
_BACKLOG_SECONDS = 5.0  # In case the broker never shows us our own `online`.

Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class Incoming:
    """A message from the broker."""

    topic: str
    payload: bytes
    number: int  # The packet identifier, which a redelivery keeps. 0 at QoS 0.
    retained: bool = False  # A stored message, replayed because we subscribed.
    redelivered: bool = False  # The broker is not sure that we got it before.


class BrokerConnection(aiomqtt.Client):
    """aiomqtt's client on a persistent session. A lost connection needs a new object.

    Unlike its base it tells redeliveries apart, hands messages over without an unbounded queue,
    and can be left at once, whatever the broker does.
    """

    def __init__(
        self, broker: Broker, topics: Topics, version: str, receive: Callable[[Incoming], None]
    ) -> None:
        session: dict[str, Any] = {"clean_session": False}
        if version == "5":
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = SESSION_SECONDS
            properties.MaximumPacketSize = MAX_PACKET_BYTES
            session = {"clean_start": False, "properties": properties}
        super().__init__(
            **broker.client_arguments(version),
            identifier=topics.identifier,
            keepalive=KEEPALIVE_SECONDS,
            will=aiomqtt.Will(topics.status, "offline", qos=1, retain=True),
            **session,
        )
        self.refused = False  # The host was reached, and no broker listens there.
        self._receive = receive
        for future in self._connected, self._disconnected:
            future.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def __aenter__(self) -> Self:
        """Raises MqttError."""
        opened = start_thread(self._open, "mqtt")
        try:
            await asyncio.wrap_future(opened)
            await self._wait_for(self._connected, None)
        except BaseException:
            opened.add_done_callback(lambda _: self._abort())
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        """Leave without a goodbye, so that the broker publishes the will."""
        self._abort()

    def leave_messages(self) -> None:
        """Take no more. Without our acknowledgement the broker keeps them for the next start."""
        self._client.manual_ack_set(True)  # noqa: FBT003
        self._client.on_message = None

    async def lost(self) -> None:
        """Wait until the connection breaks. Raises MqttError."""
        await asyncio.wait([self._disconnected])
        raise aiomqtt.MqttError("the connection was lost")

    def _open(self) -> None:
        try:
            self._client_connect()
            if isinstance(link := self._client.socket(), socket.socket):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except Exception as error:
            self.refused = isinstance(error, ConnectionRefusedError)
            raise aiomqtt.MqttError(str(error)) from error

    def _abort(self) -> None:
        """The client then reads the end of the stream, and closes its socket."""
        with suppress(OSError):
            if isinstance(link := self._client.socket(), socket.socket):
                socket.socket.shutdown(link, socket.SHUT_RDWR)

    async def _wait_for(self, fut: Awaitable[Result], timeout: float | None) -> Result:  # noqa: ASYNC109
        """The base uses `asyncio.wait_for`, which in Python 3.11 can swallow a cancellation."""
        try:
            async with asyncio.timeout(None if timeout == math.inf else timeout or self.timeout):
                return await fut
        except TimeoutError:
            raise aiomqtt.MqttError("it did not answer in time") from None

    def _on_socket_close(self, *arguments: Any) -> None:
        with suppress(RuntimeError):  # This also runs on collection, when the loop may be closed.
            super()._on_socket_close(*arguments)
            self._loop.call_soon_threadsafe(self._note_hang_up)

    def _note_hang_up(self) -> None:
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError("it hung up, as a TLS port would"))

    def _on_message(self, client: object, userdata: object, message: MQTTMessage) -> None:  # noqa: ARG002
        self._receive(
            Incoming(
                topic=message.topic,
                payload=bytes(message.payload),
                number=message.mid,
                retained=bool(message.retain),
                redelivered=bool(message.dup),
            )
        )


class Absence:
    """How long the server was away, which is all that is known of a kept message's age.

    The last contact is the modification time of an empty file, which outlasts a crash.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_contact: Deadline | None = None
        self._left: Deadline | None = None
        self._backlog_until = 0.0
        # Whether this attempt to connect, and the one before, showed what the broker was doing.
        self._in_sight = self._was_in_sight = False

    async def load(self) -> None:
        with suppress(OSError):
            self._last_contact = Deadline((await asyncio.to_thread(self._path.stat)).st_mtime)

    def begin_backlog(self) -> None:
        """Call before connecting: what the broker kept comes first."""
        self._left, self._backlog_until = self._last_contact, float("inf")
        self._was_in_sight, self._in_sight = self._in_sight, False

    def connected(self) -> None:
        self._backlog_until = min(self._backlog_until, time.monotonic() + _BACKLOG_SECONDS)

    def end_backlog(self) -> None:
        self._backlog_until = 0.0

    def age(self) -> float:
        """The most seconds that can have passed since the message now arriving was published."""
        if self._left is None or time.monotonic() > self._backlog_until:
            return 0.0
        return max(-self._left.remaining(), 0.0)

    def note_refusal(self) -> None:
        """A broker that has been down since we lost it has taken no messages meanwhile."""
        if self._was_in_sight:
            self._last_contact, self._in_sight = Deadline.after(0), True

    async def note_contact(self) -> None:
        self._last_contact, self._in_sight = Deadline.after(0), True
        await asyncio.to_thread(self._touch)

    def _touch(self) -> None:
        with suppress(OSError):  # The journal beside it reports a folder that cannot be written.
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch()
