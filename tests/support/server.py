"""The whole server, in this process or another, and a Wyoming client for it."""

import asyncio
import re
import sys
from contextlib import asynccontextmanager, suppress

from wyoming.audio import AudioChunk
from wyoming.client import AsyncClient
from wyoming.error import Error
from wyoming.info import Describe, Info
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

PATIENCE = 60
COMMAND = (sys.executable, "-m", "wyoming_pockettts")


class ServerError(Exception):
    """The server sent an `error` event."""


def running(settings, models=None):
    """`async with running(...) as app`: see `wyoming_pockettts.app.App`."""
    from wyoming_pockettts.app import run_app

    return run_app(settings, models)


def open_parts(settings, models=None, *, warm=True):
    """`async with open_parts(...) as parts`: speech as a server has it, with no ports."""
    from wyoming_pockettts.api import open_alone

    return open_alone(settings, models, warm=warm)


def uri_of(app):
    return f"tcp://127.0.0.1:{app.wyoming.port}"


@asynccontextmanager
async def server_process(*arguments, command=COMMAND, env=None):
    """`serve` as a real process on loopback. It has `.uri`, and `.log`, a list of lines."""
    process = await asyncio.create_subprocess_exec(
        *command,
        *("--uri", "tcp://127.0.0.1:0", "--no-http", "--no-standby"),
        *map(str, arguments),
        stderr=asyncio.subprocess.PIPE,
        env=env,
    )
    process.log, listening = [], asyncio.Event()

    async def follow():
        async for line in process.stderr:
            process.log.append(line.decode())
            if found := re.search(r"Wyoming listens on (\S+)", process.log[-1]):
                process.uri = found[1]
            if b"has started" in line:
                listening.set()
        listening.set()

    following = asyncio.create_task(follow())
    try:
        await asyncio.wait_for(listening.wait(), PATIENCE)
        assert hasattr(process, "uri"), "".join(process.log)
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        following.cancel()


async def until(condition):
    """Wait for a state that nothing signals."""
    async with asyncio.timeout(PATIENCE):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


async def next_event(client):
    return await asyncio.wait_for(client.read_event(), PATIENCE)


async def read_audio(client, last="audio-stop"):
    """The PCM and its rate, up to the event `last`."""
    pcm, rate = b"", None
    while True:
        event = await next_event(client)
        assert event is not None, "the server closed without an error"
        if Error.is_type(event.type):
            raise ServerError(Error.from_event(event).text)
        if event.type == "audio-start":
            rate = event.data["rate"]
        elif AudioChunk.is_type(event.type):
            assert rate, "audio came before audio-start"
            pcm += event.payload
        elif event.type == last:
            return pcm, rate


async def speak(uri, text, voice=None):
    """One-shot for a string; streamed, as Home Assistant does it, for a list of chunks."""
    chosen = SynthesizeVoice(name=voice) if voice else None
    async with AsyncClient.from_uri(uri) as client:
        if isinstance(text, str):
            await client.write_event(Synthesize(text, chosen).event())
            return await read_audio(client)
        await client.write_event(SynthesizeStart(chosen).event())
        for chunk in text:
            await client.write_event(SynthesizeChunk(chunk).event())
        await client.write_event(Synthesize("".join(text), chosen).event())
        await client.write_event(SynthesizeStop().event())
        return await read_audio(client, "synthesize-stopped")


async def describe(uri):
    async with AsyncClient.from_uri(uri) as client:
        await client.write_event(Describe().event())
        return Info.from_event(await next_event(client)).tts[0]
