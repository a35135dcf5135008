"""What users stored with release 1.0.0 opens, whole. `record.py` says how it was made."""

import json
import shutil
import tomllib

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.release import observe
from tests.release.program import RECORDED, Program, differences, fetch
from tests.release.record import DATA, WAITING, qwen_model, server_flags
from tests.support.broker import Broker
from tests.support.commands import run_command

STORED = json.loads((RECORDED / "stored.json").read_text())


@pytest.fixture
def data(tmp_path):
    yield shutil.copytree(DATA, tmp_path / "data")
    users_own = "voices/*", "designs/*", "chimes/*", "lexicon.txt", "jobs/1/audio.wav"
    for file in (file for pattern in users_own for file in DATA.glob(pattern)):
        assert (tmp_path / "data" / file.relative_to(DATA)).read_bytes() == file.read_bytes()


def command(*arguments):
    outcome = run_command(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


async def test_a_server_takes_over_the_folder_and_its_journal(data, pocket_folder, tmp_path):
    async with (
        Broker(tmp_path) as broker,
        broker.watcher() as watcher,
        Program().serving(*server_flags(pocket_folder, data, broker)) as server,
    ):
        await watcher.event(id="playing", target="Living Room", status="cancelled")
        await watcher.event(id="waiting", target="kitchen", status="done")
        await watcher.publish("pockettts/say", WAITING | {"id": "anew"})
        await watcher.event(id="anew", status="done")
        restored, anew = watcher.payloads("house/kitchen")
        assert restored == anew  # So its text, voice, speed, volume and chime were all kept.

        own = [voice for voice in STORED["voices"]["voices"] if voice["stored"]]
        for voice in own:
            speech = {"input": "Hi.", "voice": voice["id"], "response_format": "pcm"}
            assert any(await fetch(server, "POST", "/v1/audio/speech", json=speech))
        wanted = STORED | {"voices": STORED["voices"] | {"voices": own}}
        wanted = json.loads(json.dumps(wanted), object_hook=without("preview_text", "zeroconf"))
        shown = await observe.home(server)
        assert list(differences(wanted, shown)) == []
        assert not shown["lexicon"]["problems"]

        audio = await fetch(server, "GET", f"{observe.JOBS}/1/audio")
        assert audio == (DATA / "jobs" / "1" / "audio.wav").read_bytes()
        assert (await fetch(server, "POST", observe.JOBS, json={"input": "Hi."}))["job_id"] == "3"

    flags = "--model", pocket_folder, "--data-dir", data, "--precision", "float"
    Program().run("voices", "export", "state", "-o", tmp_path / "again.safetensors", *flags)
    again = load_file(tmp_path / "again.safetensors")
    np.testing.assert_equal(again, load_file(DATA / "voices" / "state.safetensors"))


def without(*keys):
    return lambda table: {key: value for key, value in table.items() if key not in keys}


async def test_home_assistant_knows_the_server_by_the_same_name(data):
    assert await Program().zeroconf_name(data) == STORED["zeroconf"]


def test_a_designed_voice_keeps_its_anchor_and_a_clone_prompt_is_a_voice(data, tmp_path):
    [anchor] = (data / "designs").iterdir()
    before = anchor.stat()
    flags = "--data-dir", data, "--model", qwen_model("VoiceDesign")
    command("voices", "preview", "guide", "--text", "Hi.", "-o", tmp_path / "guide.wav", *flags)
    assert list((data / "designs").iterdir()) == [anchor]
    # Using it marks it as used; making it again would replace the file.
    assert anchor.stat().st_mtime_ns > before.st_mtime_ns
    assert anchor.stat().st_ino == before.st_ino

    listing = command("voices", "--json", *flags, "--model", qwen_model("Base")).json
    voices = {voice["name"]: voice for voice in listing["voices"]}
    assert voices["prompt"]["model"] == qwen_model("Base").name
    details = tomllib.loads((DATA / "voices" / "guide.toml").read_text())
    assert voices["guide"]["details"] == without("version")(details)


def test_a_settings_file_with_every_setting_is_taken(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "share").mkdir()
    (tmp_path / "share" / "lexicon.txt").write_text("Siobhan = shiv awn\n")
    settings = RECORDED / "settings.toml"
    assert "WARNING" not in command("cache", "clear", "--config", settings).err
    spoken = Program().run("normalize", "--config", settings, text=b"Ask Siobhan.")
    assert spoken == b"Ask shiv awn.\n"
