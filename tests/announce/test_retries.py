"""A speaker that cannot take a message just now."""

import pytest

from tests.announce.home_assistant.mock import ANNOUNCE, PLAY
from tests.announce.support import LONG, open_home
from tests.support.satellite import SoundService
from tests.support.server import until
from tests.support.tools import free_port

SATELLITE = "assist_satellite.hall"
QUEUE = "wyoming_pockettts.announce.queue"


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(f"{QUEUE}.AWAY_SECONDS", 60)
    monkeypatch.setattr(f"{QUEUE}.LINK_DOWN_SECONDS", 60)


@pytest.fixture
async def home(start, ha):
    ha.add(SATELLITE, 1)
    return await start(**ha.settings)


async def is_kept_waiting(home, key):
    await until(lambda: any(e.id == key and e.status == "queued" and e.code for e in home.events))


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("state", ["responding", "listening", "unavailable"])
async def test_messages_wait_for_a_speaker_and_keep_their_order(home, ha, state):
    await home.outcome("Zero")
    ha.states[SATELLITE]["state"] = state
    first, second = [await home.submit(text, target=SATELLITE) for text in ("One", "Two")]
    await is_kept_waiting(home, first)
    assert all(row.reason for row in home.announcer.rows() if row.open)
    ha.states[SATELLITE]["state"] = "idle"
    await home.final(second)
    assert [pcm for _, pcm in ha.played] == [await home.pcm(t) for t in ("Zero", "One", "Two")]
    assert home.statuses(first) == ["queued", "queued", "playing", "done"]


@pytest.mark.usefixtures("patient")
async def test_a_refusal_is_followed_by_another_try(home, ha):
    ha.failing += ["announce"] * 2
    assert (await home.outcome("Hi")).status == "done"
    assert len(ha.played) == 1


async def test_an_alarm_is_tried_twice_even_on_a_speaker_that_was_given_up(home, ha):
    ha.failing = ["announce"] * 1000
    for priority in "normal", "urgent":
        assert (await home.outcome({"text": "Hi", "priority": priority})).status == "failed"
    ha.failing = ["announce"]
    assert (await home.outcome({"text": "Fire", "priority": "urgent"})).status == "done"


@pytest.mark.usefixtures("patient")
async def test_a_player_that_plays_on_without_home_assistant_does_not_say_it_twice(start, ha):
    ha.add(player := "media_player.den", PLAY | ANNOUNCE, pl="music_assistant")
    ha.blocking.add(player)
    ha.may_finish.clear()
    home = await start(**ha.settings)
    key = await home.submit("Tea [pause 2s] now", target=player)
    await until(lambda: ha.played)
    await ha.drop_sockets()
    await until(lambda: len(home.statuses(key)) > 2)
    assert (home.statuses(key), len(ha.played)) == (["queued", "playing", "done"], 1)


async def test_what_waited_through_a_restart_has_its_rooms_volume(make_settings, ha):
    ha.add_area("den", "Den")
    ha.add(player := "media_player.den", PLAY | ANNOUNCE, pl="sonos", ai="den")
    settings = make_settings(**ha.settings, speaker_volume={"all": 0.9, "den": 0.2})
    async with open_home(settings) as home:
        await home.announcer.halt()
        key = await home.submit("Tea", target=player)
    async with open_home(settings) as home:
        await home.final(key)
    assert ha.called("play_media", "extra") == [{"volume": 20}]


async def test_a_busy_speaker_is_waited_for_until_the_message_expires(home, ha, monkeypatch):
    monkeypatch.setattr(f"{QUEUE}.AWAY_SECONDS", 0)
    await home.outcome("Warm")
    ha.states[SATELLITE]["state"] = "listening"
    key = await home.submit({"text": "Warm", "expires": 1})
    end = await home.final(key)
    why = next(event.reason for event in home.events if event.id == key and event.code)
    assert end.status == "expired"
    assert why in end.reason


async def test_an_alarm_does_not_wait_behind_a_message_that_waits(home, ha):
    ha.states[SATELLITE]["state"] = "listening"
    await is_kept_waiting(home, await home.submit("Tea"))
    assert (await home.outcome({"text": "Fire", "priority": "urgent"})).status == "done"
    assert ha.played[0][1] == await home.pcm("Fire")


async def test_a_dead_speaker_keeps_no_messages_and_nobody_waiting(start, monkeypatch):
    port = free_port()
    home = await start(target={"shed": f"tcp://127.0.0.1:{port}"})
    ends = [await home.final(key) for key in [await home.submit(f"Old {n}") for n in range(3)]]
    assert {(end.status, end.code) for end in ends} == {("failed", "target_failed")}
    later = await home.outcome("Later")
    assert home.statuses(later.id) == ["queued", "failed"]

    async with SoundService(port=port) as shed:
        await home.outcome("Back")
        assert shed.heard() == [await home.pcm("Back")]
    monkeypatch.setattr(f"{QUEUE}.AWAY_SECONDS", 60)
    await is_kept_waiting(home, await home.submit("It has worked, so it is waited for again"))


@pytest.mark.usefixtures("patient")
async def test_a_speaker_that_has_long_been_unavailable_is_not_waited_for(home, ha):
    since = dict.fromkeys(("last_changed", "last_updated"), "2020-01-01T00:00:00+00:00")
    ha.states[SATELLITE] |= {"state": "unavailable", **since}
    assert "unavailable" in (await home.outcome("Hi", SATELLITE)).reason


@pytest.mark.usefixtures("patient")
async def test_a_doorbell_rings_again_while_the_first_waits_for_a_dead_speaker(start, den):
    home = await start(target={"den": den.address, "shed": f"tcp://127.0.0.1:{free_port()}"})
    ring = {"text": "Door", "id": "bell"}
    await home.submit(ring)
    await home.reaches("bell", "done", "den")
    await is_kept_waiting(home, "bell")
    await home.submit(ring)
    await until(lambda: home.statuses("bell", "den").count("done") == 2)
    assert "duplicate" in home.statuses("bell", "shed")


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("restart", [False, True])
async def test_a_message_waits_until_home_assistant_has_listed_its_speakers(
    make_settings, ha, restart
):
    ha.add_area("hall", "Hall", "device")
    ha.add(SATELLITE, 1, di="device")
    ha.up, settings = False, make_settings(**ha.settings)
    async with open_home(settings) as home:
        await home.submit({"text": "Early", "id": "early", "area_id": "hall"})
        await home.submit({"text": LONG, "id": "stopped"})
        assert await home.stop(id="stopped") == 1
        if not restart:
            ha.up = True
            end = await home.final("early")
    if restart:
        ha.up = True
        async with open_home(settings) as home:
            end = await home.final("early")
    assert [(each.target, each.status) for each in end.outcomes] == [(SATELLITE, "done")]
    assert len(ha.played) == 1


async def test_a_home_assistant_that_stays_away_is_given_up(start, ha):
    ha.up = False
    home = await start(**ha.settings)
    end = await home.outcome({"text": "Hi", "targets": "hall"})
    assert (end.status, end.finished) == ("failed", True)
    assert "Home Assistant" in end.reason
