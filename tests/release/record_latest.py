"""Writes RELEASE/ by running this code. Once that is published, its recording is never changed.

python -m tests.release.record_latest RELEASE

1.1.0/ was written by this script as commit 47e3fd5 has it.
"""

import asyncio
import json
import shutil
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from tests.announce.home_assistant.mock import PLAY, STOP, TOKEN, VOLUME, MockHomeAssistant
from tests.release import observe
from tests.release.program import HERE, Program, fetch, finished
from tests.release.record import LEXICON, WAITING, server_flags, store_voices, write_sound
from tests.support.broker import Broker
from tests.support.server import until
from tests.support.standin import pocket_standin

SAY = "/v1/announcements"
PLAYING = '"status": "playing"'
SETTINGS = {
    "target": {"Küche": "mqtt:house/kueche", "Night": "group:Küche"},
    "quiet_hours": "22:00-07:00",
    "quiet_mode": "lower",
    "quiet_volume": 0.4,
    "quiet_room": ["kitchen", "Night"],
    "use_speaker": {"media_player.den": True},
    "alarm_volume": 0.9,
    "speaker_volume": {"Night": 0.3},
    "speaker_lead_in": {"Küche": 0.5},
    "listener": "off",
}


async def store_the_rest(old, model, data, broker, home):
    """Gives a backup. The server is killed with one message playing loudly, and two held."""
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
        backup = await fetch(server, "GET", "/v1/backup")
        loud = {"text": "Dinner is ready. " * 30, "speaker_volume": 0.9}
        for message in (
            WAITING | {"id": "waiting"},
            {"text": "Wash.", "id": "again", "targets": ["Night"], "expires": 4e9}
            | {"repeat": 2, "repeat_every": 60, "priority": "high", "token": "once"}
            | {"until": "light.lamp", "until_state": "on"},
            loud | {"id": "playing", "targets": ["media_player.den"]},
        ):
            await fetch(server, "POST", SAY, json=message)
        await until(lambda: home.played)
        journals = (data / "announcements").glob
        await until(lambda: any(PLAYING in path.read_text() for path in journals("*.json")))
    return backup


async def record(recorded, scratch):
    from wyoming_pockettts.engines.pocket import choice
    from wyoming_pockettts.settings import Settings

    old, model, data = Program(), pocket_standin(end_bias=-4.5), scratch / "data"
    shutil.rmtree(recorded, ignore_errors=True)
    recorded.mkdir()
    store_voices(old, model, data, scratch)
    # A preset has this name, so the voice is called otherwise.
    shutil.copy(write_sound(scratch / "anna.flac", 1.4), data / "voices")
    small = choice.SizeChoice("english_18m_2026-10", settled=True, machine="A small box")
    choice._remember("en", small, Settings(data_dir=data))  # noqa: SLF001
    async with Broker(scratch) as broker, MockHomeAssistant() as home:
        den = {"device_class": "speaker", "attributes": {"volume_level": 0.2}, "pl": "cast"}
        home.add("media_player.den", PLAY | STOP | VOLUME, **den)
        backup = await store_the_rest(old, model, data, broker, home)
        (recorded / "backup.zip").write_bytes(backup)
        name = await old.zeroconf_name(shutil.copytree(data, scratch / "copy"))
        shutil.copy(scratch / "copy" / "instance-id", data)
        made_again = shutil.ignore_patterns("cache", "uploads", "*.lock")
        shutil.copytree(data, recorded / "data", ignore=made_again)
        async with old.serving(*server_flags(model, data, broker)) as server:
            await fetch(
                server, "POST", "/v1/audio/speech", json={"input": "Hi.", "voice": "anna (own)"}
            )
            stored = await observe.home(server) | {"zeroconf": name}
            stored["settings"] = (await fetch(server, "GET", "/v1/settings"))["stored"]
    (recorded / "stored.json").write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(record(HERE / sys.argv[1], Path(folder)))
