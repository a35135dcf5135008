"""Writes 1.1.0/ by running that release. What it holds is never edited to make a test pass.

It runs inside that release, and uses the test helpers that came with it:

git worktree add ../released e827caa
PYTHONPATH=../released python -P tests/release/record_1_1_0.py
"""

import asyncio
import json
import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from tests.announce.home_assistant.mock import PLAY, STOP, TOKEN, VOLUME, MockHomeAssistant
from tests.release import observe
from tests.release.program import Program, fetch, finished
from tests.release.record import LEXICON, WAITING, server_flags, store_voices, write_sound
from tests.support.broker import Broker
from tests.support.server import until
from tests.support.standin import pocket_standin

RECORDED = Path(__file__).parent / "1.1.0"
SAY = "/v1/announcements"
SETTINGS = {
    "target": {"Küche": "mqtt:house/kueche", "Night": "group:Küche"},
    "quiet_hours": "22:00-07:00",
    "quiet_mode": "lower",
    "quiet_volume": 0.4,
    "alarm_volume": 0.9,
    "speaker_volume": {"Night": 0.3},
    "speaker_lead_in": {"Küche": 0.5},
    "listener": "off",
}


async def store_the_rest(old, model, data, broker, home):
    """The server is killed with an alarm playing at its own volume, and two messages held."""
    now = datetime.now().astimezone()
    quiet = f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"
    flags = "--quiet-hours", quiet, "--quiet-mode", "hold", "--sample-rate", 8000
    flags += "--ha-url", home.url, "--ha-token", TOKEN, "--clip-address", "127.0.0.1:0"
    (data / "chimes").mkdir()
    write_sound(data / "chimes" / "gong.wav", 0.1)
    write_sound(data / "chimes" / "Tür.wav", 0.2)
    async with old.serving(*server_flags(model, data, broker), *flags) as server:
        await fetch(server, "PUT", "/v1/lexicon", json={"text": LEXICON})
        await fetch(server, "PUT", "/v1/audio/default-voice", json={"voice": "night"})
        await fetch(server, "PATCH", "/v1/settings", json=SETTINGS)
        job = {"input": "Hi.", "speed": 4}
        for _ in range(2):
            await finished(server, await fetch(server, "POST", observe.JOBS, json=job))
        (RECORDED / "backup.zip").write_bytes(await fetch(server, "GET", "/v1/backup"))
        alarm = {"text": "Smoke in the hall. " * 30, "priority": "urgent"}
        for message in (
            WAITING | {"id": "waiting"},
            {"text": "Wash.", "id": "again", "targets": ["Night"], "expires": 4e9}
            | {"repeat": 2, "repeat_every": 60},
            alarm | {"id": "playing", "targets": ["media_player.den"]},
        ):
            await fetch(server, "POST", SAY, json=message)
        await until(lambda: home.played)
        journals = (data / "announcements").glob
        await until(lambda: any('"playing":["' in path.read_text() for path in journals("*.json")))


async def record(scratch):
    from wyoming_pockettts.engines.pocket import choice
    from wyoming_pockettts.settings import Settings

    old, model, data = Program(), pocket_standin(end_bias=-4.5), scratch / "data"
    shutil.rmtree(RECORDED, ignore_errors=True)
    RECORDED.mkdir()
    store_voices(old, model, data, scratch)
    # That release let a clone have the name of a preset.
    shutil.copy(write_sound(scratch / "anna.flac", 1.4), data / "voices")
    choice.remember(
        "en", choice.Choice("english_18m_2026-10", settled=True), Settings(data_dir=data)
    )
    async with Broker(scratch) as broker, MockHomeAssistant() as home:
        den = {"device_class": "speaker", "attributes": {"volume_level": 0.2}, "pl": "cast"}
        home.add("media_player.den", PLAY | STOP | VOLUME, **den)
        await store_the_rest(old, model, data, broker, home)
        name = await old.zeroconf_name(shutil.copytree(data, scratch / "copy"))
        shutil.copy(scratch / "copy" / "instance-id", data)
        # upgraded.json names the folders of the machine that records.
        made_again = shutil.ignore_patterns("cache", "uploads", "upgraded.json", "*.lock")
        shutil.copytree(data, RECORDED / "data", ignore=made_again)
        async with old.serving(*server_flags(model, data, broker)) as server:
            stored = await observe.home(server) | {"zeroconf": name}
            stored["settings"] = (await fetch(server, "GET", "/v1/settings"))["stored"]
    (RECORDED / "stored.json").write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(record(Path(folder)))
