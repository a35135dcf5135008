"""The MQTT client: stays connected, and ties the inbox, the outbox and the device together."""

import asyncio
import json
import logging
import math
from contextlib import ExitStack, suppress
from typing import Self

from aiomqtt import MqttError

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.events import Event
from wyoming_pockettts.servers.mqtt.absence import Absence
from wyoming_pockettts.servers.mqtt.connection import Connection, Incoming
from wyoming_pockettts.servers.mqtt.device import Device
from wyoming_pockettts.servers.mqtt.inbox import Inbox
from wyoming_pockettts.servers.mqtt.outbox import Outbox
from wyoming_pockettts.servers.mqtt.topics import Topics
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.broker import Broker
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.monitor import Monitor
from wyoming_pockettts.voices.catalog import VoiceCatalog

_LOGGER = logging.getLogger(__name__)
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.25, 30.0
_STEADY_SECONDS = 10.0  # A connection that ends sooner does not reset the wait.
_UPKEEP_SECONDS = 30.0
_GOODBYE_SECONDS = 0.3


class MqttClient:
    """Connects in the background: a broker that is down holds up nothing else.

    Entering raises SettingsError for an address or certificate that cannot be used.
    """

    def __init__(
        self,
        settings: Settings,
        announcer: Announcer,
        catalog: VoiceCatalog,
        monitor: Monitor,
        metrics: Metrics,
    ) -> None:
        self.connected = asyncio.Event()  # Set while subscribed.
        self._settings, self._announcer = settings, announcer
        self._catalog, self._monitor = catalog, monitor
        self._topics = topics = Topics(settings.mqtt_topic, settings.mqtt_discovery_prefix)
        self._outbox = Outbox(topics.event, self._states)
        self._device = Device(
            topics,
            announcer,
            self._outbox.wake,
            catalog=catalog,
            monitor=monitor,
            metrics=metrics,
            discovery=settings.mqtt_discovery,
        )
        self._inbox = Inbox(topics, announcer, settings.max_text_chars, self._set_voice)
        self._absence = Absence(announcer.journal.path.with_suffix(".contact"))
        self._connection: Connection | None = None
        self._subscriptions = ExitStack()
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        broker = await asyncio.to_thread(Broker.from_settings, self._settings)
        await self._absence.load()
        for undo in (
            self._announcer.subscribe(self._on_event, replay=True),
            self._announcer.watch(self._outbox.wake),
        ):
            self._subscriptions.callback(undo)
        self._subscriptions.enter_context(self._monitor.changed.added(self._outbox.wake))
        jobs = self._stay_connected(broker), self._inbox.run()
        self._tasks = [asyncio.create_task(job, name="mqtt") for job in jobs]
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._connection:
            self._connection.leave_messages()
        await self._announcer.halt()
        self._device.online = False
        self._outbox.wake()
        if self.connected.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self._outbox.emptied()
        self._subscriptions.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks, timeout=_GOODBYE_SECONDS)

    async def _stay_connected(self, broker: Broker) -> None:
        clock = asyncio.get_running_loop().time
        wait, reported = FIRST_WAIT_SECONDS, ""
        while True:
            began = clock()
            self._absence.begin_backlog()
            version = self._settings.mqtt_version
            self._connection = Connection(broker, self._topics, version, self._receive)
            try:
                async with self._connection as connection:
                    _LOGGER.info("Connected to the MQTT broker at %s", broker)
                    reported = ""
                    await self._converse(connection)
            except Exception as error:
                if not self._device.online:
                    return  # A task group drops a cancellation that meets an error.
                if self._connection.refused:
                    self._absence.note_refusal()
                cause = _first_cause(error)
                if not reported and clock() - began > _STEADY_SECONDS:
                    wait = FIRST_WAIT_SECONDS
                if str(cause) != reported:
                    _LOGGER.warning(
                        "MQTT broker at %s: %s. Trying again; if this lasts, check --mqtt.",
                        broker,
                        cause,
                        exc_info=None if isinstance(cause, MqttError) else cause,
                    )
                reported = str(cause) or "?"
            await asyncio.sleep(wait)
            wait = min(2 * wait, LONGEST_WAIT_SECONDS)

    async def _converse(self, connection: Connection) -> None:
        async def publish(topic: str, payload: str, *, retain: bool) -> None:
            await connection.publish(topic, payload, qos=1, retain=retain)

        async def publish_audio(topic: str, wav: bytes) -> None:
            try:
                await connection.publish(topic, wav, qos=1, timeout=math.inf)
            except MqttError as error:
                raise ConnectionError(str(error)) from error

        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(connection.lost())
                await self._subscribe(connection)
                self._absence.connected()
                await self._device.read_voices()
                self._announcer.broker.connect(publish_audio)
                self.connected.set()
                group.create_task(self._outbox.send(publish))
                while True:
                    await self._absence.note_contact()
                    await asyncio.sleep(_UPKEEP_SECONDS)
                    await self._device.read_voices()
        finally:
            self._announcer.broker.disconnect()
            if self.connected.is_set():
                self.connected.clear()
                await self._absence.note_contact()

    async def _subscribe(self, connection: Connection) -> None:
        topics = self._topics
        wanted = [f"{topics.say()}/#", f"{topics.stop()}/#", topics.status]
        wanted += [topics.set_voice, topics.set_quiet]
        if self._settings.mqtt_discovery:
            wanted += [topics.birth, topics.discovery]
        codes = await connection.subscribe([(topic, 1) for topic in wanted])
        for topic, code in zip(wanted, codes, strict=False):
            if getattr(code, "is_failure", False):
                _LOGGER.warning("The broker does not let us read %s. Check its ACL.", topic)

    def _receive(self, message: Incoming) -> None:
        topics = self._topics
        if message.topic == topics.status:
            if message.payload == b"online" and not message.retained:
                self._absence.end_backlog()  # Our own, published behind all that was kept.
        elif message.topic == topics.birth:
            if message.payload == b"online":
                self._outbox.repeat_states()
        elif message.topic == topics.discovery:
            self._device.note_config(message.payload)
        else:
            self._inbox.put(message, self._absence.age())

    def _states(self) -> dict[str, str]:
        return self._device.states()

    def _on_event(self, event: Event) -> None:
        self._outbox.add_event(json.dumps(event.as_json()))

    async def _set_voice(self, name: str) -> None:
        await self._catalog.set_default(name)
        await self._device.read_voices()


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
