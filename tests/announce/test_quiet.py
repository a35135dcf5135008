import json
import time
from datetime import datetime

import numpy as np
import pytest
from pydantic import ValidationError

from tests.announce.support import LONG, around_now, open_home
from tests.support.server import until
from wyoming_pockettts.announce.journal import Journal
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.quiet import QuietHours
from wyoming_pockettts.audio.pcm import from_pcm
from wyoming_pockettts.settings.live import LiveSettings


@pytest.fixture
def central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"], ids=["the server's", "Home Assistant's"])
@pytest.mark.parametrize(
    ("hours", "now", "end"),
    [
        ("22:00-07:00", "2027-01-10T21:59+01", None),
        ("22:00-07:00", "2027-01-10T22:00+01", "2027-01-11T07:00+01"),
        ("22-7", "2027-01-11T06:59+01", "2027-01-11T07:00+01"),
        ("22-7", "2027-01-11T07:00+01", None),
        ("22-7", "2027-03-27T23:00+01", "2027-03-28T07:00+02"),
        ("13:00 - 14:30", "2027-01-10T13:10+01", "2027-01-10T14:30+01"),
        ("13:00 - 14:30", "2027-01-10T23:00+01", None),
        ("22:00-02:30", "2027-10-31T02:10+02", "2027-10-31T02:30+02"),
        ("22:00-02:30", "2027-10-31T02:10+01", "2027-10-31T02:30+01"),
        ("02:20-07:00", "2027-10-31T02:40+01", "2027-10-31T07:00+01"),
        ("21:00-24:00", "2027-01-10T23:00+01", "2027-01-11T00:00+01"),
    ],
)
def test_when_quiet_hours_end(make_settings, request, zone, hours, now, end):
    if zone is None:
        request.getfixturevalue("central_europe")
    settings = make_settings(quiet_hours=hours, quiet_mode="hold")
    journal = Journal(settings)
    journal.zone = zone
    quiet = QuietHours(LiveSettings(settings), None, journal)
    held = quiet.held_until(Message(), None, datetime.fromisoformat(now).timestamp())
    assert held == (end and datetime.fromisoformat(end).timestamp())


@pytest.mark.parametrize("hours", ["night", "22:00", "25-7", "7-7", "22:60-7"])
def test_wrong_hours_are_refused(make_settings, hours):
    with pytest.raises(ValidationError, match="such as 22:00-07:00"):
        make_settings(quiet_hours=hours)


async def test_home_assistants_time_zone_counts_and_outlasts_its_absence(
    make_settings, ha, den, set_clock
):
    set_clock(datetime.fromisoformat("2027-01-10T23:00+13").timestamp() - time.time())
    ha.config["time_zone"] = "Pacific/Auckland"
    quiet = {"quiet_hours": "22-7", "quiet_mode": "hold", "target": {"den": den.address}}
    settings = make_settings(**ha.settings | quiet)
    async with open_home(settings) as home:
        await until(lambda: home.announcer.quiet_hours.zone)
        await home.submit("Held")
        late = await home.outcome({"text": "Hi", "expires": "2027-01-10 22:59"})
        assert late.status == "expired"
    ha.up = False
    async with open_home(settings) as home:
        assert home.announcer.rows()[0].reason == "It is held until quiet hours end at 07:00."


@pytest.mark.parametrize("mode", ["lower", "hold"])
async def test_a_message_can_ignore_quiet_hours(start, den, mode):
    home = await start(quiet_hours=around_now(), quiet_mode=mode)
    await home.outcome({"text": "Test", "quiet": "ignore"})
    assert den.heard() == [await home.pcm("Test")]


@pytest.mark.parametrize(("mode", "own"), [("drop", None), ("hold", "drop")])
async def test_quiet_hours_drop_a_message_in_their_rooms_only(start, den, hall, mode, own):
    targets = {"den": den.address, "hall": hall.address}
    home = await start(
        target=targets, quiet_hours=around_now(), quiet_mode=mode, quiet_room=["den"]
    )
    ends = await home.finals(
        await home.submit({"text": "Door", "priority": "high", "quiet": own}), 2
    )
    assert (ends["den"].status, ends["den"].code) == ("cancelled", "quiet_hours")
    assert (den.heard(), hall.heard()) == ([], [await home.pcm("Door")])


async def test_a_restart_does_not_let_out_what_is_held_for_a_quiet_room(make_settings, ha):
    for room in "bedroom", "hall":
        ha.add_area(room, room, room)
        ha.add(f"assist_satellite.{room}", 1, di=room)
    quiet = {"quiet_hours": around_now(), "quiet_mode": "hold", "quiet_room": ["bedroom"]}
    settings = make_settings(**ha.settings | quiet)
    async with open_home(settings) as home:
        await until(lambda: home.speakers.complete)
        await home.announcer.halt()
        await home.submit({"text": "Bins", "id": "bins"})
    async with open_home(settings) as home:
        await home.reaches("bins", "done", "assist_satellite.hall")
        assert home.statuses("bins", "assist_satellite.bedroom") == ["queued"]
    assert [entity for entity, _ in ha.played] == ["assist_satellite.hall"]


async def test_quiet_hours_follow_an_entity_in_place_of_the_clock(make_settings, ha, den):
    ha.add(sleep := "input_boolean.sleep", 0, state="off")
    quiet = {"quiet_hours": around_now(), "quiet_mode": "hold", "quiet_entity": sleep}
    settings = make_settings(**ha.settings | quiet | {"target": {"den": den.address}})
    async with open_home(settings) as home:
        assert (await home.outcome("Awake", "den")).status == "done"
        await ha.set_state(sleep, "on")
        await ha.set_state(sleep, "unavailable")
        await until(lambda: home.announcer.conditions.states[sleep] == "unavailable")
        key = await home.submit("Held", target="den")
    async with open_home(settings.model_copy(update={"quiet_hours": None})) as home:
        assert sleep in home.events[0].reason
        await until(lambda: sleep in home.announcer.conditions.states)
        await ha.set_state(sleep, "off")
        assert (await home.final(key)).status == "done"


async def test_an_entity_for_quiet_hours_that_is_missing_is_a_problem(start, ha):
    home = await start(**ha.settings)
    await home.live.change({"quiet_entity": "schedule.typo"})
    await until(lambda: [problem.setting for problem in home.problems] == ["quiet_entity"])
    await home.live.change({"quiet_entity": None})
    await until(lambda: not list(home.problems))


async def test_one_that_was_kept_for_us_does_not_age_while_it_would_be_held(start):
    home = await start(quiet_hours=around_now(), quiet_mode="hold")
    assert home.announcer.is_open(await home.submit("Kept", age=3000))


def test_hours_that_are_switched_off_are_none(make_settings):
    assert make_settings(quiet_hours="off 22:00-07:00").quiet_hours is None


async def test_all_but_urgent_ones_are_lowered(start, den):
    home = await start(quiet_hours=around_now(), quiet_volume=0.25)
    await home.outcome("Hi")
    await home.outcome({"text": "Hi", "priority": "urgent"})
    lowered, urgent = den.heard()
    assert urgent == await home.pcm("Hi")
    np.testing.assert_allclose(from_pcm(lowered), from_pcm(urgent) / 4, atol=1e-4)


async def test_all_but_urgent_ones_are_held_until_morning(start, den, set_clock):
    home = await start(quiet_hours=around_now(), quiet_mode="hold", announcement_expiry=600)
    held = await home.submit("Held")
    assert "quiet hours" in home.events[0].reason
    assert (await home.outcome({"text": "Brief", "expires": 0.05})).status == "expired"
    assert (await home.outcome({"text": "Fire", "priority": "urgent"})).status == "done"
    assert (home.statuses(held), home.target("den").speaking) == (["queued"], False)

    set_clock(3660)
    assert (await home.final(held)).status == "done"
    assert den.heard() == [await home.pcm("Fire"), await home.pcm("Held")]


@pytest.mark.usefixtures("central_europe")
async def test_a_message_is_held_in_the_hour_that_autumn_repeats(start, set_clock):
    set_clock(datetime.fromisoformat("2027-10-31T02:10+01").timestamp() - time.time())
    home = await start(quiet_hours="22:00-02:30", quiet_mode="hold")
    key = await home.submit("Held")
    assert home.statuses(key) == ["queued"]
    set_clock(25 * 60)
    assert (await home.final(key)).status == "done"


@pytest.mark.parametrize("form", ["seconds", "time"])
async def test_a_step_forward_does_not_let_out_what_has_expired(start, den, set_clock, form):
    home = await start(quiet_hours=around_now(), quiet_mode="hold")
    key = await home.submit({"text": "Hi", "expires": 1800 + (form == "time") * time.time()})
    set_clock(9 * 3600)
    assert ((await home.final(key)).status, den.heard()) == ("expired", [])


async def test_a_step_back_does_not_make_a_time_come_early(start, set_clock):
    home = await start()
    ahead = await home.submit(LONG)
    key = await home.submit({"text": "Hi", "expires": time.time() + 0.2})
    set_clock(-3600)
    assert (await home.outcome({"text": "Brief", "expires": 0.4})).status == "expired"
    await home.stop(id=ahead)
    assert (await home.final(key)).status == "done"


@pytest.mark.parametrize("step", [-86_400, 86_400])
async def test_durations_take_no_notice_of_a_step(start, den, set_clock, step):
    home = await start()
    ahead = await home.submit(LONG)
    message = {"text": "Hi", "id": "a", "expires": 60, "repeat": 2, "repeat_every": 0.1}
    await home.submit(message)
    set_clock(step)
    await home.submit(message)
    await home.stop(id=ahead)
    assert [(each.status, each.times_said) for each in await home.outcomes("a")] == [("done", 2)]


async def test_the_switch_holds_past_the_usual_expiry_and_a_restart(make_settings, den):
    settings = make_settings(target={"den": den.address}, quiet_mode="hold", announcement_expiry=5)
    async with open_home(settings) as home:
        ahead = await home.submit(LONG)
        key = await home.submit("Held")
        home.announcer.quiet = True
        await home.stop(id=ahead)
        await home.final(ahead)
    [entry] = json.loads(home.announcer.journal.path.read_text())["open"]
    assert entry["deliveries"][0]["deadline"] > time.time() + 80_000
    async with open_home(settings) as home:
        assert "quiet mode is switched off" in home.events[0].reason
        home.announcer.quiet = False
        assert (await home.final(key)).status == "done"
