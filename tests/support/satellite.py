"""Things that play announcements: a real wyoming-satellite, and a sound service that records."""

import asyncio
import os
import shlex
import signal
import subprocess
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from wyoming.event import Event, async_read_event, async_write_event

from tests.support.broker import await_port
from tests.support.tools import free_port, missing

# It pins an old `wyoming`, so it has an environment of its own.
SATELLITE_PYTHON = Path(__file__).parents[2] / ".venv-satellite" / "bin" / "python"
# Its one packaged release does not answer pings, as later ones do. Home Assistant would drop it
# every few seconds, also in the middle of a message.
_ANSWERING_PINGS = """
import asyncio
from wyoming.event import Event
from wyoming_satellite.__main__ import SatelliteBase, main

async def answer(satellite, event, handle=SatelliteBase.event_from_server):
    if event.type == "ping":
        await satellite.event_to_server(Event("pong"))
    await handle(satellite, event)

SatelliteBase.event_from_server = answer
asyncio.run(main())
"""


@dataclass
class Satellite:
    port: int
    speaker: Path

    @property
    def address(self):
        return f"tcp://127.0.0.1:{self.port}"

    def heard(self):
        """All the PCM that has reached its player."""
        return self.speaker.read_bytes()


@asynccontextmanager
async def real_satellite(folder, rate=24000, microphone="sleep 3600"):
    """A `wyoming-satellite` process whose loudspeaker is a file."""
    if not SATELLITE_PYTHON.exists():
        missing("wyoming-satellite in .venv-satellite")
    satellite = Satellite(free_port(), folder / "satellite.pcm")
    satellite.speaker.touch()
    player = shlex.join(["sh", "-c", 'cat >> "$0"', str(satellite.speaker)])
    process = await asyncio.create_subprocess_exec(
        *(SATELLITE_PYTHON, "-c", _ANSWERING_PINGS, "--name", "Test", "--no-zeroconf"),
        *("--uri", satellite.address, "--mic-command", microphone),
        *("--snd-command", player, "--snd-command-rate", str(rate)),
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        await await_port(satellite.port, process)
        yield satellite
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


@dataclass
class Sound:
    """What one connection played."""

    pcm: bytes = b""
    rate: int = 0
    began: float = 0.0
    stopped: bool = False
    closed: bool = False

    @property
    def seconds(self):
        return len(self.pcm) / 2 / self.rate


@dataclass
class SoundService:
    """Behaves as wyoming-snd-external does: no answer to `describe`, and `played` at once.

    With `info` it answers `describe`; with `confirms=False` it never says `played`.
    """

    info: dict | None = None
    confirms: bool = True
    port: int = 0
    sounds: list[Sound] = field(default_factory=list)
    sounding: asyncio.Event = field(default_factory=asyncio.Event)

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port)
        self.port = self._server.sockets[0].getsockname()[1]
        self.address = f"tcp://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    def heard(self):
        return [sound.pcm for sound in self.sounds]

    async def _serve(self, reader, writer):
        sound = Sound()
        with suppress(OSError, EOFError, asyncio.CancelledError):
            while event := await async_read_event(reader):
                if event.type == "describe" and self.info:
                    await async_write_event(Event("info", self.info), writer)
                elif event.type == "audio-start":
                    sound.rate = event.data["rate"]
                    self.sounds.append(sound)
                elif event.type == "audio-chunk":
                    sound.began = sound.began or time.monotonic()
                    sound.pcm += event.payload
                    self.sounding.set()
                elif event.type == "audio-stop":
                    sound.stopped = True
                    if self.confirms:
                        await async_write_event(Event("played"), writer)
        sound.closed = True
        writer.close()
