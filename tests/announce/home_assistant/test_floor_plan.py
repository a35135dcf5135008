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
    ha.add("media_player.chromecast", PLAY, ai="lounge", lb=["loud"])
    ha.add("media_player.roku", PLAY, device_class="receiver", ai="lounge")
    ha.devices.append({"id": "sonos", "identifiers": [["sonos", "RINCON_1"]]})


async def test_places_give_their_speakers_and_no_screens(start, ha):
    home = await start(**ha.settings)
    assert await home.rooms() == await home.rooms("all") == EVERY
    assert await home.rooms("lounge") == [PE, SONOS]
    for name in "floor:up", "Upstairs", "floor:top":
        assert await home.rooms(name) == [BEDSIDE]
    assert await home.rooms("label:loud") == await home.rooms("Loud ones") == [BEDSIDE, SONOS]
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


async def test_declaring_never_narrows_an_alarm(start, ha, den, make_settings):
    home = await start(**ha.settings | {"target": {"down": "group:kitchen"}})
    assert await home.rooms() == await home.rooms(priority="urgent") == EVERY

    declared = {"den": den.address, "all": "group:kitchen"}
    await home.announcer.apply_settings(make_settings(**ha.settings | {"target": declared}))
    assert await home.rooms() == await home.rooms("all", priority="urgent") == [CAST]
    assert await home.rooms(priority="urgent") == sorted([*EVERY, "den"])


async def test_an_alarm_tells_of_the_speakers_that_it_cannot_know(start, ha, den):
    ha.up = False
    home = await start(**ha.settings | {"target": {"den": den.address}})
    finals = await home.finals(await home.submit({"text": "Fire", "priority": "urgent"}), 2)
    assert finals["den"].status == "done"
    assert "left out" in finals["all"].reason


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
    await until(lambda: home.announcer.targets_complete)
    del ha.states[SONOS]
    ha.add("media_player.new", PLAY)
    await home.announcer.home.listing.refresh()
    assert {"media_player.new", SONOS} <= {target.name for target in home.announcer.targets()}
