import asyncio

import pytest
from wyoming.event import Event, async_read_event, async_write_event

from tests.announce.support import LONG
from tests.support.satellite import SoundService, real_satellite
from tests.support.server import until


async def hold(satellite):
    """Take the satellite as Home Assistant does; it answers only if that worked."""
    reader, writer = await asyncio.open_connection("127.0.0.1", satellite.port)
    for kind in "run-satellite", "describe":
        await async_write_event(Event(kind), writer)
    while (await asyncio.wait_for(async_read_event(reader), 30)).type != "info":
        pass
    return writer


async def test_a_held_satellite_is_never_done_and_a_free_one_is_left_free(start, tmp_path):
    async with real_satellite(tmp_path) as satellite:
        home = await start(target={"den": satellite.address}, target_timeout=1)
        await home.submit("One")
        assert (await home.outcome("Two")).status == "done"
        expected = await home.pcm("One") + await home.pcm("Two")
        await until(lambda: satellite.heard() == expected)

        holder = await hold(satellite)
        for text in "Short", LONG:
            event = await home.outcome(text)
            assert event.status == "failed"
            assert "another program holds it" in event.reason
            assert "assist_satellite" in event.reason
        assert satellite.heard() == expected
        holder.close()


async def test_a_target_that_says_nothing_times_out_alone(start, den):
    async with SoundService(confirms=False) as mute:
        home = await start(target={"mute": mute.address, "den": den.address}, target_timeout=0.8)
        key = await home.submit("One")
        await home.outcome("Two", "den")
        assert len(den.heard()) == 2
        assert "never confirmed" in (await home.finals(key, 2))["mute"].reason


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"", "closed the connection"),
        (b"HTTP/1.1 400 Bad Request\r\n", "does not speak Wyoming"),
        (b"[1]\n", "does not speak Wyoming"),
        (b'{"type": "info", "data_length": "x"}\n', "does not speak Wyoming"),
        (b'{"type": "info", "payload_length": 4000000000}\n', "too large"),
        (b'{"type": "error", "data": {"text": "No device"}}\n', "No device"),
    ],
)
async def test_a_wrong_answer_fails_with_its_cause(start, reply, cause):
    async def answer(reader, writer):
        writer.write(reply)
        writer.write_eof()
        await asyncio.gather(reader.read(), return_exceptions=True)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        home = await start(target={"den": f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}"})
        event = await home.outcome(LONG)
    assert (event.status, event.code) == ("failed", "target_failed")
    assert cause in event.reason
