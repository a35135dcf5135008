"""Whatever one client does, it is told what was wrong and the next is served."""

import asyncio
import json
import random
import resource
from contextlib import AsyncExitStack

import pytest
from wyoming.client import AsyncClient
from wyoming.event import Event, async_read_event
from wyoming.tts import Synthesize

from tests.support.server import (
    COMMAND,
    ServerError,
    next_event,
    read_audio,
    running,
    server_process,
    speak,
    until,
    uri_of,
)
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.system import wire

START = b'{"type": "synthesize-start"}\n'


def line(kind, **header):
    return json.dumps({"type": kind, **header}).encode() + b"\n"


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (line("audio-chunk", payload_length=4 * 2**30), "payload is over 1,048,576 bytes"),
        (line("describe", data_length=2**20 + 1), "data is over"),
        (b"x" * 3 * 2**20, "header line is over"),
        (b"GET / HTTP/1.1\r\n", "This port speaks Wyoming"),
        (b"[1]\n", "not a JSON object"),
        (b"[" * 100_000 + b"\n", "not a JSON object"),
        (b"\xff\xfe\n", "not a JSON object"),
        (b"{}\n", "no type"),
        (line(7), "type must be a string"),
        (line("ping", data_length="3"), "data_length must be a whole number"),
        (line("ping", payload_length=-1), "must not be negative"),
        (line("synthesize"), "has no text"),
        (line("synthesize", data={"text": 5}), "text must be a string"),
        (line("synthesize", data={"text": "Hi", "voice": "alba"}), "voice must be an object"),
        (line("synthesize", data={"text": "a" * 20_001}), "max-text-chars"),
        (START + line("synthesize-chunk", data={"text": "<" * 20_001}), "max-text-chars"),
        (line("synthesize-chunk", data={"text": "Hi"}), "Send synthesize-start first"),
        (line("synthesize-stop"), "Send synthesize-start first"),
        (START * 2, "A stream is open"),
        (line("synthesize", data={"text": "Hi"}) * 17, "16 requests wait"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_event_gets_an_error(sent, message, settings, tone):
    async with running(settings, [tone]) as app:
        reader, writer = await asyncio.open_connection("127.0.0.1", app.wyoming.port)
        writer.write(sent)
        event = await async_read_event(reader)
        assert event.type == "error"
        assert message in event.data["text"]
        assert await reader.read() == b""
        writer.close()
        assert (await speak(uri_of(app), "Hello."))[0]


async def test_events_just_under_the_limits_and_odd_text_pass(settings, tone):
    async with running(settings, [tone]) as app:
        reader, writer = await asyncio.open_connection("127.0.0.1", app.wyoming.port)
        writer.write(wire.encode(Event("other", {"pad": "x" * (2**20 - 20)}, bytes(2**20))))
        writer.write(line("ping", data={"text": "\ud800"}))
        writer.write(line("synthesize", data={"text": "Half \ud83d" + " " * 19_994}))
        kinds = [(await async_read_event(reader)).type for _ in range(3)]
        assert kinds == ["pong", "audio-start", "audio-chunk"]
        writer.close()


async def test_idle_connections_make_way_for_a_new_one(make_settings, tone):
    async with running(make_settings(max_connections=4), [tone]) as app, AsyncExitStack() as stack:
        idle = [
            await stack.enter_async_context(AsyncClient.from_uri(uri_of(app))) for _ in range(40)
        ]
        assert (await speak(uri_of(app), "Hello."))[0]
        assert "max-connections" in (await next_event(idle[0])).data["text"]


async def test_streams_that_wait_for_text_lock_nobody_out(make_settings, tone):
    settings = make_settings(max_connections=4, max_requests=2)
    async with running(settings, [tone]) as app, AsyncExitStack() as stack:
        await speak(uri_of(app), "Hello.")
        for _ in range(4):
            client = await stack.enter_async_context(AsyncClient.from_uri(uri_of(app)))
            await client.write_event(Event("synthesize-start"))
            for _ in range(3):
                await client.write_event(Event("ping"))
                assert (await next_event(client)).type == "pong"
        assert (await speak(uri_of(app), "Hello."))[0]


async def test_a_silent_client_is_dropped_even_in_mid_stream(make_settings, tone):
    async with running(make_settings(idle_timeout=0.05), [tone]) as app:
        for opening in ([], [Event("synthesize-start")]):
            async with AsyncClient.from_uri(uri_of(app)) as client:
                for event in opening:
                    await client.write_event(event)
                with pytest.raises(ServerError, match="idle-timeout"):
                    await read_audio(client)


async def test_a_reader_that_takes_nothing_is_dropped(make_settings, tone, caplog):
    settings = make_settings(write_timeout=0.1)
    async with running(settings, [tone]) as app, AsyncClient.from_uri(uri_of(app)) as client:
        await client.write_event(Synthesize("Hello. [pause 30s] " * 100).event())
        await until(lambda: "write-timeout" in caplog.text)
        assert (await speak(uri_of(app), "Hello."))[0]


async def test_cut_audio_never_ends_in_a_clean_close(settings, tone):
    async with running(settings, [tone]) as app:
        reader, writer = await asyncio.open_connection("127.0.0.1", app.wyoming.port)
        writer.write(wire.encode(Synthesize("Hello. [pause 30s] " * 100).event()))
        await until(lambda: app.wyoming._connections)  # noqa: SLF001
        (connection,) = app.wyoming._connections  # noqa: SLF001
        await until(connection._writer.transport.get_write_buffer_size)  # noqa: SLF001
    with pytest.raises(ConnectionResetError):
        await reader.read()
    writer.close()


async def test_the_server_may_open_more_files_than_its_limits_need(tmp_path, pocket_folder):
    limited = ("sh", "-c", 'ulimit -Sn 256 && exec "$@"', "sh", *COMMAND)
    flags = ("--model", pocket_folder, "--data-dir", tmp_path)
    async with server_process(*flags, command=limited) as server:
        assert resource.prlimit(server.pid, resource.RLIMIT_NOFILE)[0] >= 1024


async def test_any_bytes_give_events_or_a_request_error():
    dice = random.Random(0)
    events = [Event("a", {"text": "é\n"}, b"\n\0"), Event("b", {}), Event("c", {"n": 1}, b"x" * 99)]

    async def read_all(content):
        reader, found = asyncio.StreamReader(limit=1024), []
        reader.feed_data(content)
        reader.feed_eof()
        while event := await wire.read_event(reader, 1024):
            found.append(event)
        return found

    assert await read_all(wire.encode(*events)) == events
    refused = 0
    for _ in range(2000):
        content = bytearray(wire.encode(*events))
        at = dice.randrange(len(content))
        content[at : at + dice.randrange(4)] = dice.choices(
            b'{}[]",:-09e.\n\xff', k=dice.randrange(3)
        )
        try:
            await read_all(bytes(content))
        except RequestError:
            refused += 1
    assert 500 < refused < 2000
