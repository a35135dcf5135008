import io

import pytest
import soundfile

from tests.servers.http.conftest import form
from tests.support.voice_files import recording


async def add(server, name, audio, status=200, **more):
    return await server.ask("POST", "/v1/chimes", status, data=form(name=name, audio=audio, **more))


async def seconds_of(server, name):
    return soundfile.info(io.BytesIO(await server.ask("GET", f"/v1/chimes/{name}"))).duration


async def test_a_chime_is_added_heard_replaced_when_asked_and_deleted(server):
    built_in = await seconds_of(server, "doorbell")
    await add(server, "Doorbell", recording(2), 409)
    listed = await add(server, "Doorbell", recording(2), replace="true")
    assert {"name": "doorbell", "stored": True} in listed["chimes"]
    assert await seconds_of(server, "doorbell") == pytest.approx(2, abs=0.01)
    await server.ask("DELETE", "/v1/chimes/doorbell")
    assert await seconds_of(server, "doorbell") == built_in
    await server.ask("DELETE", "/v1/chimes/doorbell", 404)
    await server.ask("GET", "/v1/chimes/absent", 404)


@pytest.mark.parametrize(
    ("name", "audio"),
    [("../gong", 1), (".gong", 1), ("", 1), ("gong.mp3", 1), ("gong", 31), ("gong", b"text")],
)
async def test_a_bad_name_or_file_stores_nothing(server, name, audio):
    await add(server, name, audio if isinstance(audio, bytes) else recording(audio), 400)
    assert not list(server.app.live.current.data_dir.rglob("*gong*"))
