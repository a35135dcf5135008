import pytest

from tests.announce.home_assistant.mock import RefusalError
from tests.announce.support import LONG, open_home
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


@pytest.mark.parametrize(
    ("meanwhile", "wanted", "unwritten", "ends"),
    [
        ("on", None, 0, True),
        ("on", "on", 2, True),
        ("ajar", "on", 0, False),
        ("unavailable", None, 0, False),
        ("on", None, None, False),
    ],
)
async def test_the_history_tells_whether_a_door_was_opened_and_shut_meanwhile(
    settings, ha, den, meanwhile, wanted, unwritten, ends
):
    def no_history(_):
        raise RefusalError("unknown_command", "Unknown command.")

    for state in "on", "off":  # Before it was sent, which does not count.
        await ha.set_state(DOOR, state)
    async with open_home(settings) as home:
        await home.announcer.halt()
        reminder = await home.announcer.submit(REMINDER | {"until_state": wanted})
        await until(lambda: reminder.until_seen)
    for state in meanwhile, "off":
        await ha.set_state(DOOR, state)
    ha.unwritten = unwritten
    if unwritten is None:
        ha.commands["history/history_during_period"] = no_history
    async with open_home(settings) as home:
        await home.reaches("wash", "cancelled" if ends else "done")
        assert len(den.heard()) == (not ends)


async def test_an_alarm_that_has_just_been_ended_does_not_swallow_the_next(settings, ha):
    alarm = REMINDER | {"text": LONG, "priority": "urgent", "until_state": "on"}
    async with open_home(settings) as home:
        first = await home.announcer.submit(alarm)
        await home.reaches("wash", "playing")
        for state in "on", "off":
            await ha.set_state(DOOR, state)
        await until(lambda: first.fulfilled and home.announcer.conditions.states[DOOR] == "off")
        second = await home.announcer.submit(alarm)
        assert [each.status for each in second.deliveries] == ["queued"]


@pytest.mark.parametrize("server_too", [False, True])
async def test_a_message_waits_on_while_home_assistant_has_not_made_its_sensors(
    settings, ha, den, server_too
):
    async def starts_slowly(home):
        sensor = ha.states.pop("binary_sensor.den")
        await ha.drop_sockets()
        await until(lambda: "binary_sensor.den" in home.speakers.plan.coming)
        assert home.announcer.is_open("a")
        return sensor

    async with open_home(settings) as home:
        await until(lambda: home.speakers.complete)
        await home.submit({"text": "Parcel", "id": "a", "occupied": "wait", "targets": "den"})
        sensor = await starts_slowly(home)
        if not server_too:
            ha.states["binary_sensor.den"] = sensor | {"state": "on"}
            await ha.drop_sockets()
            await home.final("a")
    if server_too:
        async with open_home(settings) as home:
            await until(lambda: home.speakers.complete)
            ha.states["binary_sensor.den"] = sensor | {"state": "on"}
            await ha.fire("homeassistant_started")
            await home.final("a")
    assert len(den.heard()) == 1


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
