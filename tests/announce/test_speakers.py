import pytest
from zeroconf import ServiceInfo
from zeroconf.asyncio import AsyncZeroconf

from tests.announce.home_assistant.mock import ANNOUNCE, PLAY
from tests.support.satellite import SoundService
from tests.support.server import until
from wyoming_pockettts.announce.addresses import check_targets
from wyoming_pockettts.errors import NotFoundError, SettingsError

NOWHERE = "tcp://127.0.0.1:1"


@pytest.mark.parametrize(
    ("targets", "cure"),
    [
        ({"a": "kitchen"}, "use tcp://HOST:PORT"),
        ({"a": "light.lamp"}, "media_player entity id"),
        ({"a": "tcp://nowhere"}, "HOST:PORT"),
        ({"a": "tcp://a..b:1"}, "target 'a'"),
        ({"a": "command:"}, "name a program"),
        ({"a": "command:play 'x"}, "quotation"),
        ({"a": "mqtt:sound"}, "needs an MQTT broker"),
        ({"a": "media_player.den"}, "needs Home Assistant"),
        ({"a": "area:den"}, "needs Home Assistant"),
        ({"a": "group:b"}, "no target 'b'"),
        ({"a\n": NOWHERE}, "printable"),
        ({"a b": NOWHERE, "A_B": NOWHERE}, "another name"),
    ],
)
def test_a_wrong_target_stops_the_start(make_settings, targets, cure):
    with pytest.raises(SettingsError, match=cure):
        check_targets(make_settings(target=targets))


@pytest.mark.parametrize("topic", ["a/#", "a/+/b", "$SYS/x", ""])
def test_a_topic_target_has_no_wildcards(make_settings, topic):
    with pytest.raises(SettingsError, match="is not a topic"):
        check_targets(make_settings(target={"a": f"mqtt:{topic}"}, mqtt="mqtt://127.0.0.1:1"))


def test_the_supervisors_token_goes_only_to_the_supervisor(make_settings, monkeypatch):
    monkeypatch.setenv("SUPERVISOR_TOKEN", "secret")
    url, token = make_settings().ha_access
    assert (url, token.get_secret_value()) == ("http://supervisor/core", "secret")
    with pytest.raises(SettingsError, match="go together"):
        check_targets(make_settings(ha_url="http://127.0.0.1:1"))


async def test_groups_that_contain_each_other_play_as_they_did(start, den, hall):
    groups = {"a": "group:a,B,den", "b": "group:a,hall"}
    home = await start(target={"den": den.address, "hall": hall.address} | groups)
    assert await home.rooms("a") == await home.rooms("b") == ["den", "hall"]


async def test_groups_may_nest_and_overlap(start, den, hall):
    targets = {"Living Room": den.address, "hall": hall.address, "attic": NOWHERE}
    home = await start(target=targets | {"down": "group:living_room, up", "up": "group:hall"})
    assert await home.rooms("LIVING-ROOM") == ["Living Room"]
    assert await home.rooms("down", "hall") == ["Living Room", "hall"]
    assert await home.rooms() == await home.rooms("all") == ["Living Room", "attic", "hall"]
    assert (home.target("up").kind, home.target("hall").kind) == ("group", "wyoming")


async def test_a_group_with_a_missing_member_plays_on_the_others(start, den):
    targets = {"den": den.address, "down": "group:den,attic"}
    home = await start(target=targets)
    check_targets(home.live.current)
    finals = await home.finals(await home.submit("Hi", target="down"), 2)
    assert {name: event.status for name, event in finals.items()} == {
        "den": "done",
        "attic": "failed",
    }
    [problem] = home.problems.of("speakers")
    assert "A member of 'down' is missing" in problem.cause
    await home.live.change({"target": {"attic": NOWHERE}})
    assert not home.problems.of("speakers")


async def test_a_declared_all_is_the_default(start, den):
    home = await start(target={"den": den.address, "attic": NOWHERE, "all": "group:den"})
    assert await home.rooms() == ["den"]


@pytest.mark.parametrize("name", ["command:true", NOWHERE, "mqtt:x", "media_player.x/../y", None])
async def test_a_message_cannot_bring_its_own_address(start, name):
    home = await start(target={})
    with pytest.raises(NotFoundError, match="--target"):
        await home.submit("Hi", target=name)


@pytest.fixture
def house(ha):
    ha.add_area("kitchen", "Küche", "voice_pe", "tv", "cast", aliases=["Cookhouse"])
    ha.add_area("study", "Study", "amplifier")
    ha.add_area("garage", "Garage")
    ha.devices.append({"id": "zone", "area_id": None, "parent_device_id": "amplifier"})
    ha.add("media_player.pe", PLAY | ANNOUNCE, di="voice_pe")
    ha.add("assist_satellite.pe", 3, di="voice_pe")
    ha.add("media_player.tv", PLAY, di="tv", device_class="tv")
    ha.add("media_player.cast", PLAY, di="cast", device_class="speaker")
    ha.add("media_player.twin", PLAY | ANNOUNCE, ai="kitchen", hb=True)
    ha.add("media_player.zone", PLAY, di="zone", device_class="speaker")
    ha.add("media_player.moved", PLAY, di="cast", ai="study", device_class="speaker")
    ha.add("media_player.sonos", PLAY | ANNOUNCE)
    ha.add("assist_satellite.phone", 0, ai="kitchen")
    return ha


async def test_home_assistants_areas_and_entities_need_no_declaring(start, house):
    home = await start(**house.settings)
    for name in "kitchen", "area:Küche", "cookhouse":
        assert await home.rooms(name) == ["assist_satellite.pe", "media_player.cast"]
    assert await home.rooms("study") == ["media_player.moved", "media_player.zone"]
    assert await home.rooms() == [
        "assist_satellite.pe",
        *(f"media_player.{name}" for name in ("cast", "moved", "sonos", "zone")),
    ]
    assert await home.rooms("media_player.tv") == ["media_player.tv"]
    assert await home.rooms("media_player.pe", "assist_satellite.pe") == ["media_player.pe"]
    with pytest.raises(NotFoundError, match="garage has no speaker"):
        await home.rooms("garage")
    kinds = {target.name: target.kind for target in home.announcer.targets()}
    assert {"kitchen": "area", "media_player.sonos": "media_player"}.items() <= kinds.items()
    assert not kinds.keys() & {"garage", "media_player.twin", "light.lamp"}


async def test_declared_names_come_first(start, house):
    declared = {"study": "media_player.cast", "down": "area:Küche"}
    home = await start(**house.settings | {"target": declared})
    await until(lambda: home.speakers.complete)
    assert await home.rooms() == ["assist_satellite.pe", "study"]


async def test_a_group_may_have_the_name_of_one_of_its_rooms(start, house):
    home = await start(**house.settings | {"target": {"Study": "group:study,media_player.sonos"}})
    assert await home.rooms("study") == [f"media_player.{n}" for n in ("moved", "sonos", "zone")]


@pytest.mark.parametrize(("address", "count"), [(NOWHERE, 6), ("media_player.tv", 1)])
async def test_a_speaker_means_the_same_wherever_it_was_typed(
    start, house, address, count, tmp_path
):
    given = await start(**house.settings | {"target": {"one": address}})
    stored = await start(**house.settings, data_dir=tmp_path / "other")
    await stored.live.change({"target": {"one": address}})
    await until(lambda: given.speakers.complete and stored.speakers.complete)
    assert await given.rooms() == await stored.rooms()
    assert len(await given.rooms()) == count


async def test_a_device_is_its_one_speaker(start, house):
    home = await start(**house.settings)
    assert await home.rooms("device:voice_pe", "device:tv") == [
        "assist_satellite.pe",
        "media_player.tv",
    ]
    with pytest.raises(NotFoundError, match="no device 'lamp' that plays"):
        await home.rooms("device:lamp")


async def test_a_new_area_is_found_but_unknown_names_cannot_flood(start, house):
    home = await start(**house.settings)
    await until(home.announcer.targets)
    house.add_area("porch", "Porch")
    house.add("media_player.porch", PLAY, ai="porch", device_class="speaker")
    assert await home.rooms("porch") == ["media_player.porch"]
    listings = house.listings
    for number in range(20):
        with pytest.raises(NotFoundError):
            await home.submit("Hi", target=f"room {number}")
    assert house.listings == listings


async def test_home_assistant_may_start_after_us(start, house, den):
    house.up, house.config["time_zone"] = False, "Europe/Lisbon"
    home = await start(**house.settings | {"target": {"den": den.address, "up": "area:study"}})
    result = await home.speakers.choose([])
    assert ([s.name for s in result.speakers.values()], result.provisional) == (["den"], True)
    assert "If it is starting, wait" in str(result.errors["up"])
    assert not (await home.speakers.choose(["den"])).provisional
    house.up = True
    await until(lambda: home.speakers.complete)
    assert await home.rooms("up") == ["media_player.moved", "media_player.zone"]
    assert str(home.speakers.time_zone) == "Europe/Lisbon"


async def test_satellites_are_found_by_zeroconf(start):
    async with (
        SoundService(info={"satellite": {"name": "Porch"}}) as porch,
        SoundService(info={"tts": [{"name": "piper"}]}) as other,
        AsyncZeroconf(interfaces=["127.0.0.1"]) as network,
    ):
        for service in other, porch:
            record = ServiceInfo(
                "_wyoming._tcp.local.",
                f"test{service.port}._wyoming._tcp.local.",
                port=service.port,
                parsed_addresses=["127.0.0.1"],
                server=f"test{service.port}.local.",
            )
            await network.async_register_service(record, cooperating_responders=True)
        home = await start(target={}, find_targets=True)
        await until(home.announcer.targets)
        assert (await home.outcome("Hi", "porch")).status == "done"
        assert [target.name for target in home.announcer.targets()] == ["Porch"]
        assert porch.heard() == [await home.pcm("Hi")]
