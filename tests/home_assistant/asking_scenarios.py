"""Questions, links and chimes from the media folder, in a real Home Assistant."""

import asyncio
import os
import time
from datetime import datetime

import aiohttp
import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.home_assistant.home import eventually, examples
from tests.home_assistant.script_scenarios import INCLUDES, House
from tests.home_assistant.waiting_scenarios import go_to
from tests.support.server import until
from wyoming_pockettts.audio.chimes import built_in_chime
from wyoming_pockettts.audio.decoding import decode
from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.home_assistant import links, questions

pytestmark = pytest.mark.asyncio(loop_scope="module")

KITCHEN, BEDROOM = "assist_satellite.kitchen", "assist_satellite.bedroom"
SHELF = "media_player.kitchen_sonos"
MEDIA = "media-source://media_source/local/"
GONG, GONG_SECONDS = f"{MEDIA}My sounds/Tür gong.flac", 2.4
API = "http://127.0.0.1:10201/v1/announcements"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def house(tmp_path_factory):
    house = House(tmp_path_factory.mktemp("house"))
    media = house.folder / "media"
    (media / "My sounds").mkdir(parents=True)
    gong = encode(built_in_chime("ding", 16_000) * 3, 16_000, "flac")
    (media / GONG.removeprefix(MEDIA)).write_bytes(gong)
    (house.folder / "outside.flac").write_bytes(gong)
    (media / "broken.mp3").write_text("No sound.")
    (house.folder / "configuration.yaml").write_text(INCLUDES)
    (house.folder / "scripts.yaml").write_text("{}")
    (house.folder / "automations.yaml").write_text("[]")
    try:
        await house.start_home()
        await house.home.command("furnish", askers=True)
        await house.start()
        await until(lambda: house.app.speakers.complete)
        assert "script.pockettts_ask" in (await house.scripts("POST"))["present"]
        yield house
    finally:
        await house.close()


@pytest_asyncio.fixture(loop_scope="module", autouse=True)
async def _fresh(house):
    house.app.announcer.quiet = False
    await go_to(house.home, "kitchen")
    await house.home.command("reset")


async def ask(house, **fields):
    return await house.say("pockettts_ask", **{"message": "Shall I?"} | fields)


async def story(house):
    told = {"start", "end", "listened"}
    return [(n["player"], n["what"]) for n in await house.home.command("log") if n["what"] in told]


async def test_the_manuals_automation_branches_on_yes_no_and_silence(house):
    [garage] = [each for each in examples("docs/announcements.md") if "pockettts_ask" in str(each)]
    home = house.home
    assert garage["actions"][0] in examples("addon/DOCS.md")
    assert garage["triggers"][0].pop("for") == "00:30:00"
    garage["actions"].append({"event": "next_step"})
    await house.automate(garage)
    for reply, closed, told in (
        ("Yes, please.", [["cover.garage"]], []),
        ("Nein.", [], []),
        ("What was that?", [], ["The garage is open."]),
        (None, [], ["The garage is open. Nobody answered."]),
    ):
        await home.command("reset", entity_id=KITCHEN, replies=[reply])
        await home.act("persistent_notification.dismiss_all")
        for state in "closed", "open":
            await home.post("states/cover.garage", state=state)
        await eventually(lambda: house.noted("next_step"))
        assert [note["entity_id"] for note in await house.noted("closed")] == closed
        assert [text for text in (await home.notifications()).values() if "garage" in text] == told
        assert await house.heard() == [KITCHEN]


@pytest.mark.parametrize("state", ["idle", "responding"])
async def test_an_alarm_reaches_a_satellite_that_never_listened(house, monkeypatch, state):
    """Home Assistant itself holds the satellite, and no caller can cancel that."""
    monkeypatch.setattr(questions, "HANG_SECONDS", 1)
    await house.home.command("reset", entity_id=KITCHEN, hangs_as=state)
    asking = asyncio.create_task(ask(house))
    await eventually(lambda: house.noted("hanging"))
    assert (await house.say(message="Fire.", speakers=[KITCHEN], priority="urgent"))["said"]
    assert (await asking)["reason"] == "Nobody answered."
    assert [note["player"] for note in await house.noted("reloaded")] == [KITCHEN]


async def test_a_question_that_hangs_leaves_its_satellite_free(house, monkeypatch):
    monkeypatch.setattr(questions, "LISTEN_SECONDS", 2 - house.app.live.current.target_timeout)
    await house.home.command("reset", entity_id=KITCHEN, hangs_as="idle")
    assert not (await ask(house))["answered"]
    assert len(await house.noted("reloaded")) == 1
    assert (await house.say(message="Tea.", speakers=[KITCHEN]))["said"]


async def test_any_message_frees_an_idle_satellite_that_hangs(house, monkeypatch):
    monkeypatch.setattr(questions, "HANG_SECONDS", 0)
    await house.home.command("reset", entity_id=KITCHEN, hangs_as="idle")
    asking = asyncio.create_task(ask(house))
    await eventually(lambda: house.noted("hanging"))
    await house.home.act("script.pockettts_stop")
    assert (await asking)["reason"] == "It was stopped."
    assert (await house.say(message="Tea.", speakers=[KITCHEN]))["said"]


async def test_only_an_alarm_cuts_another_programs_announcement(house, monkeypatch):
    monkeypatch.setattr(questions, "HANG_SECONDS", 0)
    await house.home.command("tell", entity_id=KITCHEN, method="announce_for", seconds=2)
    assert (await house.say(message="Tea.", speakers=[KITCHEN]))["said"]
    assert await house.noted("reloaded") == []


async def test_a_question_has_its_room_to_itself(house):
    await house.home.command("reset", entity_id=KITCHEN, replies=["yes"], listens_for=2)
    await house.say(message="The first one is long.", speakers=[SHELF], wait_until_said=False)
    await eventually(lambda: house.noted("start"))
    asking = asyncio.create_task(ask(house, answers=[]))  # A list that was emptied in the form.
    await eventually(lambda: house.noted("listening"))
    await house.say(message="Door.", areas=["kitchen"], priority="high")
    reply = await asking
    assert (reply["answered"], reply["answer"], reply["satellite"]) == (True, "yes", KITCHEN)
    told = await story(house)
    assert told[:5] == [
        *((SHELF, "start"), (SHELF, "end")),
        *((KITCHEN, "start"), (KITCHEN, "end"), (KITCHEN, "listened")),
    ]
    assert sorted(player for player, what in told[5:] if what == "start") == [KITCHEN, SHELF]


async def test_an_alarm_ends_the_listening_and_the_question_comes_again(house):
    await house.home.command("reset", entity_id=KITCHEN, replies=["no", "yes"], listens_for=600)
    asking = asyncio.create_task(ask(house))
    await eventually(lambda: house.noted("listening"))
    assert (await house.say(message="Fire.", speakers=[KITCHEN], priority="urgent"))["said"]
    assert (await asking)["answer"] == "yes"


async def test_rooms_are_asked_in_turn_until_one_answers(house):
    answers = [{"id": "play", "sentences": "play {genre}"}, {"id": False, "sentences": [False]}]
    answers.append({"id": "play", "sentences": "put on {genre}"})  # An id may come twice.
    await house.home.command("reset", entity_id=BEDROOM, replies=["Play jazz.", "42", "No."])
    reply = await ask(house, areas=["kitchen", "bedroom"], answers=answers)
    assert (reply["answer"], reply["slots"]) == ("play", {"genre": "jazz"})
    assert [player for player, _ in await story(house)] == [KITCHEN] * 3 + [BEDROOM] * 3

    await house.home.command("reset", entity_id=KITCHEN)
    reply = await ask(house, areas=["bedroom", "kitchen"], answers=answers, repeat=2)
    assert (reply["answered"], reply["answer"], reply["sentence"]) == (True, None, "42")
    assert await house.heard() == [BEDROOM]

    question = {"text": "Well?", "ask": True, "answers": answers, "area": "bedroom"}
    async with aiohttp.request("POST", f"{API}?wait=true", json=question) as response:
        [outcome] = (await response.json())["outcomes"]
    assert outcome["answer"] == {"id": "no", "sentence": "No.", "slots": {}}


async def test_a_question_without_an_answer_says_why(house):
    async def why(**fields):
        reply = await ask(house, **fields)
        assert (reply["answered"], reply["answer"]) == (False, None)
        return reply["reason"]

    assert await why() == "Nobody answered."
    assert "An alarm cannot be a question" in await why(priority="urgent", speakers=[KITCHEN])
    await house.home.command("reset")
    assert "no voice satellite there" in await why(areas=["buro"])
    assert "satellite" in await why(satellite=BEDROOM)
    assert "zimmer" in await why(zimmer="bedroom")
    assert "exclude" in await why(exclude=KITCHEN)
    assert "punctuation" in await why(answers=[{"id": "a", "sentences": ["Yes!"]}])
    assert "answers must be" in await why(answers="yes")
    house.app.announcer.quiet = True
    assert "Quiet hours dropped it" in await why(quiet="drop", areas=["kitchen"])
    assert "Quiet hours held it" in await why(quiet="hold", expires=1)
    house.app.announcer.quiet = False
    await go_to(house.home, None)
    assert "No sensor shows anyone" in await why()
    assert await house.heard() == []


async def fetch(url):
    async with aiohttp.request("GET", url) as reply:
        return reply.status, reply.content_type, await reply.read()


async def test_a_link_is_not_played_and_lasts_its_time_through_a_restart(house, monkeypatch):
    house.app.announcer.quiet = True
    link = await house.say(message="A parcel.", chime="ding", link="mp3", quiet="drop")
    lasts = datetime.fromisoformat(link["expires"]).timestamp() - time.time()
    assert 3500 < lasts <= 3600
    await house.start()
    status, kind, audio = await fetch(link["url"])
    assert (status, kind) == (200, "audio/mpeg")
    assert len(decode(audio, 8000, max_seconds=60)) / 8000 == pytest.approx(link["duration"], 0.1)

    async with aiohttp.request("POST", API, json={"text": "Hi.", "link": "wav"}) as response:
        [outcome] = (await response.json())["outcomes"]
    assert (await fetch(outcome["link"]["url"]))[2].startswith(b"RIFF")
    refused = await house.say(message="Hi.", link="mp3", areas=["kitchen"])
    assert "cannot have targets" in refused["outcomes"][0]["reason"]

    monkeypatch.setattr(links, "MAX_LINKS", 2)
    assert (await house.say(message="Hi.", link=True))["outcomes"][0]["code"] == "busy"
    [file] = house.data.rglob(link["url"].rpartition("/")[2])
    os.utime(file, (time.time() - 3601,) * 2)
    assert (await fetch(link["url"]))[0] == 404
    assert (await house.say(message="Hi.", link=True))["url"].endswith(".mp3")
    assert (file.exists(), await house.heard()) == (False, [])


async def chime(house, **fields):
    """How much longer than the gong it is, and what is said of it."""
    link = await house.say(link="wav", **fields)
    return link["duration"] - GONG_SECONDS, link["outcomes"][0]["reason"]


async def test_a_chime_comes_from_the_media_folder_and_from_nowhere_else(house):
    gong = pytest.approx(house.app.live.current.lead_in, abs=0.02), None
    picked = {"media_content_id": GONG, "media_content_type": "audio/flac", "metadata": {}}
    assert await chime(house, chime_file=picked) == gong
    assert await chime(house, chime_path="/media/My sounds/Tür gong.flac") == gong
    await house.say(chime=GONG, speakers=[KITCHEN])
    assert (await house.noted("start"))[0]["seconds"] >= GONG_SECONDS

    for wrong in (
        *(MEDIA + name for name in ("gone.mp3", "broken.mp3", "no ending", "../outside.flac")),
        f"{MEDIA}%2e%2e/%2e%2e/api/states.mp3",
        "media-source://tts/tts.pockettts?message=hello",
        "http://127.0.0.1:8123/media/local/My sounds/Tür gong.flac",
    ):
        longer, reason = await chime(house, chime=wrong)
        assert (longer < -1, "default chime played instead" in reason) == (True, True), wrong
    assert "? in its name" in (await chime(house, chime=f"{MEDIA}Who? Me.mp3"))[1]


async def test_behind_the_supervisor_a_chime_comes_from_home_assistants_own_port(house):
    """The Supervisor passes on nothing but /api/."""

    async def info(_):
        core = {"ip_address": "127.0.0.1", "port": 8123, "ssl": False}
        return web.json_response({"result": "ok", "data": core})

    supervisor = web.Application()
    supervisor.router.add_get("/core/info", info)
    async with TestServer(supervisor) as server:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(house.app.home_assistant, "_url", str(server.make_url("/core")))
            file = await house.app.players.media(GONG, 2**20)
    assert file == (house.folder / "media" / GONG.removeprefix(MEDIA)).read_bytes()
