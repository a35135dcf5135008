import asyncio
import json

import pytest

from tests.announce.home_assistant.mock import ANNOUNCE, MUTE, PAUSE, PLAY, REPEAT, STOP, VOLUME
from tests.announce.support import LONG, open_home
from tests.support.server import until
from wyoming_pockettts.announce.names import state_file
from wyoming_pockettts.announce.targets.base import NotNowError

PLAYER, SATELLITE = "media_player.den", "assist_satellite.den"
RADIO = "http://radio.example/live"
LOUD = {"text": "Hi", "speaker_volume": 0.6}


@pytest.fixture(autouse=True)
def cast(ha, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.restoring.RETRY_SECONDS", 0.05)
    now = {"volume_level": 0.2, "media_content_id": RADIO}
    features = PLAY | STOP | PAUSE | VOLUME | MUTE
    ha.add(PLAYER, features, state="playing", device_class="speaker", attributes=now, pl="cast")


def levels(ha):
    return ha.called("volume_set", "volume_level")


def resumed(ha):
    return ha.called("play_media", "media_content_id").count(RADIO)


@pytest.mark.parametrize(
    ("platform", "extra"),
    [
        ("sonos", {"volume": 60}),
        ("music_assistant", {"announce_volume": 60, "use_pre_announce": False}),
        ("squeezebox", {"announce_volume": 0.6}),
        ("bang_olufsen", {"overlay_absolute_volume": 60}),
    ],
)
async def test_a_players_own_announce_volume_is_used(start, ha, platform, extra):
    ha.add(
        "media_player.own", PLAY | ANNOUNCE | VOLUME, attributes={"volume_level": 0.2}, pl=platform
    )
    home = await start(**ha.settings)
    await home.outcome(LOUD, "media_player.own")
    assert [(action, fields["extra"]) for action, fields in ha.calls] == [("play_media", extra)]


async def test_the_music_is_never_heard_at_our_volume(start, ha):
    home = await start(**ha.settings)
    await home.outcome(LOUD)
    actions = ["media_pause", "volume_set", "play_media", "volume_set", "play_media"]
    assert ([action for action, _ in ha.calls], levels(ha), resumed(ha)) == (actions, [0.6, 0.2], 1)


async def test_a_satellites_volume_is_that_of_its_devices_player(start, ha):
    ha.add(SATELLITE, 1, di="pe")
    ha.add("media_player.pe", PLAY | ANNOUNCE | VOLUME, attributes={"volume_level": 0.3}, di="pe")
    home = await start(**ha.settings)
    await home.outcome(LOUD, SATELLITE)
    assert [action for action, _ in ha.calls] == ["volume_set", "announce", "volume_set"]
    assert (levels(ha), home.target(SATELLITE).has_volume) == ([0.6, 0.3], True)


async def test_the_message_comes_before_the_narrowest_default(start, ha):
    ha.add("media_player.other", PLAY | VOLUME, attributes={"volume_level": 0.1})
    defaults = {"all": 0.3, "pair": 0.4, PLAYER: 0.5}
    targets = {"target": {"pair": f"group:{PLAYER},media_player.other"}}
    home = await start(**ha.settings | targets, speaker_volume=defaults, alarm_volume=0.9)
    for payload in "Hi", LOUD, {"text": "Hi", "priority": "urgent"}:
        await home.outcome(payload, PLAYER)
    await home.outcome("Hi", "media_player.other")
    assert levels(ha) == [0.5, 0.2, 0.6, 0.2, 0.9, 0.2, 0.4, 0.1]


async def test_the_music_waits_for_the_last_of_several_messages(start, ha):
    home = await start(**ha.settings)
    await home.submit(LOUD)
    await home.submit(LOUD | {"speaker_volume": 0.7})
    await home.outcome("Plain")
    assert (levels(ha), resumed(ha)) == ([0.6, 0.7, 0.2], 1)
    assert ha.calls[-1][1]["media_content_id"] == RADIO


async def test_all_is_put_back_after_a_failure(start, ha):
    ha.deaf = {PLAYER}
    home = await start(**ha.settings, target_timeout=0.7)
    with pytest.raises(NotNowError):
        await home.try_once(PLAYER, speaker_volume=0.6)
    assert (levels(ha), resumed(ha)) == ([0.6, 0.2], 1)


@pytest.mark.parametrize(
    ("meanwhile", "level", "resumes"),
    [
        ({}, 0.2, 1),
        ({"volume_level": 0.62}, 0.62, 1),
        ({"media_content_id": "http://radio.example/other"}, 0.2, 0),
    ],
)
async def test_a_stop_puts_back_what_nobody_changed(start, ha, meanwhile, level, resumes):
    ha.failing = ["media_stop"]  # So that it stays as it is changed.
    home = await start(**ha.settings)
    key = await home.submit(LOUD | {"text": LONG})
    await until(lambda: ha.played)
    reads = ha.reads
    await until(lambda: ha.reads > reads + 1)  # It has read our level back.
    ha.attributes(PLAYER).update(meanwhile)
    await home.stop()
    await home.final(key)
    assert (ha.attributes(PLAYER)["volume_level"], resumed(ha)) == (level, resumes)


async def test_what_only_an_app_can_play_is_not_resumed(start, ha):
    ha.attributes(PLAYER)["media_content_id"] = "spotify:track:1"
    home = await start(**ha.settings)
    await home.outcome("Hi")
    assert [action for action, _ in ha.calls] == ["play_media"]


async def test_it_is_put_back_once_home_assistant_is_back(start, ha):
    home = await start(**ha.settings)
    key = await home.submit(LOUD | {"text": LONG})
    await until(lambda: ha.played)
    ha.up = False
    await home.stop()
    await home.final(key)
    assert levels(ha) == [0.6]
    ha.up = True
    await until(lambda: levels(ha) == [0.6, 0.2])


@pytest.mark.parametrize(("found", "level"), [(0.8, 0.2), (0.4, 0.4)])
async def test_it_is_put_back_at_shutdown_and_after_a_crash(make_settings, ha, found, level):
    settings, player = make_settings(**ha.settings), ha.attributes(PLAYER)
    path = state_file(settings, "volumes.json")
    player["is_volume_muted"] = True
    async with open_home(settings) as home:
        await home.submit({"text": LONG, "priority": "urgent"})
        await until(lambda: ha.played)
        assert (player["volume_level"], player["is_volume_muted"]) == (0.8, False)
        at_the_crash = path.read_bytes()
    assert (player["volume_level"], player["is_volume_muted"]) == (0.2, True)

    path.write_bytes(at_the_crash)
    state_file(settings, "json").unlink()  # Or the alarm would start again.
    clip = ha.called("play_media", "media_content_id")[0]
    player |= {"volume_level": found, "is_volume_muted": False, "media_content_id": clip}
    async with open_home(settings):
        await until(lambda: PLAYER not in path.read_text())
    assert (player["volume_level"], player["is_volume_muted"]) == (level, True)
    assert resumed(ha) == 2


async def test_an_alarm_does_not_wait_for_a_player_that_is_slow_to_go_back(start, ha, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.restoring.SETTLE_SECONDS", 600)
    home = await start(**ha.settings)
    ha.lagging = {0.2}
    key = await home.submit(LOUD)
    await until(lambda: resumed(ha))
    alarm = await home.submit({"text": "Fire", "priority": "urgent"})
    await home.reaches(alarm, "playing")
    ha.lagging = set()
    await home.final(alarm)
    assert home.statuses(key) == ["queued", "playing", "done"]
    assert (levels(ha), resumed(ha)) == ([0.6, 0.2, 0.8, 0.2], 2)


async def test_an_earlier_messages_level_is_not_taken_for_someones_change(start, ha):
    home = await start(**ha.settings)
    ha.lagging = {0.8}
    await home.submit(LOUD)
    await home.outcome(LOUD | {"speaker_volume": 0.8})
    assert levels(ha) == [0.6, 0.8, 0.2]


async def test_an_alarm_does_not_wait_for_what_a_stop_puts_back(start, ha, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.restoring.SETTLE_SECONDS", 600)
    home = await start(**ha.settings)
    ha.lagging = {0.2}
    await home.submit(LOUD | {"text": LONG})
    await until(lambda: ha.played)
    await home.stop()
    await until(lambda: resumed(ha))
    alarm = await home.submit({"text": "Fire", "priority": "urgent"})
    await home.reaches(alarm, "playing")
    ha.lagging = set()
    await home.final(alarm)
    assert levels(ha) == [0.6, 0.2, 0.8, 0.2]


async def test_a_level_that_is_still_on_its_way_back_is_not_the_players(start, ha, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.restoring.SETTLE_SECONDS", 600)
    home = await start(**ha.settings)
    ha.lagging = {0.2}
    await home.submit(LOUD)
    plain = await home.submit("Plain")
    await until(lambda: levels(ha) == [0.6, 0.2])
    reads = ha.reads
    await until(lambda: ha.reads > reads or "playing" in home.statuses(plain))
    alarm = await home.submit({"text": "Fire", "priority": "urgent"})
    await home.reaches(alarm, "playing")
    ha.lagging = set()
    await home.final(plain)
    assert ha.attributes(PLAYER)["volume_level"] == 0.2


@pytest.mark.parametrize(("action", "level"), [("media_pause", 0.8), ("volume_set", 0.2)])
async def test_one_step_that_fails_does_not_keep_an_alarm_quiet(start, ha, action, level):
    player, ha.failing = ha.attributes(PLAYER), [action]
    player["is_volume_muted"] = True
    home = await start(**ha.settings)
    await home.submit({"text": LONG, "priority": "urgent"})
    await until(lambda: ha.played)
    assert (player["volume_level"], player["is_volume_muted"]) == (level, False)


async def test_our_level_is_not_the_players_if_it_is_reported_after_a_stop(start, ha, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.restoring.SETTLE_SECONDS", 600)
    home = await start(**ha.settings)
    ha.lagging = {0.6}
    key = await home.submit(LOUD | {"text": LONG})
    await until(lambda: ha.played)
    await home.stop()
    await until(lambda: resumed(ha))
    reads = ha.reads
    await until(lambda: ha.reads > reads + 2 or not home.announcer.is_open(key))
    ha.attributes(PLAYER)["volume_level"], ha.lagging = 0.6, set()
    await home.outcome(LOUD | {"speaker_volume": 0.8})
    assert levels(ha) == [0.6, 0.2, 0.8, 0.2]


async def test_volumes_that_the_first_format_kept_are_put_back(make_settings, ha):
    settings = make_settings(**ha.settings)
    volume = {"before": 0.1, "ours": 0.2, "replaced": 0.1, "confirmed": True, "unmuted": False}
    path = state_file(settings, "volumes.json")
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"version": 1, "players": {PLAYER: volume}}))
    async with open_home(settings):
        await until(lambda: levels(ha) == [0.1])


@pytest.mark.parametrize(("platform", "features"), [("cast", 0), ("sonos", ANNOUNCE)])
async def test_an_alarm_never_turns_a_louder_speaker_down(start, ha, platform, features):
    ha.add(PLAYER, PLAY | VOLUME | features, attributes={"volume_level": 0.95}, pl=platform)
    home = await start(**ha.settings)
    await home.try_once(PLAYER, urgent=True, speaker_volume=0.8)
    assert levels(ha) == []
    assert ha.called("play_media", "extra") == [{"volume": 95} if features else None]


@pytest.mark.parametrize(("features", "modes"), [(REPEAT, ["off", "one"]), (0, [])])
async def test_a_player_on_repeat_does_not_loop_the_message(start, ha, features, modes):
    ha.add(PLAYER, PLAY | STOP | features, attributes={"repeat": "one"})
    home = await start(**ha.settings)
    await home.try_once(PLAYER)
    assert (ha.called("repeat_set", "repeat"), ha.states[PLAYER]["state"]) == (modes, "idle")


async def test_music_that_was_only_paused_goes_on(start, ha):
    ha.attributes(PLAYER)["media_content_id"], ha.failing = "spotify:track:1", ["play_media"]
    home = await start(**ha.settings)
    with pytest.raises(NotNowError):
        await home.try_once(PLAYER, speaker_volume=0.6)
    assert (ha.states[PLAYER]["state"], levels(ha)) == ("playing", [0.6, 0.2])


@pytest.mark.parametrize("replaces", [False, True])
async def test_a_sonos_that_cannot_announce_goes_on_in_its_queue(start, ha, replaces):
    track = {"media_content_id": "x-sonos-spotify:1", "queue_position": 7, "media_duration": 200}
    now = {"volume_level": 0.2, **track}
    ha.add(PLAYER, PLAY | ANNOUNCE | VOLUME, state="playing", attributes=now, pl="sonos")
    ha.replacing = {PLAYER} if replaces else set()
    home = await start(**ha.settings)
    await home.try_once(PLAYER, speaker_volume=0.6)
    expected = ([6], [0.6, 0.2]) if replaces else ([], [])
    assert (ha.called("play_queue", "queue_position"), levels(ha)) == expected


async def test_music_goes_on_at_a_cast_group_once_all_its_members_are_done(start, ha):
    other, group = "media_player.other", "media_player.both"
    ha.devices.append({"id": "both", "model": "Google Cast Group"})
    for name, device in (other, None), (group, "both"):
        music = {"media_content_id": RADIO}
        ha.add(name, PLAY | STOP, state="playing", attributes=music, pl="cast", di=device)
    home = await start(**ha.settings)
    slow = asyncio.create_task(home.try_once(other, LONG))
    await until(lambda: ha.played)
    ha.states[group]["state"] = ha.states[PLAYER]["state"] = "off"
    await home.try_once(PLAYER)
    assert not resumed(ha)
    slow.cancel()
    await until(lambda: resumed(ha))
    assert ha.called("play_media", "entity_id") == [other, PLAYER, group]


@pytest.mark.parametrize(("state", "last"), [("on", "select_source"), ("off", "turn_off")])
async def test_a_receiver_goes_back_to_its_input_or_off(start, ha, state, last):
    inputs = {"source": "TV", "source_list": ["TV", "Server"]}
    select_source, turn_off = 2048, 256
    ha.add(PLAYER, PLAY | select_source | turn_off, state=state, attributes=inputs)
    home = await start(**ha.settings)
    trying = asyncio.create_task(home.try_once(PLAYER))
    await until(lambda: ha.calls)
    ha.attributes(PLAYER)["source"] = "Server"
    await trying
    assert [action for action, _ in ha.calls] == ["play_media", last]
