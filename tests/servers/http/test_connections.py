import asyncio
import json

import pytest

from tests.servers.http.conftest import JOBS, post
from tests.support.server import PATIENCE, until
from wyoming_pockettts.compat.qts import whole_files

SPEECH = "/v1/audio/speech"
ENDLESS = post(
    SPEECH, json.dumps({"input": "On and on it goes. " * 1000, "response_format": "pcm"})
)


async def rest(reader):
    return await asyncio.wait_for(reader.read(), PATIENCE)


async def test_idle_connections_give_way_to_a_new_client(serve):
    server = await serve(max_connections=4)
    idle = [await server.connect(b"GET / HT") for _ in range(50)]
    assert await server.speak()
    for reader, _ in idle[:46]:
        await asyncio.gather(rest(reader), return_exceptions=True)
        assert reader.at_eof() or isinstance(reader.exception(), ConnectionResetError)


async def test_when_every_connection_is_at_work_the_refusal_names_the_limit(serve):
    server = await serve(max_connections=2)
    for _ in range(2):
        reader, writer = await server.connect(ENDLESS)
        assert b"200" in await reader.readline()
    assert "--max-connections" in (await server.speak(status=503))["error"]["message"]
    writer.transport.abort()
    await until(lambda: b"cancellations_total 1" in server.app.speech.metrics.render())
    assert await server.speak()


async def test_too_many_requests_are_told_to_come_back(serve):
    server = await serve(max_requests=1)
    reader, _ = await server.connect(ENDLESS)
    await reader.readline()
    async with server.client.post(server.url + SPEECH, json={"input": "Hi."}) as response:
        assert (response.status, response.headers["Retry-After"]) == (503, "1")


@pytest.mark.parametrize("sent", [b"", b"GET / HT", b"GET /health HTTP/1.1\r\nHost: [::1]\r\n\r\n"])
async def test_an_idle_connection_is_closed(serve, sent):
    reader, _ = await (await serve(idle_timeout=0.2)).connect(sent)
    assert (b"200 OK" in await rest(reader)) == sent.endswith(b"\n")


async def test_a_slow_answer_is_not_idleness(serve, gate):
    server = await serve(idle_timeout=0.2)
    speaking = asyncio.create_task(server.speak("A sentence that is long enough to be held."))
    await until(gate.reached.is_set)
    await rest((await server.connect())[0])
    gate.open()
    assert await speaking


async def test_a_body_that_stalls_times_out(serve):
    server = await serve(write_timeout=0.1)
    reader, _ = await server.connect(post(SPEECH, '{"input": "Hello."}')[:-5])
    assert b"408" in await reader.readline()


async def test_a_reader_that_takes_nothing_is_dropped_and_its_work_stops(serve, tone, caplog):
    server = await serve(write_timeout=0.2)
    await server.connect(ENDLESS)
    await server.poll("/metrics", lambda text: b"cancellations_total 1" in text)
    assert "read nothing" in caplog.text
    assert len(tone.utterances) < 500


async def test_whole_files_are_limited_singly_and_together(server, monkeypatch):
    def minutes(count):
        return {"text": '<break time="30s"/>' * 2 * count}

    monkeypatch.setattr(whole_files, "MAX_FILE_BYTES", 2**24)
    monkeypatch.setattr(whole_files, "MAX_HELD_BYTES", 2**24 + 2**20)
    assert "16 MiB" in (await server.ask("POST", SPEECH, 400, json=minutes(6)))["error"]["message"]
    unread = await server.client.post(server.url + SPEECH, json=minutes(5))
    assert "job" in (await server.ask("POST", SPEECH, 503, json=minutes(2)))["error"]["message"]
    assert len(await unread.read()) > 5 * 60 * 48_000
    await server.ask("POST", SPEECH, json=minutes(2))


@pytest.mark.parametrize("path", [SPEECH, JOBS, "/v1/audio/voices", "/v1/announcements"])
async def test_a_huge_length_is_refused_before_the_body(server, path):
    reader, _ = await server.connect(
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {2**32}\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n".encode()
    )
    assert b"413" in await reader.readline()


async def test_a_body_without_a_length_is_held_to_the_limit(server):
    async def chunks():
        for _ in range(40):
            yield b" " * 2**14

    assert "20,000" in (await server.ask("POST", SPEECH, 413, data=chunks()))["error"]["message"]


async def test_the_longest_text_fits_however_it_is_escaped(serve):
    server = await serve(max_text_chars=10_000)
    await server.speak("\N{GRINNING FACE}" * 10_000)


async def test_a_compressed_body_is_refused(server):
    await server.ask("POST", SPEECH, 415, json={"input": "Hello."}, compress="deflate")


async def test_a_line_with_no_end_is_refused(server):
    reader, _ = await server.connect(b"GET /" + b"a" * 20_000)
    assert b"400" in await reader.readline()


async def test_stopping_cuts_streams_at_once_and_leaves_no_task(serve):
    before = asyncio.all_tasks()
    server = await serve()
    reader, _ = await server.connect(ENDLESS)
    await reader.readline()
    await server.stack.aclose()
    with pytest.raises(ConnectionResetError):
        await rest(reader)
    assert asyncio.all_tasks() == before
