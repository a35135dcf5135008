"""A real Mosquitto on loopback, and a client that watches it."""

import asyncio
import getpass
import json
import socket
import subprocess
from contextlib import asynccontextmanager, suppress

import aiomqtt

from tests.support.server import PATIENCE, until
from tests.support.tools import free_port, require_program

FINAL = {"done", "failed", "expired", "cancelled"}


class Broker:
    """`async with Broker(folder) as broker`. `lines` go into its configuration.

    With `persistent` it saves its sessions at each change, so that they outlast `kill`.
    """

    def __init__(self, folder, *lines, persistent=False):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._process = None
        self._file = folder / "mosquitto.conf"
        saving = ("persistence true", "autosave_interval 1", "autosave_on_changes true")
        settings = [
            f"user {getpass.getuser()}",
            f"persistence_location {folder}/",
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
            "set_tcp_nodelay true",
            *(saving if persistent else ()),
            *lines,
        ]
        self._file.write_text("\n".join(settings) + "\n")

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.kill()

    async def start(self):
        self._process = await asyncio.create_subprocess_exec(
            require_program("mosquitto"), "-c", self._file, stderr=subprocess.DEVNULL
        )
        await await_port(self.port, self._process)

    async def kill(self):
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    def send_signal(self, number):
        self._process.send_signal(number)

    async def mosquitto_pub(self, *arguments):
        process = await asyncio.create_subprocess_exec(
            require_program("mosquitto_pub"), "-h", "127.0.0.1", "-p", str(self.port), *arguments
        )
        assert await process.wait() == 0

    @asynccontextmanager
    async def watcher(self, base="pockettts"):
        """A client that sees every topic, and comes back after a restart of the broker."""
        watcher = Watcher(self.port, base)
        task = asyncio.create_task(watcher.run())
        try:
            await until(lambda: watcher.client)
            yield watcher
        finally:
            task.cancel()
            await asyncio.wait([task])


class Watcher:
    """`messages` has every (topic, payload), and `latest` the last text of each topic."""

    def __init__(self, port, base):
        self.client = None
        self.messages, self.events, self.latest = [], [], {}
        self._port, self._base = port, base

    async def run(self):
        while True:
            client = aiomqtt.Client(
                "127.0.0.1",
                self._port,
                identifier=f"watcher{id(self)}",
                clean_session=False,
                socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            )
            with suppress(aiomqtt.MqttError):
                async with client:
                    await client.subscribe("#", qos=1)
                    self.client = client
                    async for message in client.messages:
                        self._note(message.topic.value, bytes(message.payload))
            self.client = None
            await asyncio.sleep(0.02)

    async def publish(self, topic, payload=b"", *, qos=1, retain=False):
        """A dict goes as JSON."""
        await until(lambda: self.client)
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        await self.client.publish(topic, payload, qos=qos, retain=retain)

    async def sees(self, topic, text):
        await until(lambda: self.latest.get(topic) == text)

    def payloads(self, topic):
        return [payload for seen, payload in self.messages if seen == topic]

    def matching(self, **fields):
        return [event for event in self.events if fields.items() <= event.items()]

    async def event(self, **fields):
        """The first event with these values, once there is one."""
        await until(lambda: self.matching(**fields))
        return self.matching(**fields)[0]

    async def finals(self, count):
        await until(lambda: sum(event["status"] in FINAL for event in self.events) >= count)
        return [event for event in self.events if event["status"] in FINAL]

    def _note(self, topic, payload):
        self.messages.append((topic, payload))
        self.latest[topic] = payload.decode(errors="replace")
        if topic == f"{self._base}/event":
            self.events.append(json.loads(payload))


async def await_port(port, process):
    """Wait until a program that was just started accepts connections."""
    async with asyncio.timeout(PATIENCE):
        while True:
            assert process.returncode is None, "the program ended at once"
            with suppress(OSError):
                _, writer = await asyncio.open_connection("127.0.0.1", port)
                writer.close()
                return
            await asyncio.sleep(0.01)
