"""One connection to the broker: aiomqtt's client, with the three things that it lacks."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import aiomqtt
from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from wyoming_pockettts.servers.mqtt.broker import Broker
from wyoming_pockettts.servers.mqtt.topics import Topics

KEEPALIVE_SECONDS = 30
SESSION_SECONDS = 86_400
MAX_PACKET_BYTES = 16 * 2**20  # An MQTT 5 broker drops larger ones without telling us.


@dataclass(frozen=True, kw_only=True)
class Incoming:
    """A message from the broker."""

    topic: str
    payload: bytes
    number: int  # The packet identifier, which a redelivery keeps. 0 at QoS 0.
    retained: bool  # A stored message, replayed because we subscribed.
    redelivered: bool  # The broker is not sure that we got it before.


class Connection(aiomqtt.Client):
    """A persistent session. Good for one use: a lost connection needs a new object.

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
            protocol = aiomqtt.ProtocolVersion.V5
            session = {"protocol": protocol, "clean_start": False, "properties": properties}
        super().__init__(
            broker.host,
            broker.port,
            username=broker.username,
            password=broker.password,
            tls_context=broker.tls,
            identifier=topics.identifier,
            keepalive=KEEPALIVE_SECONDS,
            will=aiomqtt.Will(topics.status, "offline", qos=1, retain=True),
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            # We report failures ourselves, once each; this one has no parent to print through.
            logger=logging.Logger("mqtt", logging.CRITICAL),  # noqa: LOG001
            **session,
        )
        self._receive = receive
        self._disconnected.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def __aenter__(self) -> Self:
        """Raises MqttError."""
        opened: Future[None] = Future()
        opened.set_running_or_notify_cancel()
        # Not the loop's executor: the process would wait for it before it could exit.
        threading.Thread(target=self._open, args=[opened], name="mqtt", daemon=True).start()
        try:
            await asyncio.wrap_future(opened)
            return await super().__aenter__()
        except BaseException:
            opened.add_done_callback(lambda _: self._abort())
            raise

    async def __aexit__(self, *_: object) -> None:
        """Leave without a goodbye, so that the broker publishes the will."""
        self._abort()

    async def lost(self) -> None:
        """Wait until the connection breaks. Raises MqttError."""
        await asyncio.wait([self._disconnected])
        raise aiomqtt.MqttError("the connection was lost")

    def _open(self, opened: Future[None]) -> None:
        try:
            super()._client_connect()
        except Exception as error:  # noqa: BLE001 - handed to the task that waits
            opened.set_exception(aiomqtt.MqttError(str(error)))
        else:
            opened.set_result(None)

    def _abort(self) -> None:
        """The client then reads the end of the stream, and closes its socket."""
        with suppress(OSError):
            if isinstance(link := self._client.socket(), socket.socket):
                socket.socket.shutdown(link, socket.SHUT_RDWR)

    def _client_connect(self) -> None:
        """`_open` has done it."""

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
