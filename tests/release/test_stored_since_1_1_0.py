"""What users stored since release 1.1.0 opens, whole. `record_latest.py` says how it was made."""

import json
import shutil

import pytest

from tests.announce.home_assistant.mock import PLAY, STOP, TOKEN, VOLUME, MockHomeAssistant
from tests.release import observe
from tests.release.program import HERE, Program, differences, fetch
from tests.release.record import WAITING, server_flags
from tests.release.test_stored import without
from tests.support.broker import Broker
from tests.support.server import until

USERS_OWN = "voices/*", "chimes/*", "lexicon.txt"


@pytest.fixture(params=["1.1.0", "1.2.0"])
def recorded(request):
    return HERE / request.param


@pytest.fixture
def data(recorded, tmp_path):
    return shutil.copytree(recorded / "data", tmp_path / "data")


def stored_in(recorded):
    wording = without("preview_text", "cause", "cure", "where")  # It is ours, and may change.
    return json.loads((recorded / "stored.json").read_text(), object_hook=wording)


async def assert_whole(recorded, server, data, *patterns):
    stored = stored_in(recorded)
    own = [voice for voice in stored["voices"]["voices"] if voice["stored"]]
    for voice in own:
        speech = {"input": "Hi.", "voice": voice["id"], "response_format": "pcm"}
        assert any(await fetch(server, "POST", "/v1/audio/speech", json=speech))
    text = {"input": "Ask Siobhán in Rm 4.", "language": "en"}
    shown = {
        "voices": await fetch(server, "GET", "/v1/audio/voices"),
        "lexicon": await fetch(server, "GET", "/v1/lexicon"),
        "spoken": await fetch(server, "POST", "/v1/normalize", json=text),
        "chimes": (await fetch(server, "GET", "/v1/announcements/targets"))["chimes"],
        "settings": (settings := await fetch(server, "GET", "/v1/settings"))["stored"],
    }
    wanted = stored | {"voices": stored["voices"] | {"voices": own}}
    assert list(differences({part: wanted[part] for part in shown}, shown)) == []
    assert list(differences(without("listener")(stored["settings"]), settings["values"])) == []
    for file in (file for pattern in patterns for file in (recorded / "data").glob(pattern)):
        assert (data / file.relative_to(recorded / "data")).read_bytes() == file.read_bytes()


async def test_a_server_takes_over_the_folder_its_journal_and_a_volume(
    recorded, data, pocket_folder
):
    async with (
        Broker(data.parent) as broker,
        broker.watcher() as watcher,
        MockHomeAssistant() as ha,
    ):
        den = {"device_class": "speaker", "attributes": {"volume_level": 0.9}, "pl": "cast"}
        ha.add("media_player.den", PLAY | STOP | VOLUME, **den)
        access = "--ha-url", ha.url, "--ha-token", TOKEN, "--clip-address", "127.0.0.1:0"
        async with Program().serving(*server_flags(pocket_folder, data, broker), *access) as server:
            await watcher.event(id="playing", target="media_player.den", status="cancelled")
            await watcher.event(id="again", target="Küche", status="playing")
            await watcher.event(id="waiting", target="kitchen", status="done")
            await watcher.publish("pockettts/say", WAITING | {"id": "anew"})
            await watcher.event(id="anew", status="done")
            restored, anew = watcher.payloads("house/kitchen")
            assert len(restored) == len(anew)  # The stored quiet hours may begin between them.
            await until(lambda: ha.attributes("media_player.den")["volume_level"] == 0.2)
            await assert_whole(recorded, server, data, *USERS_OWN, "designs/*")
            for number, job in stored_in(recorded)["jobs"].items():
                shown = await fetch(server, "GET", f"{observe.JOBS}/{number}")
                assert list(differences(job, shown)) == []
                audio = await fetch(server, "GET", f"{observe.JOBS}/{number}/audio")
                assert audio == (recorded / "data" / "jobs" / number / "audio.wav").read_bytes()


async def test_its_backup_restores_on_a_new_server(recorded, pocket_folder, tmp_path):
    form = observe.form(backup=(recorded / "backup.zip").read_bytes(), replace="true")
    async with (
        Broker(tmp_path) as broker,
        Program().serving(*server_flags(pocket_folder, tmp_path / "new", broker)) as server,
    ):
        await fetch(server, "POST", "/v1/backup/restore", data=form)
        await assert_whole(recorded, server, tmp_path / "new", *USERS_OWN)


async def test_home_assistant_knows_the_server_by_the_same_name(recorded, data):
    assert await Program().zeroconf_name(data) == stored_in(recorded)["zeroconf"]
