import pytest

from tests.announce.home_assistant.mock import ANNOUNCE, PLAY
from tests.support.server import until
from wyoming_pockettts.errors import NotFoundError

CAST, SONOS, PE = "media_player.cast", "media_player.sonos", "assist_satellite.pe"
BEDSIDE = "media_player.bedside"
EVERY = [PE, BEDSIDE, CAST, SONOS]
ASSISTANT = {"features": PLAY | ANNOUNCE, "device_class": "speaker", "pl": "music_assistant"}


@pytest.fixture(autouse=True)
def house(ha):
    ha.floors = [{"floor_id": "up", "name": "Upstairs", "aliases": ["Top"]}]
    ha.labels = [{"label_id": "loud", "name": "Loud ones"}]
    ha.add_area("lounge", "Lounge")
    ha.add_area("kitchen", "Kitchen")
    ha.add_area("bedroom", "Bedroom", floor_id="up", labels=["loud"])
    ha.add_area("bath", "Bath", floor_id="up")
    ha.add(PE, 1, ai="lounge")
    ha.add(SONOS, PLAY | ANNOUNCE, device_class="speaker", ai="lounge", di="sonos", lb=["loud"])
    ha.add(CAST, PLAY, device_class="speaker", ai="kitchen")
    ha.add(BEDSIDE, PLAY, device_class="speaker", ai="bedroom")
    ha.add("media_player.chromecast", PLAY, pl="cast", ai="lounge", lb=["loud"])
    ha.add("media_player.roku", PLAY, device_class="receiver", pl="roku", ai="lounge")
    ha.devices.append({"id": "sonos", "identifiers": [["sonos", "RINCON_1"]]})


async def test_places_give_their_speakers_and_no_screens(start, ha):
    home = await start(**ha.settings)
    assert await home.rooms() == await home.rooms("all") == EVERY
    assert await home.rooms("lounge") == [PE, SONOS]
    for name in "floor:up", "Upstairs", "floor:top":
        assert await home.rooms(name) == [BEDSIDE]
    labelled = [BEDSIDE, "media_player.chromecast", SONOS]
    assert await home.rooms("label:loud") == await home.rooms("Loud ones") == labelled
    assert await home.rooms("media_player.roku") == ["media_player.roku"]
    with pytest.raises(NotFoundError, match="no floor 'cellar'"):
        await home.rooms("floor:cellar")


async def test_a_speaker_that_is_offered_again_speaks_once(start, ha):
    ha.devices += [
        {"id": "by_id", "identifiers": [["music_assistant", "RINCON_1"]]},
        {"id": "by_entity", "identifiers": [["music_assistant", "media_player.chromecast"]]},
        {"id": "cast_group", "model": "Google Cast Group", "area_id": "bedroom"},
    ]
    ha.add("media_player.a_copy", **ASSISTANT, di="by_id")
    ha.add("media_player.film", **ASSISTANT, di="by_entity", ai="lounge")
    ha.add("media_player.named", **ASSISTANT, attributes={"friendly_name": CAST})
    ha.add("media_player.cast_group", PLAY, device_class="speaker", di="cast_group")
    synced = {"mass_player_type": "group", "group_members": ["media_player.a_copy"]}
    ha.add("media_player.synced", **ASSISTANT, attributes=synced)
    helper = {"entity_id": [SONOS, BEDSIDE]}
    ha.add("media_player.helper", PLAY | ANNOUNCE, attributes=helper, ai="bath", pl="group")
    home = await start(**ha.settings)
    # Music Assistant's copy of the Cast speaker can announce, and so is the better way to it.
    assert await home.rooms() == [PE, BEDSIDE, "media_player.named", SONOS]
    assert await home.rooms("kitchen") == ["media_player.named"]
    assert await home.rooms("bedroom") == [BEDSIDE]
    assert await home.rooms("lounge", "media_player.a_copy") == [PE, SONOS]
    assert (
        await home.rooms("bath")
        == await home.rooms("media_player.helper", SONOS)
        == [BEDSIDE, SONOS]
    )
    assert await home.rooms(SONOS, "media_player.synced") == ["media_player.synced"]


@pytest.mark.parametrize(("state", "used"), [("idle", [SONOS]), ("unavailable", [PE, SONOS])])
async def test_a_room_can_use_one_speaker_but_an_alarm_uses_all(start, ha, state, used):
    ha.states[SONOS]["state"] = state
    home = await start(**ha.settings, room_speaker={"Lounge": SONOS})
    assert await home.rooms("lounge") == used
    assert await home.rooms() == sorted([BEDSIDE, CAST, *used])
    assert await home.rooms(priority="urgent") == EVERY


async def test_declaring_never_narrows_an_alarm(start, ha, den):
    home = await start(**ha.settings | {"target": {"down": "group:kitchen"}})
    assert await home.rooms() == await home.rooms(priority="urgent") == EVERY

    declared = {"den": den.address, "all": "group:kitchen"}
    await home.live.change({"target": declared})
    assert await home.rooms() == await home.rooms("all", priority="urgent") == [CAST]
    assert await home.rooms(priority="urgent") == sorted([*EVERY, "den"])


async def test_an_alarm_tells_of_the_speakers_that_it_cannot_know(start, ha, den):
    ha.up = False
    home = await start(**ha.settings | {"target": {"den": den.address}})
    result = await home.speakers.choose([], urgent=True)
    assert ([s.name for s in result.speakers.values()], result.provisional) == (["den"], True)
    assert "left out" in result.errors["all"].cause


@pytest.mark.parametrize(
    ("platform", "device_class", "device", "alone", "beside_another"),
    [
        ("apple_tv", None, {"model": "HomePod Mini"}, True, True),
        ("apple_tv", None, {"model": "Apple TV 4K"}, False, False),
        ("heos", None, {}, True, True),
        ("linkplay", "receiver", {}, True, True),
        ("dlna_dmr", None, {"name": "Streamer"}, True, True),
        ("dlna_dmr", None, {"name": "[LG] webOS TV OLED55"}, False, False),
        ("unifiprotect", "speaker", {}, False, False),
        ("alexa_devices", "speaker", {}, False, False),
        ("kodi", None, {}, False, False),
        ("kodi", "speaker", {}, True, True),
        ("never_heard_of", None, {}, True, False),
        ("never_heard_of", "speaker", {}, True, True),
        ("never_heard_of", "tv", {}, False, False),
    ],
)
async def test_who_speaks_for_a_room(
    start, ha, platform, device_class, device, alone, beside_another
):
    for area in "bath", "kitchen":
        ha.devices.append({"id": area, "area_id": area, **device})
        ha.add(f"media_player.{area}", PLAY, device_class=device_class, pl=platform, di=area)
    home = await start(**ha.settings)
    result = await home.speakers.choose([], urgent=True)
    used = {speaker.name for speaker in result.speakers.values()}
    assert ("media_player.bath" in used, "media_player.kitchen" in used) == (alone, beside_another)
    assert ("bath" in result.left_out, "kitchen" in result.left_out) == (
        not alone,
        not beside_another,
    )
    assert home.speakers.plan.reasons().keys() == home.speakers.plan.players.keys() - used


async def test_dlna_is_no_second_speaker_and_stays_known_while_it_is_away(start, ha):
    ha.devices[0]["connections"] = [["upnp", "uuid:RINCON_1"]]
    ha.devices.append({"id": "again", "connections": [["upnp", "uuid:rincon_1"]]})
    ha.add("media_player.again", PLAY, pl="dlna_dmr", di="again")
    ha.add("media_player.away", 0, state="unavailable", pl="dlna_dmr", ai="bath")
    home = await start(**ha.settings)
    result = await home.speakers.choose([])
    assert {s.name for s in result.speakers.values()} == {*EVERY, "media_player.away"}


async def test_the_user_decides_but_cannot_make_an_echo_play(start, ha):
    ha.add("media_player.echo", PLAY, device_class="speaker", pl="alexa_devices", ai="bath")
    ha.add("media_player.sonos_too", PLAY | ANNOUNCE, ai="lounge", di="sonos")
    use = {SONOS: False, "media_player.roku": True, "media_player.echo": True}
    home = await start(**ha.settings, use_speaker=use)
    assert await home.rooms("lounge") == [PE, "media_player.roku"]
    alarm = await home.speakers.choose(["lounge"], urgent=True)
    assert alarm.left_out.keys() == {"lounge"}
    assert "You have chosen not to use it" in alarm.left_out["lounge"].cause
    with pytest.raises(NotFoundError, match=r"media_player\.echo\. It cannot play"):
        await home.rooms("bath")


async def test_a_list_of_occupied_rooms_may_be_empty(start, ha):
    home = await start(**ha.settings)
    assert await home.rooms(occupied=["Kitchen", "bath"]) == [CAST]
    assert await home.rooms("floor:up", "lounge", occupied=["kitchen", "bedroom"]) == [BEDSIDE]
    assert not [event for event in home.events if event.status == "failed"]
    for fields in {}, {"targets": ["lounge"]}, {"priority": "urgent"}:
        event = await home.outcome({"text": "Hi", "occupied": [], **fields})
        assert (event.status, event.code, event.finished) == ("cancelled", "unoccupied", True)
    with pytest.raises(NotFoundError, match="kitchn"):
        await home.rooms(occupied=["kitchn"])


async def test_a_repeated_message_follows_the_sensors(start, ha):
    for area, kind in ("kitchen", "motion"), ("bedroom", "presence"), ("lounge", "door"):
        ha.add(f"binary_sensor.{area}", 0, state="on", device_class=kind, ai=area)
    ha.states["binary_sensor.bedroom"]["state"] = "off"
    home = await start(**ha.settings)
    key = await home.submit({"text": "Hi", "occupied": True, "repeat": 2, "repeat_every": 1})
    await home.reaches(key, "playing", CAST)
    await home.reaches(key, "cancelled", BEDSIDE)
    ha.states["binary_sensor.kitchen"]["state"] = "off"
    ha.states["binary_sensor.bedroom"]["state"] = "on"
    await home.finals(key, 4)
    assert [entity for entity, _ in ha.played] == [CAST, BEDSIDE]


async def test_sensors_need_home_assistant(start):
    home = await start()
    with pytest.raises(NotFoundError, match="--ha-token"):
        await home.submit({"text": "Hi", "occupied": True})
    assert await home.rooms(occupied=["den"]) == ["den"]


async def test_speakers_stay_known_while_home_assistant_starts_again(start, ha):
    home = await start(**ha.settings)
    await until(lambda: home.speakers.complete)
    del ha.states[SONOS]
    ha.add("media_player.new", PLAY)
    await home.players.refresh()
    assert {"media_player.new", SONOS} <= {target.name for target in home.announcer.targets()}


async def test_a_group_helper_that_hides_its_members_does_not_silence_them(start, ha):
    member = "media_player.member"
    ha.add(member, PLAY, device_class="speaker", hb=True)
    helper = {"entity_id": [member, "media_player.chromecast"]}
    ha.add("media_player.helper", PLAY, attributes=helper, pl="group")
    home = await start(**ha.settings)
    assert await home.rooms(priority="urgent") == sorted([*EVERY, member])
