import asyncio
import time
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from random import Random

import pytest

from tests.announce.home_assistant.mock import ANNOUNCE, PAUSE, PLAY, STOP, VOLUME
from tests.announce.support import LONG, open_home
from tests.support.server import until
from tests.support.tools import free_port
from wyoming_pockettts.announce.announcer import TargetInfo
from wyoming_pockettts.errors import NotFoundError


async def test_a_message_is_said_so_many_times_in_all(start, den):
    home = await start()
    key = await home.submit({"text": "Hi", "repeat": 3, "repeat_every": 0.4})
    assert (await home.final(key)).finished
    assert den.heard() == [await home.pcm("Hi")] * 3
    starts = [
        datetime.fromisoformat(e.time).timestamp() for e in home.events if e.status == "playing"
    ]
    assert all(later - earlier >= 0.39 for earlier, later in pairwise(starts))
    assert [e.repeats_left for e in home.events if e.status == "done"] == [2, 1, 0]


async def test_others_are_said_between_repeats_and_a_stop_ends_them(start, den):
    home = await start()
    await home.submit({"text": "Wash", "id": "wash", "repeat": 9, "repeat_every": 3600})
    assert (await home.outcome("Other")).status == "done"
    assert not home.target("den").speaking
    assert await home.stop(id="wash") == 1
    assert home.statuses("wash") == ["queued", "playing", "done", "queued", "cancelled"]
    assert [outcome.times_said for outcome in await home.outcomes("wash")] == [1]


async def test_nothing_starts_just_before_an_alarm_is_repeated(start, den):
    home = await start()
    await home.submit({"text": "Fire", "priority": "urgent", "repeat": 2, "repeat_every": 0.5})
    await home.outcome("Other")
    assert den.heard() == [await home.pcm(text) for text in ("Fire", "Fire", "Other")]


async def test_a_message_that_has_sounded_is_not_interrupted_and_said_again(start, ha, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.playing.START_UP_SECONDS", 1)
    ha.add("media_player.cast", PLAY | STOP)
    home = await start(**ha.settings)
    await home.submit("Hi", target="media_player.cast")
    await until(lambda: ha.played)
    await home.outcome({"text": "Door", "priority": "high"}, "media_player.cast")
    await until(lambda: not home.announcer.journal.open)
    assert [pcm for _, pcm in ha.played] == [await home.pcm("Hi"), await home.pcm("Door")]


async def test_a_dead_speaker_is_tried_each_time_and_a_wrong_message_once(start, den):
    home = await start(target={"den": den.address, "dead": f"tcp://127.0.0.1:{free_port()}"})
    often = {"text": "Hi", "repeat": 3, "repeat_every": 0.01}
    dead = await home.outcome(often, "dead")
    wrong = await home.outcome(often | {"text": "🙂"}, "den")
    assert [home.statuses(event.id).count("failed") for event in (dead, wrong)] == [3, 1]


async def test_a_time_of_expiry_ends_the_repeats(start, den, set_clock):
    home = await start()
    key = await home.submit(
        {"text": "Hi", "repeat": 9, "repeat_every": 99, "expires": time.time() + 60}
    )
    await home.reaches(key, "done")
    set_clock(61)
    assert ((await home.final(key)).status, len(den.heard())) == ("expired", 1)


async def test_repeats_go_on_after_a_restart(make_settings, den):
    settings = make_settings(target={"den": den.address})
    message = {"text": "One [pause 0.3s] two", "id": "a", "repeat": 3, "repeat_every": 0.05}
    async with open_home(settings) as home:
        await home.submit(message)
        await until(lambda: den.sounds)
    async with open_home(settings) as home:
        await home.final("a")
        assert len(den.sounds) == 3


@pytest.mark.parametrize("crash", [False, True])
async def test_repeats_do_not_begin_again_hours_later(make_settings, den, set_clock, crash):
    settings = make_settings(target={"den": den.address})
    async with open_home(settings) as home:
        path = home.announcer.journal.path
        await home.submit({"text": LONG, "id": "a", "priority": "urgent", "repeat": 10})
        await until(lambda: path.exists() and '"playing"' in path.read_text())
        at_the_crash = path.read_bytes()
    if crash:
        path.write_bytes(at_the_crash)
    set_clock(9 * 3600)
    async with open_home(settings) as home:
        assert [(event.status, event.finished) for event in home.events] == [("expired", True)]


@pytest.mark.parametrize("seed", range(3))
async def test_whatever_happens_each_message_ends_once_and_volumes_go_back(
    start, ha, den, monkeypatch, seed
):
    monkeypatch.setattr("wyoming_pockettts.announce.audio.PART_SECONDS", 0.4)
    monkeypatch.setattr("wyoming_pockettts.home_assistant.restoring._HOLD_SECONDS", 0.2)
    ha.add("assist_satellite.one", 1, di="pe")
    levels = {"media_player.pe": PLAY | ANNOUNCE, "media_player.cast": PLAY | STOP | PAUSE}
    for name, features in levels.items():
        ha.add(name, features | VOLUME, attributes={"volume_level": 0.2}, di=name.partition(".")[2])
    names = ["den", "assist_satellite.one", "media_player.cast", "attic"]
    home = await start(**ha.settings | {"target": {"den": den.address}}, quiet_mode="hold", speed=2)
    random, keys = Random(seed), []
    choices = {
        "text": ["Hi", "One here. Two here. Three here."],
        "priority": ["normal", "normal", "high", "urgent"],
        "speaker_volume": [None, 0.6],
        "expires": [None, 0.05],
        "repeat": [1, 1, 2],
        "repeat_every": [0.05],
    }
    for _ in range(30):
        if (draw := random.random()) < 0.55:
            fields = {field: random.choice(values) for field, values in choices.items()}
            keys.append(str(len(keys)))
            with suppress(NotFoundError):  # It may expire while the attic is looked for.
                await home.submit(fields | {"targets": random.sample(names, 2), "id": keys[-1]})
        elif draw < 0.9:
            await home.stop(random.choice([None, *keys[-2:]]), random.choice([None, *names[:3]]))
        else:
            home.announcer.quiet = not home.announcer.quiet
        await asyncio.sleep(random.random() / 15)  # Varies the moment, and orders nothing.
    await home.stop()
    await until(lambda: home.announcer.overall() == TargetInfo("all", "group", False, 0))
    for key in keys:
        await home.outcomes(key)
        events = [event for event in home.events if event.id == key]
        assert [event for event in events if event.finished] == events[-1:]
        assert len({event.target for event in events if event.final}) == 2
        assert sum(event.final for event in events) == len(events[-1].outcomes) == 2
        assert all(event.target == "attic" for event in events if event.status == "failed"), events
    await until(lambda: all(ha.attributes(name)["volume_level"] == 0.2 for name in levels))
