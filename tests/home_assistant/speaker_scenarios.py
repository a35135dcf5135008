"""A server in a real Home Assistant that has speakers of every make."""

import asyncio

import aiohttp
import pytest
import pytest_asyncio

from tests.home_assistant.announcement_scenarios import BRIEFING, MUSIC, attributes, noted
from tests.home_assistant.home import PYTHON, eventually, home_assistant
from tests.support.server import running, until
from tests.support.tone import ToneModel
from wyoming_pockettts.home_assistant.entity import PLATFORMS
from wyoming_pockettts.settings import Settings

pytestmark = pytest.mark.asyncio(loop_scope="module")
shared = pytest_asyncio.fixture(scope="module", loop_scope="module")

VOICE_PE = "assist_satellite.voice_pe"
SPEAKERS = "sonos left right homepod heos dlna homemade old_sonos assistant"
LEFT_ALONE = {
    "camera": "camera",
    "echo": "cannot play",
    "apple_tv": "screen",
    "television": "screen",
    "television_dlna": "screen",
}


def player(name):
    return f"media_player.{name}"


@shared
async def home(tmp_path_factory):
    async with home_assistant(tmp_path_factory.mktemp("home")) as started:
        await started.command("furnish", every_make=True)
        await started.ask(
            "config/entity_registry/update", entity_id=player("hall"), disabled_by="user"
        )
        yield started


@shared
async def app(home, tmp_path_factory):
    settings = Settings(
        data_dir=tmp_path_factory.mktemp("data"),
        ha_url="http://127.0.0.1:8123",
        ha_token=home.token,
        zeroconf=False,
        standby=False,
    )
    async with running(settings, [ToneModel()]) as started:
        await until(lambda: started.speakers.complete)
        yield started


@pytest_asyncio.fixture(loop_scope="module", autouse=True)
async def _fresh(home):
    await home.command("reset")


async def say(app, text, *targets, **fields):
    """The outcomes, by target."""
    message = {"text": text, **({"targets": list(targets)} if targets else {}), **fields}
    outcomes = await app.announcer.outcomes(await app.announcer.submit(message))
    return {outcome.target: outcome for outcome in outcomes}


async def heard(home):
    """The players that have played a clip to its end, once for each time."""
    return sorted(note["player"] for note in await noted(home, "end") if note["whole"])


async def test_the_table_has_every_integration_that_can_play_media():
    [components] = PYTHON.parents[1].glob("lib/*/site-packages/homeassistant/components")
    sources = {file.parent.name: file.read_text() for file in components.glob("*/media_player.py")}
    playing = {
        name for name, text in sources.items() if "play_media(" in text or "PLAY_MEDIA" in text
    }
    assert playing == PLATFORMS.keys()


async def test_an_alarm_is_heard_on_every_speaker_and_touches_nothing_else(home, app):
    await home.command("reset", entity_id=VOICE_PE, connects_after=3)
    await home.command("reset", entity_id=player("heos"), repeat="all", volume=0.9)
    await home.command("reset", entity_id=player("dlna"), muted=True)
    outcomes = await say(app, "Smoke in the garage.", priority="urgent")

    speakers = sorted([VOICE_PE, *map(player, SPEAKERS.split())])
    assert (
        sorted(name for name, outcome in outcomes.items() if outcome.status == "done") == speakers
    )
    assert await heard(home) == speakers
    touched = {note["player"] for note in await home.command("log") if "player" in note}
    assert touched - {player("pair")} == set(speakers)
    left_out = {o.label: o.reason for o in outcomes.values() if o.code == "left_out"}
    assert left_out.keys() == {"Drive", "Kitchen", "Living room"}
    assert "Drive camera" in left_out["Drive"]
    assert [note["text"] for note in await noted(home, "shown")] == ["Smoke in the garage."]

    volumes = {note["player"]: note["volume"] for note in await noted(home, "start")}
    assert (volumes.pop(player("heos")), volumes.pop(VOICE_PE)) == (0.9, 1)
    del volumes[player("old_sonos")]  # It is turned up once it is seen to have dropped its music.
    assert set(volumes.values()) == {0.8}

    async def music_is_back():
        names = ["sonos", "left", "right", "heos", "dlna", "homemade", "old_sonos"]
        now = [await attributes(home, player(name)) for name in names]
        return all((each["state"], each["media_content_id"]) == ("playing", MUSIC) for each in now)

    await eventually(music_is_back)
    restarted = [n["player"] for n in await noted(home, "replaced") if n["content"] == MUSIC]
    assert sorted(restarted) == [*map(player, ("dlna", "heos", "homemade", "old_sonos", "pair"))]
    for name in SPEAKERS.split():
        now = await attributes(home, player(name))
        assert now["volume_level"] == (0.9 if name == "heos" else 0.2), name
        assert now.get("is_volume_muted") == (name == "dlna"), name
        assert now.get("repeat") == ("all" if name == "heos" else None), name

    async with aiohttp.request("GET", f"http://127.0.0.1:{app.http_port}/v1/players") as answer:
        players = {each["entity_id"]: each for each in (await answer.json())["players"]}
    assert sorted(key for key, each in players.items() if each["used"]) == speakers
    for name, why in LEFT_ALONE.items():
        assert why in players[player(name)]["why_not"]


async def test_what_cannot_be_heard_has_its_true_reason(home, app):
    await home.command("reset", entity_id=player("sonos"), muted=True)
    outcomes = await say(app, "Tea.", player("echo"), player("sonos"), "drive")
    assert outcomes[player("sonos")].code == "muted"
    assert "cannot play audio from a web address" in outcomes[player("echo")].reason
    assert "It is a camera" in outcomes["drive"].reason
    assert not [note for note in await home.command("log") if "player" in note]


async def test_a_long_message_is_whole_for_music_assistant_and_ends_where_it_is_stopped(home, app):
    speakers = player("assistant"), player("dlna"), VOICE_PE
    saying = asyncio.create_task(say(app, BRIEFING, *speakers, id="briefing"))

    async def all_began():
        return len(await noted(home, "start")) == len(speakers)

    await eventually(all_began)
    assert (await noted(home, "start", player("assistant")))[0]["seconds"] > 20
    await asyncio.sleep(3.2)  # An earlier end is what a Voice PE reports when it is slow to begin.
    await home.act("media_player.media_stop", entity_id=player("dlna"))
    await home.command("tell", entity_id=VOICE_PE, method="silence")

    async def both_stopped():
        return len([e for e in await noted(home, "pockettts_event") if e["code"] == "stopped"]) == 2

    await eventually(both_stopped)
    await app.announcer.stop("briefing")
    await saying
    assert len(await noted(home, "start")) == len(speakers)
