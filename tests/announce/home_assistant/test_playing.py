import asyncio
import time
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest

from tests.announce.home_assistant.mock import ANNOUNCE, MUTE, PLAY, STOP, VOLUME
from tests.announce.support import LONG, open_home
from tests.support.server import until
from tests.support.tools import free_port
from wyoming_pockettts.announce.targets.base import (
    LinkDownError,
    MutedError,
    NotNowError,
    SpeakerBusyError,
    TargetError,
)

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


def ago(seconds):
    return (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()


@pytest.mark.parametrize(
    ("entity", "kind", "cause"),
    [
        ("media_player.typo", TargetError, "has no entity"),
        ("assist_satellite.old", TargetError, "cannot play"),
        ("media_player.echo", TargetError, "cannot play"),
        ("media_player.muted", MutedError, "is muted"),
        ("media_player.silent", MutedError, "turn it up"),
        ("media_player.unplugged", NotNowError, "is unavailable"),
        (PLAYER, NotNowError, "--clip-url"),
        (SATELLITE, NotNowError, "--clip-url"),
    ],
)
async def test_what_home_assistant_would_call_success_is_a_failure(start, ha, entity, kind, cause):
    ha.add("media_player.unplugged", PLAY, state="unavailable")
    ha.add("assist_satellite.old", 0)
    ha.add("media_player.echo", PLAY, pl="alexa_devices")
    ha.add("media_player.muted", PLAY | MUTE, attributes={"is_volume_muted": True})
    ha.add("media_player.silent", PLAY | VOLUME, attributes={"volume_level": 0})
    ha.deaf = {PLAYER, SATELLITE}
    home = await start(**ha.settings, target_timeout=1)
    with pytest.raises(TargetError, match=cause) as raised:
        await home.try_once(entity)
    assert raised.type is kind


@pytest.mark.parametrize(("wrong", "kind"), [("ha_token", TargetError), ("ha_url", LinkDownError)])
async def test_wrong_access_is_named_and_the_token_is_not(start, ha, wrong, kind, caplog):
    value = {"ha_token": "wrong-token", "ha_url": f"http://127.0.0.1:{free_port()}"}[wrong]
    settings = ha.settings | {wrong: value}
    home = await start(**settings)
    with pytest.raises(TargetError) as raised:
        await home.try_once(PLAYER)
    assert (raised.type, raised.value.setting) == (kind, wrong)
    assert [problem.setting for problem in home.problems.of("home_assistant")] == [wrong]
    assert settings["ha_token"] not in caplog.text


@pytest.mark.parametrize(("entity", "action"), [(PLAYER, "play_media"), (SATELLITE, "announce")])
async def test_a_refusal_is_worth_another_try_and_has_its_reason(start, ha, entity, action):
    ha.failing = [action]
    home = await start(**ha.settings)
    with pytest.raises(NotNowError, match="The device said no"):
        await home.try_once(entity)
    await home.try_once(entity)
    assert len(ha.played) == 1


async def test_a_satellite_that_says_finished_before_it_connects_is_heard(start, ha):
    ha.fetch_delay[SATELLITE] = 0.3
    home = await start(**ha.settings)
    began = time.monotonic()
    await home.try_once(SATELLITE, text="Hi")
    [(_, pcm)] = ha.played
    assert time.monotonic() - began > 0.3 + len(pcm) / 48000
    assert ha.called("announce", "message") == ["Hi"]


async def test_a_player_that_goes_away_half_way_has_not_said_it(start, ha):
    home = await start(**ha.settings)
    trying = asyncio.create_task(home.try_once(PLAYER, LONG))
    await until(lambda: ha.played)
    ha.states[PLAYER] |= {"state": "unavailable", "last_updated": ago(100)}
    with pytest.raises(NotNowError, match="unavailable") as raised:
        await trying
    assert raised.value.away_for >= 100


async def test_a_player_that_is_found_gone_only_after_the_clips_end_has_not_said_it(
    start, ha, monkeypatch
):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.playing.POLL_SECONDS", 600)
    home = await start(**ha.settings)
    trying = asyncio.create_task(home.try_once(PLAYER))
    await until(lambda: ha.played)
    ha.states[PLAYER] |= {"state": "unavailable", "last_updated": ago(100)}
    with pytest.raises(NotNowError, match="unavailable"):
        await trying


async def test_a_satellite_cannot_be_stopped_and_the_event_says_so(start, ha):
    ha.may_finish.clear()
    home = await start(**ha.settings)
    playing, waiting = [await home.submit(text, target=SATELLITE) for text in ("One", "Two")]
    await until(lambda: ha.played)
    assert await home.stop() == 2
    assert "cannot be stopped" in (await home.final(playing)).reason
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


@pytest.mark.parametrize("entity", [SATELLITE, "media_player.pe"])
async def test_only_an_alarm_cuts_a_conversation_unless_it_is_stuck(start, ha, entity):
    ha.add(SATELLITE, 1, state="listening", di="pe")
    ha.add("media_player.pe", PLAY | ANNOUNCE, di="pe")
    home = await start(**ha.settings)
    with pytest.raises(SpeakerBusyError):
        await home.try_once(entity)
    assert not ha.calls
    await home.try_once(entity, urgent=True)
    ha.states[SATELLITE] |= {"state": "listening", "last_updated": ago(121)}
    await home.try_once(entity)
    assert len(ha.played) == 2


async def test_an_alarm_asks_only_once_during_another_programs_announcement(start, ha):
    ha.states[SATELLITE] |= {"state": "responding", "last_updated": ago(1)}
    home = await start(**ha.settings)
    for _ in range(3):
        with pytest.raises(SpeakerBusyError):
            await home.try_once(SATELLITE, urgent=True)
    assert len(ha.calls) == 1


async def test_a_player_that_says_home_assistants_own_speech_is_busy(start, ha):
    speech = {"media_content_id": "http://home.example/api/tts_proxy/abc.mp3"}
    ha.add(PLAYER, PLAY | STOP, state="playing", attributes=speech)
    home = await start(**ha.settings)
    with pytest.raises(SpeakerBusyError):
        await home.try_once(PLAYER)
    await home.try_once(PLAYER, urgent=True)
    assert len(ha.called("play_media", "entity_id")) == 1, "and that speech is not started again"


async def test_the_clips_address_may_be_learned_late(start, ha):
    home = await start(**ha.settings)
    await home.live.add_found({"clip_url": f"http://localhost:{home.clip_port}"})
    await home.try_once(SATELLITE)
    assert ha.called("announce", "media_id")[0].startswith("http://localhost:")


async def test_the_clips_address_expires(start, ha, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.clips.KEEP_SECONDS", 0.01)
    home = await start(**ha.settings)
    await home.outcome("Hi")
    await home.outcome("Hi")
    first, second = (fields["media_id"] for _, fields in ha.calls)
    assert first != second
    await until(lambda: not home.players.clips.get(first.rpartition("/")[2]))
    async with aiohttp.request("GET", first) as response:
        assert response.status == 404


async def test_shutdown_does_not_wait_for_a_satellite(make_settings, ha):
    ha.may_finish.clear()
    async with asyncio.timeout(8), open_home(make_settings(**ha.settings)) as home:
        key = await home.submit(LONG)
        await until(lambda: ha.played)
    assert home.statuses(key) == ["queued", "playing", "cancelled"]


async def test_an_alarm_reaches_a_rooms_chosen_player_and_a_dead_groups_members(start, ha):
    receiver, member, group = "media_player.amp", "media_player.one", "media_player.both"
    ha.add_area("den", "Den")
    ha.add(receiver, PLAY, device_class="receiver", ai="den")
    ha.add(member, PLAY | ANNOUNCE)
    members = {"mass_player_type": "group", "group_members": [member]}
    ha.add(group, PLAY | ANNOUNCE, state="unavailable", attributes=members, pl="music_assistant")
    home = await start(**ha.settings | {"target": {"both": group}}, room_speaker={"den": receiver})
    assert {receiver, member} <= set(await home.rooms(priority="urgent"))


async def test_players_that_are_joined_get_one_clip_through_their_leader(start, ha):
    joined = ["media_player.leader", "media_player.follower"]
    for name in joined:
        now = {"group_members": joined, "volume_level": 0.2}
        ha.add(name, PLAY | STOP | VOLUME, attributes=now, pl="bluesound")
    ha.deaf = {joined[1]}
    home = await start(**ha.settings)
    text = "This goes on and on for a moment."
    key = await home.submit({"text": text, "targets": joined, "speaker_volume": 0.6})
    assert {event.status for event in (await home.finals(key, 2)).values()} == {"done"}
    assert ha.played == [(joined[0], await home.pcm(text))]
    assert sorted(ha.called("volume_set", "volume_level")) == [0.2, 0.2, 0.6, 0.6]

    first = asyncio.create_task(home.try_once(joined[1], LONG))
    await until(lambda: len(ha.played) == 2)
    with pytest.raises(SpeakerBusyError):
        await home.try_once(joined[0])
    first.cancel()
