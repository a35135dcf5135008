"""The MQTT client: stays connected, passes commands in, and publishes events and states."""

import asyncio
import json
import logging
import math
import socket
import ssl
import zlib
from contextlib import ExitStack, suppress
from typing import Self

from aiomqtt import MqttCodeError, MqttError

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.names import fingerprint, quoted
from wyoming_pockettts.errors import PocketTTSError, RequestError
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.servers.mqtt.connection import Absence, BrokerConnection, Incoming
from wyoming_pockettts.servers.mqtt.device import Device
from wyoming_pockettts.settings.broker import Broker
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.waits import Waits
from wyoming_pockettts.voices.catalog import VoiceCatalog

_LOGGER = logging.getLogger(__name__)
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.25, 30.0
_STEADY_SECONDS = 10.0  # A connection that ends sooner does not reset the wait.
_UPKEEP_SECONDS = 30.0
_GOODBYE_SECONDS = 0.3
_BATCH = 10  # Brokers limit the messages in flight, commonly to 20.
_MAX_SWITCH_BYTES = 1024


class MqttClient:
    """Connects in the background: a broker that is down holds up nothing else.

    Entering raises SettingsError for an address or certificate that cannot be used.
    """

    def __init__(
        self,
        live: LiveSettings,
        problems: Problems,
        announcer: Announcer,
        device: Device,
        voices: VoiceCatalog,
    ) -> None:
        self.connected = asyncio.Event()  # Set while subscribed.
        self._live, self._problems, self._announcer = live, problems, announcer
        self._device, self._topics, self._voices = device, device.topics, voices
        self._absence = Absence(announcer.journal.path.with_suffix(".contact"))
        self._cursor = announcer.events.cursor_of("broker")
        self._published: dict[str, str] = {}  # The retained states that the broker has.
        self._changed, self._all_sent = asyncio.Event(), asyncio.Event()
        self._connection: BrokerConnection | None = None
        self._subscriptions = ExitStack()

    async def __aenter__(self) -> Self:
        broker = await asyncio.to_thread(Broker.from_settings, self._live.current)
        await self._absence.load()
        self._subscriptions.enter_context(self._device.watched(self._wake))
        self._task = asyncio.create_task(self._stay_connected(broker), name="mqtt")
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._connection:
            self._connection.leave_messages()
        self._device.online = False
        self._wake()
        if self.connected.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self._all_sent.wait()
        self._subscriptions.close()
        self._task.cancel()
        await asyncio.wait([self._task], timeout=_GOODBYE_SECONDS)
        self._problems.replace("broker", {})

    def receive(self, message: Incoming) -> None:
        topics = self._topics
        if message.topic == topics.status:
            if message.payload == b"online" and not message.retained:
                self._absence.end_backlog()  # Our own, published behind all that was kept.
        elif message.topic == topics.birth:
            if message.payload == b"online":
                self._repeat_states()
        elif message.topic == topics.discovery:
            self._device.note_config(message.payload)
            self._wake()
        elif message.retained:
            # It was acted on when it was published, or else nothing says how old it is.
            _LOGGER.info("Ignoring the retained message on %s", quoted(message.topic))
        elif self._is_new(message):
            self._pass_on(message.topic, message.payload)

    def _is_new(self, message: Incoming) -> bool:
        if not message.number:
            return True
        journal = self._announcer.journal
        key = fingerprint(message.number, message.topic, zlib.crc32(message.payload))
        if message.redelivered and journal.knows(key):
            return False
        journal.remember(key)
        return True

    def _pass_on(self, topic: str, payload: bytes) -> None:
        announcer = self._announcer
        command, target = self._topics.read_command(topic) or (None, None)
        word = payload[:_MAX_SWITCH_BYTES].decode(errors="replace").strip()
        if command == "say":
            announcer.submit(payload, target=target, age=self._absence.age())
        elif command == "stop":
            announcer.stop(payload, target=target)
        elif command == "again":
            announcer.again(payload, target=target, age=self._absence.age())
        elif topic == self._topics.set_voice:
            announcer.command(lambda: self._set_voice(word))
        elif topic == self._topics.set_quiet:
            announcer.command(lambda: self._set_quiet(word))

    async def _set_voice(self, name: str) -> None:
        await self._voices.set_default(name)
        await self._read_voices()

    async def _set_quiet(self, word: str) -> None:
        if word.upper() not in {"ON", "OFF"}:
            cause = f"The quiet switch takes ON or OFF, not {quoted(word)}."
            raise RequestError(cause, field="payload")
        self._announcer.quiet = word.upper() == "ON"

    async def _read_voices(self) -> None:
        with suppress(PocketTTSError):  # With no model there are none; the rest still works.
            self._device.voices = [voice.name for voice in await self._voices.listing()]
            self._device.voice = (await self._voices.find()).name
        self._wake()

    async def _stay_connected(self, broker: Broker) -> None:
        clock = asyncio.get_running_loop().time
        waits = Waits(FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        while True:
            began, was_connected = clock(), False
            self._absence.begin_backlog()
            version = self._live.current.mqtt_version
            self._connection = BrokerConnection(broker, self._topics, version, self.receive)
            try:
                async with self._connection as connection:
                    _LOGGER.info("Connected to the MQTT broker at %s", broker)
                    was_connected = True
                    await self._converse(connection)
            except Exception as error:  # noqa: BLE001 - `broker_fault` logs what is unexpected
                if not self._device.online:
                    return  # A task group drops a cancellation that meets an error.
                if self._connection.refused:
                    self._absence.note_refusal()
                if was_connected and clock() - began > _STEADY_SECONDS:
                    waits.reset()
                self._problems.replace("broker", {"": broker_fault(broker, error)})
            await asyncio.sleep(waits.next())

    async def _converse(self, connection: BrokerConnection) -> None:
        async def publish_audio(topic: str, wav: bytes) -> None:
            try:
                await connection.publish(topic, wav, qos=1, timeout=math.inf)
            except MqttError as error:
                raise ConnectionError(str(error)) from error

        link = self._announcer.speakers.broker
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(connection.lost())
                await self._subscribe(connection)
                self._absence.connected()
                await self._read_voices()
                link.connect(publish_audio)
                self.connected.set()
                group.create_task(self._send(connection))
                while True:
                    await self._absence.note_contact()
                    await asyncio.sleep(_UPKEEP_SECONDS)
                    await self._read_voices()
        finally:
            link.disconnect()
            if self.connected.is_set():
                self.connected.clear()
                await self._absence.note_contact()

    async def _subscribe(self, connection: BrokerConnection) -> None:
        topics = self._topics
        wanted = [f"{topics.say()}/#", f"{topics.stop()}/#", f"{topics.again()}/#"]
        wanted += [topics.status, topics.set_voice, topics.set_quiet]
        if self._live.current.mqtt_discovery:
            wanted += [topics.birth, topics.discovery]
        codes = await connection.subscribe([(topic, 1) for topic in wanted])
        pairs = zip(wanted, codes, strict=False)
        refused = [topic for topic, code in pairs if getattr(code, "is_failure", False)]
        cause = f"The MQTT broker does not let the server read {', '.join(refused)}."
        problem = PocketTTSError(cause, "Allow that in the broker's access list.")
        self._problems.replace("broker", {"access": problem} if refused else {})

    def _wake(self) -> None:
        self._all_sent.clear()
        self._changed.set()

    def _repeat_states(self) -> None:
        self._published = dict.fromkeys(self._published, "")
        self._wake()

    async def _send(self, connection: BrokerConnection) -> None:
        """Events go out in order, at least once. Of each retained state only the latest does."""
        self._repeat_states()
        while True:
            await self._changed.wait()
            self._changed.clear()
            # States first: who hears "playing" or "done" finds `speaking` right already.
            wanted = {**dict.fromkeys(self._published, ""), **self._device.states()}
            events = [json.dumps(event.as_json()) for event in self._cursor.unread(_BATCH)]
            for topic, payload in wanted.items():
                if not payload or self._published.get(topic) != payload:
                    self._published[topic] = payload
                    await connection.publish(topic, payload, qos=1, retain=True)
                if not payload:  # An empty payload has removed it from the broker.
                    del self._published[topic]
            async with asyncio.TaskGroup() as group:
                sends = [connection.publish(self._topics.event, each, qos=1) for each in events]
                for sending in [group.create_task(send) for send in sends]:
                    await sending
                    self._cursor.advance()
            if self._cursor.unread(1):
                self._changed.set()
            elif not self._changed.is_set():
                self._all_sent.set()


def broker_fault(broker: Broker, error: BaseException) -> PocketTTSError:
    """Why a connection failed, for the list of problems."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if not isinstance(error, MqttError):
        _LOGGER.error("The MQTT client failed unexpectedly", exc_info=error)
    cause = f"The MQTT broker at {broker} cannot be used: {str(error).rstrip('.') or 'it failed'}."
    if isinstance(error.__cause__ or error.__context__, ssl.SSLCertVerificationError):
        cure = "Give its CA certificate, and use the host name that its certificate has."
        return PocketTTSError(cause, cure, setting="mqtt_ca")
    if isinstance(error.__cause__ or error.__context__, socket.gaierror):
        cure = "Its name is not known here, so try its IP address."  # No container knows .local.
        return PocketTTSError(cause, cure, setting="mqtt")
    if isinstance(error, MqttCodeError):
        return PocketTTSError(cause, "Check the user name and password.", setting="mqtt")
    return PocketTTSError(cause, "Check that it runs, and its address.", setting="mqtt")
