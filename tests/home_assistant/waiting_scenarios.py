"""Messages that depend on people and doors, in a real Home Assistant that is restarted."""

import os
from contextlib import asynccontextmanager

from tests.home_assistant.home import eventually, examples, home_assistant
from tests.home_assistant.script_scenarios import INCLUDES, House
from tests.support.server import running, until
from tests.support.tone import ToneModel
from wyoming_pockettts.settings import Settings

assert os.environ.get("IN_OWN_NETWORK"), "Run test_in_namespace.py, which gives these a network."

KITCHEN, BEDSIDE = "media_player.kitchen_cast", "media_player.bedroom_cast"
WASH, PARCEL = "The washing is done", "A parcel"


@asynccontextmanager
async def both(folder, data_dir):
    """Home Assistant with the manual's recipes, and the server. Nobody is at home."""
    recipes = {recipe["alias"]: recipe for recipe in examples("docs/announcements.md")[1:]}
    [reminder] = recipes[WASH]["actions"]
    reminder["data"]["repeat_every"] = 3
    recipes[WASH]["triggers"][0]["for"] = "00:00:01"
    house = House(folder)
    house.data = data_dir
    house.folder.mkdir(parents=True)
    (house.folder / "configuration.yaml").write_text(INCLUDES)
    (house.folder / "scripts.yaml").write_text("{}")
    (house.folder / "automations.yaml").write_text("[]")
    try:
        await house.start_home()
        await house.home.command("furnish")
        await house.home.post("states/binary_sensor.washer_door", state="off")
        await house.home.post("states/sensor.washer_power", state="500")
        await house.start()
        await until(lambda: house.app.speakers.complete)
        await house.scripts("POST")
        await house.automate(recipes[WASH], recipes["A parcel has come"])
        yield house.home, house.app.announcer
    finally:
        await house.close()


async def go_to(home, room):
    for each in "kitchen", "bedroom":
        sensed = {"state": "on" if each == room else "off"}
        await home.post(
            f"states/binary_sensor.{each}", attributes={"device_class": "occupancy"}, **sensed
        )


def events(announcer, words):
    return [event for event in announcer.events if event.text.startswith(words)]


def said(announcer, words):
    return [event.target for event in events(announcer, words) if event.status == "done"]


async def test_a_reminder_follows_a_person_and_a_parcel_waits_for_one(tmp_path):
    async with both(tmp_path / "before", tmp_path / "data") as (home, announcer):
        await go_to(home, "kitchen")
        await home.post("states/sensor.washer_power", state="1")
        await until(lambda: said(announcer, WASH))
        await go_to(home, "bedroom")
        await until(lambda: BEDSIDE in said(announcer, WASH))
        assert said(announcer, WASH)[0] == KITCHEN
        await go_to(home, None)
        await home.post("states/binary_sensor.mailbox", state="off")
        await home.post("states/binary_sensor.mailbox", state="on")
        await until(lambda: events(announcer, PARCEL))

    async with both(tmp_path / "after", tmp_path / "data") as (home, announcer):
        assert (said(announcer, WASH), said(announcer, PARCEL)) == ([], [])
        await go_to(home, "bedroom")
        await until(lambda: said(announcer, WASH) and said(announcer, PARCEL))
        await go_to(home, "kitchen")
        await until(lambda: KITCHEN in said(announcer, WASH))
        await home.post("states/binary_sensor.washer_door", state="on")
        await until(lambda: not announcer.journal.open)
        assert said(announcer, PARCEL) == [BEDSIDE]
        [end] = [event for event in events(announcer, WASH) if event.finished]
        assert {outcome.code for outcome in end.outcomes} == {"until"}

        await home.command("reset")
        await home.post("events/pockettts_again", area_id="kitchen", token="again", age="0")

        async def played():
            return [note["player"] for note in await home.command("log") if note["what"] == "start"]

        assert await eventually(played) == [KITCHEN]


async def test_a_door_that_was_opened_and_shut_while_the_server_was_down(tmp_path):
    (tmp_path / "configuration.yaml").write_text("history:")
    async with home_assistant(tmp_path) as home:
        await home.command("furnish")
        access = {"ha_url": "http://127.0.0.1:8123", "ha_token": home.token}
        settings = Settings(
            data_dir=tmp_path / "data", standby=False, http=False, zeroconf=False, **access
        )
        meanwhile = {"binary_sensor.opened": "on", "binary_sensor.away": "unavailable"}
        async with running(settings, [ToneModel()]) as app:
            await app.announcer.halt()
            for door in meanwhile:
                await home.post(f"states/{door}", state="off")
                reminder = {"text": "Wash.", "id": door, "until": door, "targets": KITCHEN}
                await app.announcer.submit(reminder)
            await until(lambda: all(each.until_seen for each in app.announcer.journal.open))
        for door, state in meanwhile.items():
            await home.post(f"states/{door}", state=state)
            await home.post(f"states/{door}", state="off")
        async with running(settings, [ToneModel()]) as app:
            await until(lambda: not app.announcer.journal.open)
            ends = [(row.id, row.status) for row in app.announcer.rows()]
        assert dict(ends) == {"binary_sensor.opened": "cancelled", "binary_sensor.away": "done"}
