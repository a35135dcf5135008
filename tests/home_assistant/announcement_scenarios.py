"""The add-on with no broker, in a real Home Assistant with many kinds of speaker."""

import asyncio
import os
import shutil
import time
import wave
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
import pytest_asyncio
import yaml

from tests.announce.support import around_now
from tests.home_assistant.home import ROOT, eventually, examples, home_assistant
from tests.supervisor.mock import MockSupervisor, running_addon
from tests.support.satellite import real_satellite
from tests.support.server import until
from tests.support.tone import ToneModel
from wyoming_pockettts.announce.audio import PART_SECONDS
from wyoming_pockettts.errors import BusyError
from wyoming_pockettts.home_assistant.addon.options import Layout
from wyoming_pockettts.speech.request import Request

assert os.environ.get("IN_OWN_NETWORK"), "Run test_in_namespace.py, which gives these a network."

pytestmark = pytest.mark.asyncio(loop_scope="module")
shared = pytest_asyncio.fixture(scope="module", loop_scope="module")

SONOS, KITCHEN = "media_player.living_sonos", "media_player.kitchen_cast"
DESK, BEDSIDE = "media_player.buro", "media_player.bedroom_cast"
MUSIC = "http://music.example/album.mp3"
BRIEFING = " ".join(
    f"This is item {word} of the morning's briefing, read out at ease."
    for word in ("one", "two", "three", "four", "five", "six", "seven", "eight") * 2
)


@shared
async def home(tmp_path_factory):
    async with home_assistant(tmp_path_factory.mktemp("home")) as started:
        await started.command("furnish")
        folder = started.folder / "blueprints" / "script"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "blueprints" / "say.yaml", folder)
        await configure(started)
        yield started


async def configure(home, *automations):
    scripts = {"say": {"use_blueprint": {"path": "say.yaml"}}}
    content = yaml.dump({"script": scripts, "automation": list(automations)})
    (home.folder / "configuration.yaml").write_text(content)
    await home.act("script.reload")
    await home.act("automation.reload")


@shared
async def house(home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("house")
    layout = Layout(root=folder)
    layout.settings_file.parent.mkdir()
    layout.settings_file.write_text("max_requests = 4")
    async with real_satellite(folder, rate=22050) as satellite, MockSupervisor(home) as mock:
        entry = await home.add("wyoming", host="127.0.0.1", port=satellite.port)
        satellite.entity = await home.entity(entry, "assist_satellite")
        await eventually(lambda: home.available(satellite.entity))
        device = (await home.ask("config/entity_registry/get", entity_id=satellite.entity))[
            "device_id"
        ]
        await home.ask("config/device_registry/update", device_id=device, area_id="ground_floor")
        await home.ask(
            "config/entity_registry/update", entity_id="media_player.hall", hidden_by="user"
        )
        async with running_addon(layout, mock, [ToneModel()], check_seconds=30) as addon:
            assert addon.live.current.mqtt is None
            await eventually(lambda: home.command("listens", event_type="pockettts_stop"))
            # It comes once the imported blueprint is up to date, which loads the script again.
            await home.notification("Add the action Say")
            yield SimpleNamespace(app=addon, satellite=satellite)


@pytest_asyncio.fixture(loop_scope="module", autouse=True)
async def _fresh(home):
    await home.command("reset")


async def say(home, **fields):
    return (await home.post("services/script/say?return_response", **fields))["service_response"]


async def noted(home, what, player=None):
    log = await home.command("log")
    return [note for note in log if note["what"] == what and player in {None, note.get("player")}]


def ended(response):
    return {o["target"]: o["status"] for o in response["outcomes"] if o["code"] != "left_out"}


async def attributes(home, entity_id):
    state = await home.state(entity_id)
    return state["attributes"] | {"state": state["state"]}


async def test_the_script_says_so_when_the_addon_is_not_running(home):
    """First, as `house` starts it."""
    response = await say(home, message="Is anyone there?", expires=1)
    assert (response["said"], response["outcomes"][0]["code"]) == (False, "no_answer")


async def test_a_doorbell_in_three_rooms_leaves_all_as_it_was(home, house):
    [doorbell] = [e for e in examples("addon/DOCS.md") if e["action"] == "script.pockettts_say"]
    doorbell["action"] = "script.say"
    doorbell["data"]["areas"] = ["living_room", "kitchen", "buro", "ground_floor"]
    assert doorbell["data"]["speaker_volume"] == 0.6
    steps = [
        doorbell | {"response_variable": "answer"},
        {"event": "next_step", "event_data": {"answer": "{{ answer }}"}},
    ]
    await configure(
        home, {"triggers": [{"trigger": "event", "event_type": "rang"}], "actions": steps}
    )
    before = len(house.satellite.heard())
    await home.post("events/rang")
    [step] = await eventually(lambda: noted(home, "next_step"))

    speakers = SONOS, KITCHEN, DESK
    assert ended(step["answer"]) == dict.fromkeys((*speakers, house.satellite.entity), "done")
    assert step["answer"]["said"] is True
    starts = await noted(home, "start")
    assert sorted((s["player"], s["volume"]) for s in starts) == sorted((s, 0.6) for s in speakers)
    assert step["at"] > max(start["at"] + start["seconds"] for start in starts)
    heard = (len(house.satellite.heard()) - before) / 2 / 22050
    assert heard == pytest.approx(starts[0]["seconds"], abs=0.1)
    for speaker in speakers:
        now = await attributes(home, speaker)
        assert (now["state"], now["volume_level"], now["media_content_id"]) == (
            "playing",
            0.2,
            MUSIC,
        )
    assert 100 <= (await attributes(home, KITCHEN))["media_position"] < 130
    touched = {note["player"] for note in await home.command("log") if "player" in note}
    assert touched == set(speakers)
    assert {note["player"] for note in await noted(home, "volume")} == {KITCHEN}


async def test_floors_labels_numbers_and_a_speaker_that_is_off(home, house):
    await home.command("reset", entity_id=BEDSIDE, state="off")
    fields = {"floors": "upstairs", "labels": ["work"], "speaker_volume": 0.5, "id": "7"}
    response = await say(home, message="42", **fields)
    assert ended(response) == {BEDSIDE: "done", DESK: "done"}
    assert {outcome["label"] for outcome in response["outcomes"]} == {"Bedside", "Desk"}
    starts = await noted(home, "start")
    assert [start["volume"] for start in starts] == [0.5, 0.5]
    own = await house.app.service.synthesize(Request(text="42"))
    with wave.open(starts[0]["file"]) as file:
        assert file.readframes(file.getnframes()) == own.pcm
    assert [note["volume"] for note in await noted(home, "volume")] == [0.5, 0.2]
    assert (await home.state(BEDSIDE))["state"] == "off"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"areas": ["attic"], "labels": None, "floors": []}, "no area"),
        ({"floors": 3}, "no floor"),
        ({"speaker_volume": 60}, "0.6"),
    ],
)
async def test_a_mistake_is_in_the_response(home, house, fields, cause):
    response = await say(home, message="Hi", **fields)
    assert response["said"] is False
    assert cause in response["outcomes"][0]["reason"]


async def test_a_repeated_message_stops_when_it_is_acknowledged(home, house):
    fields = {"repeat": 50.0, "repeat_every": 1, "id": "washing", "wait_until_said": False}
    response = await say(home, message="Done.", areas=["buro"], **fields)
    assert response == {"id": "washing"}

    async def twice():
        return len(await noted(home, "end")) >= 2

    await eventually(twice)
    await home.post("events/pockettts_stop", id="washing")
    await until(lambda: not house.app.announcer.is_open("washing"))
    times = len(await noted(home, "start"))
    assert (await say(home, chime="ding", areas=["buro"]))["said"]
    assert len(await noted(home, "start")) - times in {1, 2}  # One may have been on its way.
    last = [e for e in await noted(home, "pockettts_event") if e["id"] == "washing"][-1]
    assert (last["status"], last["finished"]) == ("cancelled", True)


async def test_a_repeated_message_that_was_stopped_has_been_said(home, house):
    fields = {"repeat": "5", "repeat_every": "600", "id": "bins", "occupied": "off", "voice": ""}
    waiting = asyncio.create_task(say(home, message="Bins.", areas="buro", expires=None, **fields))

    async def once():
        return any(e["status"] == "done" for e in await noted(home, "pockettts_event"))

    await eventually(once)
    await home.post("events/pockettts_stop", id="bins")
    response = await waiting
    assert (response["said"], ended(response)) == (True, {DESK: "cancelled"})


async def test_one_for_occupied_rooms_is_silent_in_an_empty_house(home, house):
    before = house.satellite.heard()
    response = await say(home, message="Tea.", occupied=True)
    assert {outcome["code"] for outcome in response["outcomes"]} == {"unoccupied"}
    assert not (await say(home, message="Tea.", occupied=[]))["said"]
    assert (await noted(home, "start"), house.satellite.heard()) == ([], before)

    await home.post(
        "states/binary_sensor.kitchen", state="on", attributes={"device_class": "occupancy"}
    )
    assert (await say(home, message="Tea.", occupied=True))["said"]
    assert [start["player"] for start in await noted(home, "start")] == [KITCHEN]


async def test_names_follow_the_house(home, house):
    def labels():
        return {target.name: target.label for target in house.app.announcer.targets()}

    expected = {"buro": "Büro", "living_room": "Living room", SONOS: "Living room (Sonos)"}
    assert (expected | {"floor:upstairs": "Upstairs"}).items() <= labels().items()
    await home.ask("config/area_registry/update", area_id="buro", name="Study")
    await until(lambda: labels()["buro"] == "Study")
    assert house.app.home_assistant.status().state == "connected"


async def note_clips(satellite, clips):
    """When each began to reach a satellite's player, and its length in seconds."""
    size, last = satellite.speaker.stat().st_size, 0
    while True:
        await asyncio.sleep(0.02)
        if grown := satellite.speaker.stat().st_size - size:
            if time.time() - last > 0.9:
                clips.append([time.time(), 0])
            size, last = size + grown, time.time()
            clips[-1][1] += grown / 2 / 22050


async def test_an_alarm_gets_through_everything(home, house):
    app, satellite = house.app, house.satellite.entity
    players = SONOS, KITCHEN, DESK, BEDSIDE
    await home.command("reset", entity_id=BEDSIDE, state="idle", volume=0.05, muted=True)
    await app.live.change({"quiet_hours": around_now(), "target": {"down": "group:kitchen"}})
    briefing = await app.service.synthesize(Request(text=BRIEFING))
    assert briefing.seconds > 2 * PART_SECONDS
    clips = []
    watching = asyncio.create_task(note_clips(house.satellite, clips))
    await say(
        home,
        message=BRIEFING,
        speakers=[SONOS, KITCHEN, DESK, satellite],
        id="briefing",
        wait_until_said=False,
    )

    async def all_busy():
        satellite_state = (await home.state(satellite))["state"]
        return len(await noted(home, "start")) == 3 and satellite_state == "responding"

    await eventually(all_busy)
    async with AsyncExitStack() as listeners:  # Each takes a place, and reads nothing.
        for _ in range(app.live.current.max_requests):
            speech = await listeners.enter_async_context(
                app.service.speak(Request(text=BRIEFING + " More.", raw=True))
            )
            await anext(aiter(speech))
        with pytest.raises(BusyError):
            await app.service.synthesize(Request(text="Is there room?"))
        sent = time.time()
        response = await say(home, message="Smoke in the garage.", priority="urgent")
    await home.post("events/pockettts_stop")
    watching.cancel()
    assert ended(response) == dict.fromkeys((*players, satellite), "done")

    alarm = await app.service.synthesize(Request(text="Smoke in the garage."))
    waits = {}
    for player in players:
        starts = await noted(home, "start", player)
        start = next(s for s in starts if s["at"] > sent and s["volume"] == 0.8)
        assert start["seconds"] == pytest.approx(alarm.seconds, abs=0.01)
        earlier = [s for s in starts if s["at"] < start["at"] and player in {SONOS, DESK}]
        # Music Assistant gets a message whole.
        assert player == DESK or all(s["seconds"] <= PART_SECONDS for s in earlier)
        assert len(earlier) <= 1
        waits[player] = start["at"] - max([sent, *(s["at"] + s["seconds"] for s in earlier)])
    # The satellite's player is a file, which gets each clip at once.
    (part_began, part), (alarm_began, sound) = clips[:2]
    assert part <= PART_SECONDS
    assert sound == pytest.approx(alarm.seconds, abs=0.1)
    waits[satellite] = alarm_began - (part_began + part)
    print("Seconds from each speaker's next chance to the alarm:", waits)  # noqa: T201
    assert max(waits.values()) < 3
    bedside = await attributes(home, BEDSIDE)
    assert (bedside["volume_level"], bedside["is_volume_muted"]) == (0.05, True)
