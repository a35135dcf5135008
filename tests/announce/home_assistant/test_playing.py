import asyncio
import time

import aiohttp
import pytest

from tests.announce.home_assistant.mock import ANNOUNCE, PLAY, STOP
from tests.announce.support import LONG, open_home
from tests.support.server import until
from tests.support.tools import free_port

SATELLITE, PLAYER = "assist_satellite.den", "media_player.den"


@pytest.fixture(autouse=True)
def speakers(ha):
    ha.add(SATELLITE, 1)
    ha.add(PLAYER, PLAY | STOP)


async def test_both_kinds_play_the_clip(start, ha):
    home = await start(**ha.settings)
    began = time.monotonic()
    key = await home.submit({"text": "Dinner is ready", "targets": [SATELLITE, PLAYER]})
    assert {event.status for event in (await home.finals(key, 2)).values()} == {"done"}
    pcm = await home.pcm("Dinner is ready")
    assert time.monotonic() - began > len(pcm) / 48000
    assert sorted(ha.played) == [(SATELLITE, pcm), (PLAYER, pcm)]
    calls = dict(ha.calls)
    assert calls["announce"]["preannounce"] is False
    assert calls["play_media"]["announce"] is True


@pytest.mark.parametrize(
    ("entity", "cause"),
    [
        ("media_player.typo", "has no entity"),
        ("media_player.unplugged", "is unavailable"),
        ("assist_satellite.old", "cannot play"),
        (PLAYER, "--clip-url"),
        (SATELLITE, "--clip-url"),
    ],
)
async def test_what_home_assistant_would_call_success_is_a_failure(start, ha, entity, cause):
    ha.add("media_player.unplugged", PLAY, state="unavailable")
    ha.add("assist_satellite.old", 0)
    ha.deaf = {PLAYER, SATELLITE}
    home = await start(**ha.settings, target_timeout=0.7)
    event = await home.outcome("Hi", entity)
    assert event.status == "failed"
    assert cause in event.reason


@pytest.mark.parametrize("wrong", ["ha_token", "ha_url"])
async def test_wrong_access_is_named_and_the_token_is_not(start, ha, wrong, caplog):
    value = {"ha_token": "wrong-token", "ha_url": f"http://127.0.0.1:{free_port()}"}[wrong]
    settings = ha.settings | {wrong: value}
    home = await start(**settings)
    assert "--" + wrong.replace("_", "-") in (await home.outcome("Hi", PLAYER)).reason
    assert settings["ha_token"] not in caplog.text


async def test_a_satellite_cannot_be_stopped_and_the_event_says_so(start, ha):
    ha.may_finish.clear()
    home = await start(**ha.settings)
    playing, waiting = [await home.submit(text, target=SATELLITE) for text in ("One", "Two")]
    await until(lambda: ha.played)
    assert await home.stop() == 2
    assert "cannot be stopped" in (await home.final(playing)).reason
    assert "queue is cleared" in (await home.final(playing)).reason
    assert home.target(SATELLITE).speaking

    later = await home.submit("Three", target=SATELLITE)
    ha.may_finish.set()
    await home.final(later)
    assert [pcm for _, pcm in ha.played] == [await home.pcm("One"), await home.pcm("Three")]
    assert home.statuses(playing) == ["queued", "playing", "cancelled"]
    assert home.statuses(waiting) == ["queued", "cancelled"]


async def test_an_urgent_one_is_next_where_it_cannot_interrupt(start, ha):
    ha.may_finish.clear()
    home = await start(**ha.settings)
    await home.submit("One")
    last = await home.submit("Two")
    await until(lambda: ha.played)
    await home.submit({"text": "Fire", "priority": "urgent"})
    ha.may_finish.set()
    await home.final(last)
    assert [pcm for _, pcm in ha.played] == [await home.pcm(t) for t in ("One", "Fire", "Two")]


@pytest.mark.parametrize(("features", "stopped"), [(STOP, True), (STOP | ANNOUNCE, False)])
async def test_stop_reaches_a_player_unless_it_would_end_the_music(start, ha, features, stopped):
    ha.add(PLAYER, PLAY | features)
    home = await start(**ha.settings)
    key = await home.submit(LONG, target=PLAYER)
    await until(lambda: ha.played)
    await home.stop(target=PLAYER)
    assert ("cannot be stopped" not in (await home.final(key)).reason) == stopped
    assert ("media_stop" in dict(ha.calls)) == stopped


async def test_a_conversation_is_not_cut_off(start, ha):
    ha.states[SATELLITE]["state"] = "listening"
    home = await start(**ha.settings)
    key = await home.submit("Hi")
    await until(lambda: ha.reads >= 2)
    assert not ha.calls
    ha.states[SATELLITE]["state"] = "idle"
    assert (await home.final(key)).status == "done"


async def test_the_clips_address_expires(start, ha, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.clips.KEEP_SECONDS", 0.01)
    home = await start(**ha.settings)
    await home.outcome("Hi")
    await home.outcome("Hi")
    first, second = (fields["media_id"] for _, fields in ha.calls)
    assert first != second
    await until(lambda: not home.announcer.clips.get(first.rpartition("/")[2]))
    async with aiohttp.request("GET", first) as response:
        assert response.status == 404


async def test_shutdown_does_not_wait_for_a_satellite(make_settings, ha):
    ha.may_finish.clear()
    async with asyncio.timeout(8), open_home(make_settings(**ha.settings)) as home:
        key = await home.submit(LONG)
        await until(lambda: ha.played)
    assert home.statuses(key) == ["queued", "playing", "cancelled"]


async def test_an_alarm_waits_for_a_home_assistant_that_restarts(start, ha):
    home = await start(**ha.settings)
    await until(lambda: home.announcer.targets_complete)
    ha.up, ha.states[PLAYER]["state"] = False, "unavailable"
    key = await home.submit({"text": "Fire", "priority": "urgent"}, target=PLAYER)
    await until(lambda: ha.turned_away)
    ha.up = True
    await until(lambda: ha.reads or not home.announcer.is_open(key))
    ha.states[PLAYER]["state"] = "idle"
    assert (await home.final(key)).status == "done"


async def test_an_alarm_does_not_wait_for_good(start, ha, monkeypatch):
    alarm = {"text": "Fire", "priority": "urgent"}
    ha.states[PLAYER]["state"] = "unavailable"
    home = await start(**ha.settings)
    assert "is unavailable" in (await home.outcome(alarm, PLAYER)).reason
    monkeypatch.setattr("wyoming_pockettts.home_assistant.target._ALARM_WAIT_SECONDS", 0.1)
    ha.up = False
    assert "502" in (await home.outcome(alarm, PLAYER)).reason


@pytest.mark.parametrize(("entity", "action"), [(PLAYER, "play_media"), (SATELLITE, "announce")])
@pytest.mark.parametrize(("priority", "status"), [("urgent", "done"), ("normal", "failed")])
async def test_only_an_alarm_is_tried_twice(start, ha, entity, action, priority, status):
    ha.failing = [action]
    home = await start(**ha.settings)
    assert (await home.outcome({"text": "Hi", "priority": priority}, entity)).status == status


async def test_an_alarm_reaches_a_rooms_chosen_player_and_a_dead_groups_members(start, ha):
    receiver, member, group = "media_player.amp", "media_player.one", "media_player.both"
    ha.add_area("den", "Den")
    ha.add(receiver, PLAY, device_class="receiver", ai="den")
    ha.add(member, PLAY | ANNOUNCE)
    members = {"mass_player_type": "group", "group_members": [member]}
    ha.add(group, PLAY | ANNOUNCE, state="unavailable", attributes=members, pl="music_assistant")
    home = await start(**ha.settings | {"target": {"both": group}}, room_speaker={"den": receiver})
    assert {receiver, member} <= set(await home.rooms(priority="urgent"))
