"""The actions Say and Stop in a real Home Assistant, with nothing imported and no broker."""

import asyncio
import os
import time
import wave
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp
import pytest
import pytest_asyncio
import yaml

from tests.home_assistant.home import eventually, examples, home_assistant
from tests.support.broker import Broker
from tests.support.server import PATIENCE, running, until
from tests.support.tone import ToneModel
from tests.support.tools import require_program
from tests.support.voice_files import recording
from wyoming_pockettts.home_assistant import notifications, scripts
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.voices.store.details import VoiceDetails

assert os.environ.get("IN_OWN_NETWORK"), "Run test_in_namespace.py, which gives these a network."

pytestmark = pytest.mark.asyncio(loop_scope="module")
shared = pytest_asyncio.fixture(scope="module", loop_scope="module")

RELEASED = Path(__file__).with_name("released")
DOWN_SECONDS = float(os.environ.get("DOWN_SECONDS", "0"))  # On top of a wait for a resend.
SONOS, KITCHEN, DESK = "media_player.living_sonos", "media_player.kitchen_cast", "media_player.buro"
BEDSIDE, HALL = "media_player.bedroom_cast", "media_player.hall"
INCLUDES = "script: !include scripts.yaml\nautomation: !include automations.yaml\n"
BROKEN = {"handed_over": "nonsense"}
OWN_SCRIPT = {"nap": {"sequence": [{"delay": 3600}]}}


class House:
    """A Home Assistant and our server, each of which can be stopped and started."""

    def __init__(self, folder):
        self.folder, self.app = folder / "home", None
        self.data, self.tone = folder / "data", ToneModel()
        self._home, self._server = AsyncExitStack(), AsyncExitStack()

    async def start_home(self):
        await self._home.aclose()
        self.home = await self._home.enter_async_context(home_assistant(self.folder))

    async def start(self, **changes):
        await self.stop()
        settings = Settings(
            data_dir=self.data,
            seed=1,
            uri="tcp://127.0.0.1:0",
            http="127.0.0.1:10201",
            zeroconf=False,
            standby=False,
            ha_url="http://127.0.0.1:8123",
            ha_token=self.home.token,
            **changes,
        )
        self.app = await self._server.enter_async_context(running(settings, [self.tone]))
        await self.app.home_assistant.connected.wait()

    async def stop(self):
        await self._server.aclose()

    async def close(self):
        await self.stop()
        await self._home.aclose()

    async def scripts(self, method):
        url = "http://127.0.0.1:10201/v1/home-assistant/scripts"
        async with aiohttp.request(method, url) as reply:
            return await reply.json()

    async def say(self, script="pockettts_say", **fields):
        answer = await self.home.post(f"services/script/{script}?return_response", **fields)
        return answer["service_response"]

    async def automate(self, *automations):
        (self.folder / "automations.yaml").write_text(yaml.dump(list(automations)))
        await self.home.act("automation.reload")

    async def noted(self, what):
        return [note for note in await self.home.command("log") if note["what"] == what]

    async def heard(self):
        return sorted(note["player"] for note in await self.noted("start"))

    async def finished(self):
        return [event for event in await self.noted("pockettts_event") if event["finished"]]

    async def idle(self):
        for script in ("script.pockettts_say", "script.pockettts_stop"):
            await self.home.becomes(script, "off")

    async def blueprint(self, path):
        return (self.folder / "blueprints" / path).read_text()

    async def import_blueprint(self, domain, path, text):
        url = f"https://example.org/{path}"
        await self.home.ask("blueprint/save", domain=domain, path=path, yaml=text, source_url=url)


@shared
async def house(tmp_path_factory):
    house = House(tmp_path_factory.mktemp("house"))
    house.folder.mkdir()
    (house.folder / "configuration.yaml").write_text(INCLUDES)
    (house.folder / "scripts.yaml").write_text(f"# Mine\n{yaml.dump(OWN_SCRIPT)}")
    (house.folder / "automations.yaml").write_text("[]")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scripts, "CHECK_SECONDS", 0.2)
        patch.setattr(notifications, "CHECK_SECONDS", 0.05)
        try:
            await house.start_home()
            await house.home.command("furnish")
            await house.start()
            yield house
        finally:
            await house.close()


@pytest_asyncio.fixture(loop_scope="module", autouse=True)
async def _fresh(house):
    await house.home.command("reset")


async def press_the_button():
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=require_program("chromium"))
        page = await browser.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        await page.goto("http://127.0.0.1:10201/#settings")
        card = page.get_by_role("region", name="Home Assistant", exact=True)
        await card.get_by_text("without any comments").wait_for()
        await card.get_by_role("button", name="Add the actions").click()
        await card.get_by_text("Your automations can use script.pockettts_say").wait_for()
        await browser.close()


def _pcm(path):
    with wave.open(path) as file:
        return file.readframes(file.getnframes())


def ended(response):
    return {o["target"]: o["status"] for o in response["outcomes"] if o["code"] != "left_out"}


async def test_one_press_gives_the_actions_and_touches_nothing_else(house):
    """First, as the others use them."""
    home, file = house.home, house.folder / "scripts.yaml"
    assert "Add the actions" in await home.notification("Add the action Say")
    assert file.read_text().startswith("# Mine")
    before = await house.scripts("GET")
    assert before["present"] == []
    assert {"script.pockettts_say", "script.pockettts_stop"} <= set(before["missing"])
    assert not (house.folder / "blueprints/automation/pockettts").exists()
    await home.act("script.turn_on", entity_id="script.nap")

    await press_the_button()
    made = yaml.safe_load(file.read_text())
    assert made.pop("nap") == OWN_SCRIPT["nap"]
    assert [f"script.{key}" for key in made] == before["missing"]
    [(key, by_hand)] = examples("docs/announcements.md")[0].items()
    assert made[key]["use_blueprint"]["path"] == by_hand["use_blueprint"]["path"]
    assert (await home.state("script.nap"))["state"] == "on"
    await home.no_notification("Add the action Say")

    file.write_text(f"# Again\n{file.read_text()}")
    assert (await house.scripts("POST"))["missing"] == []
    assert file.read_text().startswith("# Again")


async def test_the_form_follows_the_voices_but_waits_for_a_running_script(house):
    async def offered(field):
        with suppress(AssertionError):  # It is being loaded again.
            script = await house.home.ask("script/config", entity_id="script.pockettts_say")
            return script["config"]["fields"][field]["selector"]["select"]["options"]

    assert await offered("voice") == ["alba", "marius"]
    assert await offered("language") == ["en"]
    fields = {"repeat": 2, "repeat_every": 600, "id": "long", "areas": ["buro"]}
    waiting = asyncio.create_task(house.say(message="Hi.", **fields))
    await eventually(house.heard)
    await house.app.speech.editor.add("grandma", recording(), VoiceDetails())
    await eventually(lambda: house.noted("end"))
    await house.say(message="Meanwhile, the server has had time to see it.", areas="kitchen")
    assert "grandma" not in await offered("voice")
    await house.home.act("script.pockettts_stop", id="long")
    assert ended(await waiting) == {DESK: "cancelled"}

    async def has_grandma():
        return "grandma" in (await offered("voice") or ())

    await eventually(has_grandma)
    assert (await house.home.state("script.nap"))["state"] == "on"
    await house.home.act("script.turn_off", entity_id="script.nap")


async def test_every_name_for_a_room_works_or_is_refused(house):
    device = (await house.home.ask("config/entity_registry/get", entity_id=DESK))["device_id"]
    working = [
        {"targets": ["buro"]},
        {"target": {"area_id": "buro"}},
        {"entity_id": DESK},
        {"area_id": ["buro"]},
        {"label_id": "work"},
        {"device_id": device},
        {"room": "Büro"},
        {"area": "buro", "labels": [], "floors": None, "id": ""},
        {"media_player": DESK},
    ]
    # One that is stopped has shown where it would be said, without the time to say it.
    calls = [
        asyncio.create_task(house.say(message=f"Number {n}.", repeat=9, **fields))
        for n, fields in enumerate([*working, {"floor_id": "upstairs", "area_id": "buro, kitchen"}])
    ]

    async def all_taken():
        answers = await house.noted("pockettts_taken")
        return len({each["token"] for each in answers if not each["finished"]}) == len(calls)

    await eventually(all_taken)
    await house.home.act("script.pockettts_stop")
    *single, several = [set(ended(response)) for response in await asyncio.gather(*calls)]
    assert (single, several) == ([{DESK}] * len(working), {DESK, KITCHEN, BEDSIDE})

    await house.home.command("reset")
    for name, value in {"players": DESK, "Area": "buro", "zimmer": [], "data": {"a": 1}}.items():
        response = await house.say(message="Secret.", **{name: value})
        assert (response["said"], name in response["outcomes"][0]["reason"]) == (False, True)
    response = await house.say(message="Secret.", area_id="buro", exclude={"entity_id": DESK})
    assert (response["said"], "exclude" in response["outcomes"][0]["reason"]) == (False, True)
    blanks = [{"targets": []}, {"targets": None}, {"area_id": None}, {"entity_id": ""}]
    for nobody in (*blanks, {"areas": ""}):
        assert (await house.say(message="Secret.", **nobody))["outcomes"][0]["code"] == "no_targets"
    assert not [e for e in await house.noted("pockettts_event") if e["status"] == "queued"]
    assert "Secret." in await house.home.notification("refused a message")
    await house.say(message="Secret.", areas="buro")
    await house.home.no_notification("refused a message")


async def test_a_stop_keeps_its_turn_and_ends_nothing_for_a_room_that_was_not_found(house):
    def later(script, **variables):
        target = {"entity_id": f"script.pockettts_{script}"}
        return {"action": "script.turn_on", "target": target, "data": {"variables": variables}}

    await house.say(message="On.", areas="buro", id="on", repeat=99, wait_until_said=False)
    await house.home.act("script.pockettts_stop", area_id=None)
    assert house.app.announcer.is_open("on")
    actions = [later("say", message="Off.", id="off", repeat=99), later("stop")]
    await house.automate(
        {"triggers": [{"trigger": "event", "event_type": "go"}], "actions": actions}
    )
    await house.home.post("events/go")

    async def both_ended():
        return {event["id"] for event in await house.finished()} >= {"on", "off"}

    await eventually(both_ended)
    await house.automate()


async def test_a_stop_or_an_again_with_a_mistyped_field_does_nothing(house):
    home = house.home
    alarm = {"priority": "urgent", "repeat": 9, "repeat_every": 600, "wait_until_said": False}
    await house.say(message="Fire.", areas="buro", id="fire", **alarm)
    await eventually(lambda: house.noted("end"))
    await home.command("reset")
    mistyped = [{"name": "wash"}, {"zimmer": None}, {"ID": "wash", "areas": "buro"}]
    for fields in (*mistyped, {"id": ""}, {"id": None}):
        for action, title in ("stop", "stopped nothing"), ("again", "refused a message"):
            await home.act("persistent_notification.dismiss_all")
            await home.act(f"script.pockettts_{action}", **fields)
            [event] = await eventually(house.finished)
            assert (event["status"], event["field"]) == ("failed", next(iter(fields)))
            assert event["field"] in await home.notification(title)
            await house.idle()
            await home.command("reset")
    await home.act("script.pockettts_stop", areas=None)
    gone = {"script": "script.pockettts_stop", "began": 1.0}
    await home.post("events/pockettts_stop", fields={}, **gone)
    assert "targets: all" in (await eventually(house.finished))[0]["reason"]
    assert house.app.announcer.is_open("fire")
    await home.post("events/pockettts_stop", fields={"id": "fire"}, **gone)
    await until(lambda: not house.app.announcer.is_open("fire"))
    await home.act("persistent_notification.dismiss_all")


async def test_a_message_whose_trace_is_gone_is_not_said_everywhere(house):
    call = {"token": "gone", "script": "script.pockettts_say", "began": 1.0}
    await house.home.post("events/pockettts_say", fields={"message": "Lost."}, **call)
    [event] = await eventually(house.finished)
    assert (event["status"], await house.heard()) == ("failed", [])
    assert "targets: all" in await house.home.notification("refused a message")
    await house.start()
    await house.home.no_notification("refused a message")


async def test_every_field_of_a_message_arrives_as_it_was_given(house):
    words = 'He said "{{ 1 + 1 }}" at 007.'
    fields = {"voice": "marius", "language": "en", "speed": 2, "volume": 0.5}
    more = {"speaker_volume": 0.4, "expires": "2999-01-01T00:00:00+00:00", "priority": "high"}
    response = await house.say(text=words, id=7, areas="buro", occupied=False, **fields, **more)
    assert (response["id"], response["said"]) == (7, True)
    [start] = await house.noted("start")
    own = await house.app.service.synthesize(Request(text=words, **fields))
    assert (_pcm(start["file"]), start["volume"]) == (own.pcm, 0.4)
    assert (await house.finished())[0]["text"] == words


async def test_the_manuals_recipes(house):
    home = house.home
    recipes = {recipe["alias"]: recipe for recipe in examples("docs/announcements.md")[1:]}
    assert recipes["The washing is done"]["triggers"][0].pop("for") == "00:03:00"
    await house.automate(*recipes.values())

    # Nothing has happened when a device or Home Assistant comes back.
    for entity_id, state in {
        "sensor.washer_power": "0",
        "binary_sensor.doorbell": "on",
        "binary_sensor.mailbox": "on",
    }.items():
        for each in state, "unavailable", state, "unknown", state:
            await home.post(f"states/{entity_id}", state=each)
    await home.post("states/sensor.washer_power", state="500")
    for sensor in "washer_door", "doorbell", "mailbox":
        await home.post(f"states/binary_sensor.{sensor}", state="off")
    await house.say(message="It comes after all that was sent.", targets=[])
    assert {event["code"] for event in await house.noted("pockettts_event")} == {"no_targets"}

    await home.command("reset")
    await home.post("states/binary_sensor.garage_smoke", state="unavailable")
    await home.post("states/binary_sensor.garage_smoke", state="on")

    async def alarmed():
        return set(await house.heard()) >= {SONOS, KITCHEN, DESK, BEDSIDE}

    await eventually(alarmed)
    assert {start["volume"] for start in await house.noted("start")} == {0.8}
    await home.post("states/binary_sensor.garage_smoke", state="off")
    assert (await eventually(house.finished))[0]["id"] == "garage_smoke"

    await home.command("reset")
    await home.post("states/binary_sensor.doorbell", state="on")
    await eventually(house.finished)
    await house.idle()
    assert await house.heard() == [KITCHEN, SONOS]
    assert not [text for text in (await home.notifications()).values() if "rang" in text]

    await home.command("reset")
    occupancy = {"device_class": "occupancy"}
    await home.post("states/binary_sensor.kitchen", state="on", attributes=occupancy)
    await home.post("states/sensor.washer_power", state="1")
    assert await eventually(house.heard) == [KITCHEN]
    await eventually(lambda: house.noted("end"))
    await home.post("states/binary_sensor.washer_door", state="on")
    assert "until" in {o["code"] for o in (await eventually(house.finished))[0]["outcomes"]}

    await home.command("reset")
    for watts in "500", "1":  # Someone has emptied it already.
        await home.post("states/sensor.washer_power", state=watts)
    assert "until" in {o["code"] for o in (await eventually(house.finished))[0]["outcomes"]}
    assert await house.heard() == []

    await home.command("reset")
    await home.post("states/binary_sensor.kitchen", state="off", attributes=occupancy)
    await home.post("states/binary_sensor.mailbox", state="on")
    await eventually(lambda: house.noted("pockettts_event"))
    await house.idle()
    await home.post("states/binary_sensor.bedroom", state="on", attributes=occupancy)
    await eventually(house.finished)
    assert await house.heard() == [BEDSIDE]

    await home.command("reset")
    await home.act("script.pockettts_again", areas=["bedroom"])
    assert "parcel" in (await eventually(house.finished))[0]["text"]
    assert await house.heard() == [BEDSIDE]

    await house.say(message="The cat is in.", areas="attic")
    assert "The cat is in." in await home.notification("An announcement was missed")
    await house.automate()


async def test_an_alarm_that_a_speaker_missed_is_a_notification_until_it_plays_again(house):
    await house.home.command("tell", entity_id=DESK, method="vanish", gone=True)
    fields = {"priority": "urgent", "speakers": [DESK, SONOS], "expires": 1}
    assert (await house.say(message="[Smoke](x).", **fields))["said"]
    notification = await house.home.notification("An alarm was not played")
    assert r"“\[Smoke\](x).” was not played at Desk." in notification
    assert "Living" not in notification
    await eventually(lambda: asyncio.to_thread(_is_stored, house.data, "Smoke"))
    await house.start()
    await house.home.command("tell", entity_id=DESK, method="vanish", gone=False)
    await house.say(chime="ding", speakers=DESK)
    await house.home.no_notification("An alarm was not played")


async def test_chime_tts_automations_move_by_the_page(house):
    async def played(*automations):
        await house.home.command("reset")
        trigger = {"trigger": "event", "event_type": "go"}
        await house.automate(*({"triggers": [trigger], "actions": [each]} for each in automations))
        await house.home.post("events/go")

        async def all_ended():
            return len(await house.finished()) == len(automations)

        await eventually(all_ended)
        starts = await house.noted("start")
        return sorted((s["player"], s["volume"], _pcm(s["file"])) for s in starts)

    def call(target=None, **data):
        return {"action": "script.pockettts_say", "target": target or {}, "data": data}

    dryer, segments, tags = examples("docs/moving-from-chime-tts.md")
    device = (await house.home.ask("config/entity_registry/get", entity_id=BEDSIDE))["device_id"]
    theirs = await played(
        dryer | {"target": {"entity_id": KITCHEN}},
        segments | {"target": {"area_id": "buro"}},
        call({"entity_id": [SONOS]}, message="Gate.", chime_path="ding", offset=300, cache=True),
        call({"device_id": device}, message="{{ 20 + 1 }}", options="voice: marius"),
        call(entity_id=SONOS, end_chime_path="/media/ding.mp3", volume_level=0.3, fade_audio=True),
    )
    words = dryer["data"]["message"]
    ours = await played(
        call(message=words, chime="ding", speed=1.2, speaker_volume=0.5, areas="kitchen"),
        call(**tags["data"], areas="buro"),
        call(message="[pause 300ms] Gate.", chime="ding", speakers=SONOS),
        call(message="21", voice="marius", areas="bedroom"),
        call(end_chime="ding", speaker_volume=0.3, speakers=SONOS),
    )
    assert len(theirs) == 5
    assert theirs == ours
    await house.automate()
    response = await house.say(message="Hello.", entity_id=DESK, tts_pitch=3)
    assert "no tts_pitch. Choose another voice." in response["outcomes"][0]["reason"]


async def test_calls_while_the_server_is_down_are_heard_once_when_it_is_back(house):
    await house.say(
        message="On.", areas="buro", id="old", repeat=9, repeat_every=3, wait_until_said=False
    )
    await house.stop()
    await house.home.command("reset")
    waiting = asyncio.create_task(house.say(message="One.", areas="kitchen"))
    dropped = asyncio.create_task(house.say(message="Two.", areas="bedroom", id="dropped"))
    mistyped = asyncio.create_task(house.say(message="Secret.", zimmer="buro"))
    await house.home.becomes("script.pockettts_say", "on")
    for _ in range(2):  # Their traces, which are newer, have nothing to tell.
        await house.home.act("script.turn_on", entity_id="script.pockettts_say", variables=BROKEN)
    late, alarm, _ = await asyncio.gather(
        house.say(message="Three.", areas="bedroom", expires=1, priority="urgent"),
        house.say(message="Four.", areas="living_room", id="sent", wait_until_said=False),
        house.home.act("script.pockettts_stop", id="old"),
    )
    assert (late["said"], late["outcomes"][0]["code"]) == (False, "no_answer")
    assert "did not answer" in await house.home.notification("An alarm was not played")
    assert alarm == {"id": "sent"}
    await house.home.act("script.pockettts_stop", id="dropped")
    await house.home.act("script.pockettts_stop", name="dropped")
    assert (await dropped)["outcomes"][0]["code"] == "stopped"
    await asyncio.sleep(DOWN_SECONDS)

    await house.start()
    back = time.time()
    assert ended(await waiting) == {KITCHEN: "done"}
    assert "zimmer" in (await mistyped)["outcomes"][0]["reason"]
    await house.home.no_notification("An alarm was not played")
    assert "name" in await house.home.notification("stopped nothing")
    await house.idle()

    async def all_ended():
        return {"old", "sent"} <= {event["id"] for event in await house.finished()}

    await eventually(all_ended)
    starts = [start for start in await house.noted("start") if start["player"] != DESK]
    assert sorted(start["player"] for start in starts) == [KITCHEN, SONOS]
    print("Seconds from its return:", [start["at"] - back for start in starts])  # noqa: T201


async def test_a_stop_for_a_room_works_before_the_rooms_are_listed(house):
    fields = {"text": "On.", "areas": "buro", "repeat": 9, "repeat_every": 600, "id": "early"}
    await house.app.announcer.submit(fields)
    await eventually(lambda: house.noted("end"))
    await house.start()
    assert await house.app.announcer.stop({"areas": "buro"}) == 1


async def test_the_blueprints_of_1_1_0_speak_where_they_did_updated_or_not(house, tmp_path):
    home, say = house.home, (RELEASED / "say-1.1.0.yaml").read_text()
    await house.stop()
    await house.import_blueprint("script", "someone/say.yaml", say)
    await house.import_blueprint("script", "edited.yaml", say.replace("max: 100", "max: 9"))
    for release in ("1.0.0", "1.1.0"):
        text = (RELEASED / f"announce-{release}.yaml").read_text()
        await house.import_blueprint("automation", f"{release}.yaml", text)
    for key, path in {"say": "someone/say.yaml", "edited": "edited.yaml"}.items():
        await home.post(f"config/script/config/{key}", use_blueprint={"path": path})
    edited = await house.blueprint("script/edited.yaml")
    when = [{"trigger": "event", "event_type": "rang"}]
    inputs = {"when": when, "message": "Hi.", "chime": "none"}
    await house.automate(
        {"use_blueprint": {"path": "1.0.0.yaml", "input": inputs | {"areas": ["buro"]}}},
        {"use_blueprint": {"path": "1.1.0.yaml", "input": inputs}},
    )
    async with Broker(tmp_path) as broker, broker.watcher() as watcher:
        await home.add_broker(broker)
        await house.start(mqtt=broker.url)
        assert "edited.yaml" in (told := await home.notification("is not kept up to date"))
        assert "someone" not in told
        assert await house.blueprint("script/edited.yaml") == edited
        for path in ("script/someone/say.yaml", "automation/1.0.0.yaml", "automation/1.1.0.yaml"):
            assert "grandma" in (updated := await house.blueprint(path))
            assert "source_url: https://example.org/" in updated

        everywhere = {SONOS, KITCHEN, DESK, BEDSIDE, HALL}
        calls = [
            house.say(script, message=f"{script} {n}", **fields)
            for script in ("say", "edited")
            for n, fields in enumerate(({"areas": [], "labels": None}, {"floors": "upstairs"}))
        ]
        responses = await asyncio.gather(*calls)
        assert all(response["said"] for response in responses)
        assert [set(ended(response)) for response in responses] == [everywhere, {BEDSIDE}] * 2

        await home.command("reset")
        await watcher.sees("pockettts/status", "online")
        await home.post("events/rang")

        async def both():
            return len(events := await house.finished()) == 2 and events

        places = sorted((set(ended(event)) for event in await eventually(both)), key=len)
        assert places == [{DESK}, everywhere]

        (await home.session.delete("/api/config/script/config/edited")).raise_for_status()
        await home.act("script.reload")
        await home.ask("blueprint/delete", domain="script", path="edited.yaml")
        await home.no_notification("is not kept up to date")
        await house.import_blueprint("script", "edited.yaml", edited)
        await house.start()
        await home.notification("is not kept up to date")
        await home.act("persistent_notification.dismiss_all")
        await eventually(lambda: asyncio.to_thread(_is_stored, house.data, "blueprints"))
        await house.start()


def _is_stored(data, word):
    return any(word in file.read_text() for file in data.rglob("*notifications.json"))


async def test_a_call_at_the_start_of_home_assistant_is_heard_once(house):
    """Last, as the players are gone after it. The Supervisor lets us connect only later."""
    call = {"action": "script.pockettts_say", "data": {"message": "Hello.", "entity_id": HALL}}
    after = {"event": "done"}
    started = {"trigger": "homeassistant", "event": "start"}
    await house.automate({"alias": "Hello", "triggers": [started], "actions": [call, after]})
    await house.stop()
    await house.start_home()
    await house.home.becomes("script.pockettts_say", "on")
    before = set(house.folder.glob("*.played"))
    await house.start()
    await house.idle()
    assert len(set(house.folder.glob("*.played")) - before) == 1
    assert await house.home.notifications() == {}
