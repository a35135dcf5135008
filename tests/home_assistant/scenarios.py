"""This server and one real Home Assistant. test_in_namespace.py runs these."""

import asyncio
import io
import os
import shutil
import socket
import sys
import time
import wave
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import numpy as np
import pytest
import pytest_asyncio
import yaml

from tests.home_assistant.home import eventually, examples, home_assistant
from tests.supervisor.mock import (
    ADDON,
    CONFIG,
    TOKEN,
    MockSupervisor,
    running_addon,
    save_options,
)
from tests.support.broker import Broker
from tests.support.satellite import real_satellite
from tests.support.server import PATIENCE, running, speak, until, uri_of
from tests.support.tone import ToneModel
from tests.support.voice_files import recording
from wyoming_pockettts.audio.decoding import decode
from wyoming_pockettts.audio.pcm import from_pcm
from wyoming_pockettts.cli.health import problem_at
from wyoming_pockettts.errors import SynthesisError
from wyoming_pockettts.home_assistant.addon.options import INGRESS_PEER, Layout
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.voices.store.library import VoiceDetails

assert os.environ.get("IN_OWN_NETWORK"), "Run test_in_namespace.py, which gives these a network."

pytestmark = pytest.mark.asyncio(loop_scope="module")
shared = pytest_asyncio.fixture(scope="module", loop_scope="module")

LAN, RATE = "192.0.2.7", 24000


@shared
async def home(tmp_path_factory):
    async with home_assistant(tmp_path_factory.mktemp("home")) as started:
        yield started


@asynccontextmanager
async def added(home, settings, *models):
    """A server that the user has added by its host and port."""
    async with running(settings, models) as app:
        entry = await home.add("wyoming", host="127.0.0.1", port=app.wyoming.port)
        try:
            yield app, entry, await home.entity(entry, "tts")
        finally:
            await home.command("remove_entry", entry_id=entry)


async def voices_in(home, entity, language):
    listing = await home.ask("tts/engine/voices", engine_id=entity, language=language)
    return {voice["voice_id"] for voice in listing["voices"]}


def pitch(samples, rate=RATE):
    """It tells the tone model's texts and voices apart."""
    return np.abs(np.fft.rfft(samples, 20 * rate)).argmax() / 20


async def assert_says(app, samples, text, voice=None, rate=RATE):
    own = from_pcm((await app.service.synthesize(Request(text=text, voice=voice))).pcm)
    assert pitch(samples, rate) == pytest.approx(pitch(own), abs=0.3)
    assert len(samples) / rate == pytest.approx(len(own) / RATE, abs=0.15)


def heard(file):
    return decode(file, RATE, max_seconds=60)


async def test_the_user_flow_gives_an_entity_with_our_voices_that_speaks_mp3(home, settings, tone):
    german = ToneModel("ton", ("de",), voices=("juergen",))
    async with added(home, settings, tone, german) as (app, _, entity):
        assert entity == "tts.pockettts"
        engine = await home.ask("tts/engine/get", engine_id=entity)
        offered = sorted(engine["provider"]["supported_languages"])
        assert offered == ["de", "de_DE", "en", "en_GB", "en_US"]
        assert await voices_in(home, entity, "en") == {"alba", "marius"}
        assert await voices_in(home, entity, "de") == {"juergen"}
        for language, voice in (("en", "marius"), ("de", "juergen"), ("en", None)):
            options = {"voice": voice} if voice else {}
            mp3 = await home.speech(entity, "Es ist 21 Grad.", language=language, options=options)
            assert mp3.startswith((b"ID3", b"\xff"))
            await assert_says(app, heard(mp3), "Es ist 21 Grad.", voice)


async def test_the_manuals_action_speaks_on_a_player(home, settings, tone):
    [example] = [e for e in examples("addon/DOCS.md") if e["action"] == "tts.speak"]
    async with added(home, settings, tone) as (app, _, _):
        await home.act(example["action"], **example["target"], **example["data"])
        file = Path((await home.state("media_player.hall"))["attributes"]["file"])
        await assert_says(app, heard(file), example["data"]["message"], "marius")


async def test_audio_comes_before_streamed_text_ends(home, settings, tone):
    async with added(home, settings, tone) as (_, _, entity):
        first, rest = "The first sentence is complete. The sec", "ond one comes later."
        early, total = await home.command("stream", entity_id=entity, first=first, rest=rest)
    assert 0 < early < total
    spoken = [utterance.text for utterance in tone.utterances]
    assert spoken == ["The first sentence is complete.", "The second one comes later."]


async def test_a_voice_cloned_while_running_becomes_usable(home, settings, tone):
    async with added(home, settings, tone) as (app, entry, entity):
        await app.speech.editor.add("grandma", recording(), VoiceDetails())
        await home.command("poll", entry_id=entry)
        assert "grandma" in await voices_in(home, entity, "en")
        mp3 = await home.speech(entity, "Come in and sit down.", options={"voice": "grandma"})
        assert tone.utterances[-1].source.sample
        await assert_says(app, heard(mp3), "Come in and sit down.", "grandma")


async def test_a_request_that_fails_half_way_is_not_cached(home, make_settings):
    def fail(utterance, index):
        if "second" in utterance.text and index == 2:
            raise SynthesisError("Planted.")

    tone, text = ToneModel(before_frame=fail), "The first half is fine. The second half is not."
    async with added(home, make_settings(cache=False), tone) as (app, _, entity):
        await home.speech(entity, text, cache=True)
        assert len(tone.utterances) == 2
        tone.before_frame = None
        mp3 = await home.speech(entity, text, cache=True)
        assert len(tone.utterances) == 4
        # A whole one is cached, so the cache was in use.
        assert await home.speech(entity, text, cache=True) == mp3
        assert len(tone.utterances) == 4
        own = await app.service.synthesize(Request(text=text))
        assert len(heard(mp3)) == pytest.approx(len(own.pcm) / 2, abs=0.15 * RATE)


async def test_it_is_found_by_zeroconf(home, make_settings, tone):
    async with running(make_settings(uri="tcp://0.0.0.0:0", zeroconf=None), [tone]) as app:
        [offer] = await eventually(lambda: home.command("offers"))
        assert offer["source"] == "zeroconf"
        entry = await home.confirm(offer)
        mp3 = await home.speech(await home.entity(entry, "tts"), "Found on the network.")
        await assert_says(app, heard(mp3), "Found on the network.")
        await home.command("remove_entry", entry_id=entry)


async def test_the_addon_as_its_container_runs_it(home, tmp_path, pocket_folder):
    """The real engine, on a stand-in that speaks noise."""
    layout = Layout(root=tmp_path)
    save_options(layout, voice="marius")
    layout.settings_file.parent.mkdir()
    layout.settings_file.write_text(f'model = "{pocket_folder}"\nprecision = "float"\nseed = 1')
    async with MockSupervisor(home) as mock:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "wyoming_pockettts.cli.addon"),
            *("--root", tmp_path, "--supervisor", mock.url),
            env=os.environ | {"SUPERVISOR_TOKEN": TOKEN},
        )
        try:
            await until(lambda: mock.offers or process.returncode is not None)
            uri = f"tcp://{socket.gethostname()}:10200"
            assert mock.offers == [{"service": "wyoming", "config": {"uri": uri}}]
            assert await asyncio.to_thread(problem_at, "tcp://0.0.0.0:10200") is None
            assert (layout.shared / "voices").is_dir()

            about = {"name": CONFIG["name"], "slug": CONFIG["slug"], "uuid": "0123456789abcdef"}
            message = {"config": mock.offers[0]["config"], **about}
            flow = {"domain": "wyoming", "source": "hassio", "data": message}
            entry = await home.confirm(await home.command("start_flow", **flow))
            assert (await home.command("start_flow", **flow))["reason"] == "already_configured"
            entity = await home.entity(entry, "tts")
            assert await voices_in(home, entity, "en") == {"alba", "marius"}
            assert np.abs(heard(await home.speech(entity, "Hello from the add-on."))).max() > 0.01

            assert await ingress_status(INGRESS_PEER) == 200
            assert await ingress_status(LAN) in {403, None}
            assert await home.command("offers") == []
            await home.command("remove_entry", entry_id=entry)
            process.terminate()
            assert await asyncio.wait_for(process.wait(), PATIENCE) == 0
        finally:
            if process.returncode is None:
                process.kill()


async def ingress_status(peer):
    """Change something, with the headers that a browser's request has after ingress."""
    headers = {
        "Host": "home.example:8123",
        "Origin": "http://home.example:8123",
        "X-Forwarded-For": INGRESS_PEER,
        "X-Ingress-Path": "/api/hassio_ingress/token",
    }
    url = f"http://{LAN}:{CONFIG['ingress_port']}/v1/audio/default-voice"
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(local_addr=(peer, 0))) as web:
        try:
            async with web.put(url, json={"voice": "alba"}, headers=headers) as reply:
                return reply.status
        except aiohttp.ClientConnectionError:
            return None


@shared
async def house(home, tmp_path_factory):
    """The add-on with nothing typed, a broker, a satellite in Home Assistant, and its player."""
    folder, tone = tmp_path_factory.mktemp("house"), ToneModel()
    async with (
        Broker(folder) as broker,
        broker.watcher() as watcher,
        real_satellite(folder, rate=22050) as satellite,
        MockSupervisor(home) as mock,
    ):
        mqtt = await home.add_broker(broker)
        entry = await home.add("wyoming", host="127.0.0.1", port=satellite.port)
        satellite.entity = await home.entity(entry, "assist_satellite")
        await eventually(lambda: home.available(satellite.entity))
        mock.broker = {"host": "127.0.0.1", "port": broker.port}
        async with running_addon(Layout(root=folder), mock, [tone], check_seconds=30) as addon:
            await eventually(lambda: home.available("notify.pockettts_all"))
            yield SimpleNamespace(
                app=addon, tone=tone, watcher=watcher, satellite=satellite, mqtt=mqtt
            )


@asynccontextmanager
async def announced(house, speakers=1):
    """Waits after the block until the speakers are done."""
    house.watcher.events.clear()
    yield
    finals = await house.watcher.finals(speakers)
    assert [event["status"] for event in finals] == ["done"] * speakers, finals


async def played(home):
    attributes = (await home.state("media_player.hall"))["attributes"]
    assert attributes["url"].startswith(f"http://{LAN}:10202/")
    assert attributes["announce"] is True
    with wave.open(io.BytesIO(Path(attributes["file"]).read_bytes())) as file:
        return from_pcm(file.readframes(file.getnframes()))


async def test_the_mqtt_device_appears_and_its_controls_work(home, house):
    async def entities():
        found = await home.command("entities", entry_id=house.mqtt)
        return sum(name.startswith("notify.") for name in found) >= 3 and found

    found = await eventually(entities)
    assert set(found.values()) == {"Pocket TTS"}
    domains = {name.partition(".")[0] for name in found}
    assert domains == {"notify", "button", "select", "sensor", "binary_sensor", "switch"}
    selector = "select.pockettts_default_voice"
    await eventually(lambda: home.available(selector))
    await home.act("select.select_option", entity_id=selector, option="marius")
    await house.watcher.sees("pockettts/voice", "marius")
    assert (await house.app.speech.voices.find()).name == "marius"


async def test_notify_is_spoken_on_a_player_and_a_satellite(home, house):
    [example] = [e for e in examples("addon/DOCS.md") if e.get("action") == "notify.send_message"]
    text = '{Dinner} is "ready", at 6.'
    async with announced(house, speakers=2):
        await home.act(example["action"], **example["target"], message=text)
    await assert_says(house.app, await played(home), text)
    await assert_says(house.app, from_pcm(house.satellite.heard()), text, rate=22050)


async def test_entities_have_the_names_that_people_use(home, house):
    room = await eventually(lambda: home.state("notify.pockettts_ground_floor"))
    assert room["attributes"]["friendly_name"].endswith("Ground floor")
    player = await home.state("notify.pockettts_media_player_hall")
    assert player["attributes"]["friendly_name"] == "Pocket TTS Hall"
    sensor = "binary_sensor.pockettts_media_player_hall_speaking"
    assert (await home.ask("config/entity_registry/get", entity_id=sensor))["disabled_by"]

    await home.act("switch.turn_on", entity_id="switch.pockettts_quiet_mode")
    await house.watcher.sees("pockettts/quiet", "ON")
    async with announced(house, speakers=2):
        await home.act("notify.send_message", entity_id="notify.pockettts_urgent", message="Fire")
    await home.act("switch.turn_off", entity_id="switch.pockettts_quiet_mode")
    await house.watcher.sees("pockettts/quiet", "OFF")
    alert = from_pcm(house.app.speech.chimes.load("alert", RATE))
    assert np.array_equal((await played(home))[: len(alert)], alert)


async def test_sensors_tell_of_a_slow_machine(home, house):
    async def state(name):
        return (await home.state(f"sensor.pockettts_{name}"))["state"]

    async def advised():
        return "times real time" in await state("speed_advice")

    assert await state("speed_advice") == "Nothing to do"
    house.tone.before_frame = lambda *_: time.sleep(0.2)
    try:
        await speak(
            uri_of(house.app), "This machine is far too slow for a sentence of this length."
        )
    finally:
        house.tone.before_frame = None
    await eventually(advised)
    pace = house.app.speech.monitor.status().pace
    assert float(await state("speed")) == pytest.approx(pace.speed, abs=0.06)
    assert int(await state("recent_gaps")) == pace.gaps


async def test_the_manuals_automations_are_valid(home, house):
    for example in examples("docs/announcements.md")[1:]:  # The first holds the scripts.
        parts = {
            key: example[key] for key in example.keys() & {"triggers", "conditions", "actions"}
        }
        verdicts = await home.ask("validate_config", **parts)
        assert all(verdicts[key]["valid"] for key in parts), verdicts


async def test_the_blueprint_announces(home, house):
    blueprints = home.folder / "blueprints" / "automation"
    blueprints.mkdir(parents=True, exist_ok=True)
    shutil.copy(ADDON.parent / "blueprints" / "announce.yaml", blueprints)
    inputs = {
        "plain": {"message": "42", "chime": "none", "speakers": ["media_player.hall"]},
        "full": {
            "message": 'The "{{ trigger.event.data.door }}" is open.',
            "only_if": ["{{ trigger.event.data.door != 'shed' }}"],
            "areas": ["ground_floor"],
            "speakers": [house.satellite.entity],
            "voice": "alba",
            "chime": "ding",
            "urgent": True,
        },
    }
    automations = [
        {
            "alias": name,
            "use_blueprint": {
                "path": "announce.yaml",
                "input": {"when": [{"trigger": "event", "event_type": name}], **given},
            },
        }
        for name, given in inputs.items()
    ]
    (home.folder / "configuration.yaml").write_text(yaml.dump({"automation": automations}))
    await home.act("automation.reload")

    async with announced(house):
        await home.post("events/plain")
    await assert_says(house.app, await played(home), "42")

    async with announced(house, speakers=2):
        await home.post("events/full", door="shed")
        await home.post("events/full", door="gate")
    assert yaml.safe_load(house.watcher.payloads("pockettts/say")[-1]) == {
        "text": 'The "gate" is open.',
        "targets": ["ground_floor", house.satellite.entity],
        "voice": "alba",
        "chime": "ding",
        "priority": "urgent",
    }
    assert not any(b"shed" in payload for payload in house.watcher.payloads("pockettts/say"))
