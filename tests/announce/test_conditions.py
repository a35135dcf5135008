import pytest

from tests.announce.support import open_home
from tests.support.server import until

DOOR = "binary_sensor.door"
REMINDER = {"text": "Wash", "id": "wash", "repeat_every": 3600, "until": DOOR, "targets": "den"}


@pytest.fixture
def settings(make_settings, ha, den, hall):
    ha.add(DOOR, 0, state="off")
    for area in "den", "hall":
        ha.add_area(area, area)
        ha.add(f"binary_sensor.{area}", 0, state="off", device_class="motion", ai=area)
    targets = {"den": den.address, "hall": hall.address, "shed": "command:true"}
    return make_settings(**ha.settings | {"target": targets})


@pytest.mark.parametrize(
    ("first", "wanted", "harmless", "last"),
    [
        ("off", None, ["unavailable", "unknown", "off"], "on"),
        ("unknown", None, ["unavailable", "unknown"], "2027-01-10T17:02:11"),
        ("unavailable", None, ["on"], "off"),
        ("off", True, ["ajar"], "on"),
        ("Running", "idle", ["Spinning"], "Idle"),
    ],
)
async def test_until_ends_the_repeats(settings, ha, first, wanted, harmless, last):
    ha.states[DOOR]["state"] = first
    async with open_home(settings) as home:
        await until(lambda: home.speakers.complete)
        await home.submit(REMINDER | {"until_state": wanted})
        await home.reaches("wash", "done")
        for state in harmless:
            await ha.set_state(DOOR, state)
            await until(lambda state=state: home.announcer.conditions.states[DOOR] == state)
        assert home.announcer.is_open("wash")
        await ha.set_state(DOOR, last)
        await ha.set_state(DOOR, harmless[-1])
        [end] = await home.outcomes("wash")
        assert (end.status, end.code, end.times_said) == ("cancelled", "until", 1)
        await until(lambda: [DOOR] not in [wanted for _, _, wanted in ha.subscriptions])


async def test_a_change_while_the_server_was_down_ends_it_unsaid(settings, ha, den):
    async with open_home(settings) as home:
        await home.announcer.halt()
        await home.submit(REMINDER)
        await until(lambda: DOOR in home.announcer.conditions.states)
    await ha.set_state(DOOR, "on")
    async with open_home(settings) as home:
        assert ((await home.final("wash")).code, den.heard()) == ("until", [])


@pytest.mark.parametrize("has_access", [True, False])
async def test_an_until_that_cannot_end_it_is_reported_and_does_not_nag(
    settings, start, den, has_access
):
    async with open_home(settings) as connected:
        await until(lambda: connected.speakers.complete)
        home = connected if has_access else await start(mqtt_topic="other")
        await home.submit(REMINDER | {"until": "binary_sensor.typo"})
        assert sorted(each.status for each in await home.outcomes("wash")) == ["done", "failed"]
        assert [event.field for event in home.events if event.status == "failed"] == ["until"]


async def test_a_message_waits_for_the_first_room_that_is_entered(
    settings, ha, den, hall, set_clock
):
    async with open_home(settings) as home:
        await until(lambda: home.speakers.complete)
        await home.submit({"text": "A parcel [pause 0.5s] came", "id": "a", "occupied": "wait"})
        assert (await home.outcome("Others go on", "hall")).status == "done"
    set_clock(8 * 3600)
    async with open_home(settings) as home:
        await until(lambda: len(home.announcer.conditions.states) == 2)
        await ha.set_state("binary_sensor.den", "on")
        await home.reaches("a", "playing")
        await ha.set_state("binary_sensor.hall", "on")
        ends = {each.target: (each.status, each.code) for each in await home.outcomes("a")}
    assert ends == {
        "den": ("done", None),
        "hall": ("cancelled", "said_elsewhere"),
        "shed": ("cancelled", "unoccupied"),
    }
    assert (len(den.heard()), len(hall.heard())) == (1, 1)


async def test_it_is_said_in_all_rooms_that_are_occupied_already(settings, ha, den, hall):
    for area in "den", "hall":
        await ha.set_state(f"binary_sensor.{area}", "on")
    async with open_home(settings) as home:
        await home.outcomes(await home.submit({"text": "Parcel", "occupied": "wait"}))
        assert den.heard() == hall.heard() == [await home.pcm("Parcel")]
