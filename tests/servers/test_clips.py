import asyncio
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest

from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.home_assistant.clips import MAX_KEPT_CLIPS, Clips
from wyoming_pockettts.servers.clips import serving_clips
from wyoming_pockettts.settings.live import LiveSettings

WAV = bytes(range(256)) * 1000


@pytest.fixture
def serving(make_settings):
    @asynccontextmanager
    async def serve(**changes):
        access = {"ha_url": "http://127.0.0.1:1", "ha_token": "t", "clip_address": "127.0.0.1:0"}
        settings = make_settings(**access | changes)
        clips = Clips(LiveSettings(settings))
        async with serving_clips(settings, clips) as port:
            with clips.offer(WAV) as clip:
                clip.url = f"{await clips.base_url()}/{clip.name}"
                yield port, clips, clip

    return serve


@pytest.mark.parametrize(
    ("wanted", "status", "body", "content_range"),
    [
        ("", 200, WAV, None),
        ("bytes=0-", 206, WAV, "bytes 0-255999/256000"),
        ("bytes=10-19", 206, WAV[10:20], "bytes 10-19/256000"),
        ("bytes=-5", 206, WAV[-5:], "bytes 255995-255999/256000"),
        ("bytes=255990-999999", 206, WAV[-10:], "bytes 255990-255999/256000"),
        ("bytes=256000-", 416, None, "bytes */256000"),
        ("bytes=1-2,5-6", 200, WAV, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_ranges(serving, wanted, status, body, content_range):
    headers = {"Range": wanted} if wanted else {}
    async with serving() as (_, _, clip), aiohttp.request("GET", clip.url, headers=headers) as got:
        assert (got.status, got.headers.get("Content-Range")) == (status, content_range)
        assert body is None or (got.content_type, await got.read()) == ("audio/wav", body)


async def test_head_describes_the_clip_but_is_not_a_fetch(serving):
    async with serving() as (_, _, clip), aiohttp.request("HEAD", clip.url) as got:
        assert (got.content_length, got.content_type) == (len(WAV), "audio/wav")
        assert (got.headers["Accept-Ranges"], await got.read()) == ("bytes", b"")
        assert not clip.fetched.is_set()


async def test_nothing_else_is_served(serving):
    async with serving() as (port, _, clip):
        base = f"http://127.0.0.1:{port}"
        for method, url, status in [
            ("GET", base, 404),
            ("GET", f"{base}/{'0' * 32}.wav", 404),
            ("POST", clip.url, 405),
        ]:
            async with aiohttp.request(method, url) as got:
                assert got.status == status


async def test_idle_connections_cannot_keep_a_speaker_out(serving):
    async with serving(max_connections=3) as (port, _, clip):
        idle = [await asyncio.open_connection("127.0.0.1", port) for _ in range(10)]
        async with aiohttp.request("GET", clip.url) as got:
            assert await got.read() == WAV
        await asyncio.wait_for(asyncio.gather(idle[0][0].read(), return_exceptions=True), 30)
        for _, writer in idle:
            writer.close()


async def test_the_public_url_can_be_set(serving):
    async with serving(clip_url="https://speech.example.org/clips/") as (_, _, clip):
        assert clip.url == f"https://speech.example.org/clips/{clip.name}"


async def test_only_so_many_finished_clips_are_kept(serving):
    async with serving() as (_, clips, playing):
        names = []
        for _ in range(200):
            with clips.offer(b"audio") as clip:
                names.append(clip.name)
        assert sum(bool(clips.get(name)) for name in names) == MAX_KEPT_CLIPS
        assert clips.get(playing.name)


async def test_a_port_in_use_gets_one_clear_line(serving):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(SettingsError, match=r"in use.*--clip-address"):
            async with serving(clip_address=address):
                pass
