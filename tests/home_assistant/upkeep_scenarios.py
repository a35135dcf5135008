"""What the server keeps right in a real Home Assistant, also with announcements off."""

import asyncio
import os
import threading
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp
import pytest
import pytest_asyncio
from wyoming.info import AsrModel, AsrProgram, Attribution, Info
from wyoming.server import AsyncEventHandler, AsyncTcpServer

from tests.home_assistant.home import eventually, home_assistant
from tests.supervisor.mock import MockSupervisor, running_addon
from tests.support.piper import install_voice
from tests.support.server import running, until
from tests.support.tone import ToneModel
from tests.support.voice_files import recording
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.home_assistant import cache, notifications, scripts
from wyoming_pockettts.home_assistant.addon.options import Layout
from wyoming_pockettts.models import pool
from wyoming_pockettts.speech.marks import Given
from wyoming_pockettts.voices.store.details import VoiceDetails

assert os.environ.get("IN_OWN_NETWORK"), "Run test_in_namespace.py, which gives these a network."

pytestmark = pytest.mark.asyncio(loop_scope="module")
shared = pytest_asyncio.fixture(scope="module", loop_scope="module")

PHRASE = "The tomato is ripe."
WAV = {"preferred_format": "wav"}  # It needs no converting, so equal audio has equal bytes.


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    """With REAL_WAITS set, the printed times are those of a household."""
    if not os.environ.get("REAL_WAITS"):
        for name in ("CHECK_SECONDS", "ENTITY_SECONDS", "SAVING_SECONDS"):
            monkeypatch.setattr(cache, name, 0.05)
        monkeypatch.setattr(cache, "SETTLE_SECONDS", 0.2)
        monkeypatch.setattr(notifications, "CHECK_SECONDS", 0.05)
        monkeypatch.setattr(notifications, "LASTING_SECONDS", 0.3)
        monkeypatch.setattr(pool, "FIRST_RETRY_SECONDS", 0.05)
        monkeypatch.setattr(pool, "LONGEST_RETRY_SECONDS", 0.2)


class Cloning(ToneModel):
    """Its pitch follows what a recording holds, and not only its name."""

    def synthesize(self, utterance):
        sample = utterance.source.sample
        return super().synthesize(replace(utterance, seed=sample.stat().st_size if sample else 1))


@shared
async def home(tmp_path_factory):
    async with home_assistant(tmp_path_factory.mktemp("home")) as started:
        yield started


@pytest.fixture
def serving(home, make_settings, fast_machine):
    def serve(*models, **changes):
        access = {"ha_url": "http://127.0.0.1:8123", "ha_token": home.token, "announcements": False}
        usual = {"uri": "tcp://127.0.0.1:10200", "seed": 1, "standby": False}
        settings = make_settings(**usual | access | changes)
        return running(settings, models or [Cloning()])

    return serve


@pytest_asyncio.fixture(loop_scope="module")
async def add(home):
    """Adds the integration, and removes it after the test."""
    entries = []

    async def add(port=10200):
        entries.append(await home.add("wyoming", host="127.0.0.1", port=port))
        return entries[-1]

    yield add
    for entry in entries:
        await home.command("remove_entry", entry_id=entry)
    await home.act("tts.clear_cache")
    await home.command("clears", reset=True)


async def phrase(home, entity="tts.pockettts", **options):
    return await home.speech(entity, PHRASE, cache=True, options=WAV | options)


async def renewed(home, old, what, **options):
    began = time.monotonic()

    async def differs():
        return (new := await phrase(home, **options)) != old and new

    new = await eventually(differs)
    print(f"{what}: new audio after {time.monotonic() - began:.1f} s")  # noqa: T201
    return new


async def several_checks(app):
    """Wait until the cache has been looked at, so that a needless clearing would have come."""
    marks, asked = app.speech.marks, []
    is_stale = marks.is_stale

    async def counting(given):
        asked.append(given)
        return await is_stale(given)

    marks.is_stale = counting
    await until(lambda: asked and asked.count(asked[0]) > 3)
    marks.is_stale = is_stale


async def test_old_phrases_follow_each_change_and_nothing_else_clears(home, serving, add, tmp_path):
    async with serving() as app:
        await add()
        editor = app.speech.editor
        await editor.add("grandma", recording(), VoiceDetails())
        audio = await phrase(home)
        await editor.add("uncle", recording(), VoiceDetails())
        await several_checks(app)
        assert await home.command("clears") == 0

        await app.speech.voices.set_default("marius")
        audio = await renewed(home, audio, "A new default voice")
        app.live.current.lexicon_file.write_text("tomato = tomahto\n")
        await renewed(home, audio, "A pronunciation")
        audio = await phrase(home, voice="grandma")
        await editor.add("grandma", recording(seconds=7), VoiceDetails(), replace=True)
        audio = await renewed(home, audio, "A new recording", voice="grandma")
        await editor.remove("grandma")
        assert await renewed(home, audio, "A deleted clone", voice="grandma") == await phrase(home)
        audio = await phrase(home)
        await several_checks(app)
        assert await home.command("clears") == 4

    async with serving() as app:
        await several_checks(app)
        assert (await phrase(home), await home.command("clears")) == (audio, 4)

    async with serving(speed=1.5) as app:
        await renewed(home, audio, "A restart at another speed")
        for voice in ("alba", "uncle", "alba"):
            await app.speech.voices.set_default(voice)
        await eventually(lambda: _has_cleared(home, 6))
        await phrase(home)
        await several_checks(app)
        assert await home.command("clears") == 6


async def _has_cleared(home, times):
    return await home.command("clears") >= times


async def test_another_engines_audio_under_our_new_entity_id_is_cleared(
    home, serving, add, tmp_path
):
    def rename(old, new):
        return home.ask("config/entity_registry/update", entity_id=old, new_entity_id=new)

    other = ToneModel("piper", voices=("en_US-amy-low",))
    async with serving(other, data_dir=tmp_path / "piper", ha_url=None, ha_token=None):
        entry = await home.add("wyoming", host="127.0.0.1", port=10200)
        await rename("tts.pockettts", "tts.piper")
        await eventually(lambda: home.available("tts.piper"))
        old = await phrase(home, "tts.piper")
        await home.command("remove_entry", entry_id=entry)
    async with serving():
        entity = await home.entity(await add(), "tts")
        if entity != "tts.piper":  # Home Assistant may remember the id of a removed entity.
            await rename(entity, "tts.piper")
        await renewed(home, old, "Piper's entity id", entity="tts.piper")


async def test_a_release_that_kept_no_account_is_followed_by_one_clearing(home, serving, add):
    async with serving(ha_url=None, ha_token=None, speed=2):
        entity = await home.entity(await add(), "tts")
        old = await phrase(home, entity)
    async with serving() as app:
        await renewed(home, old, "An upgrade", entity=entity)
        await several_checks(app)
    assert await home.command("clears") == 1


async def test_filled_replies_clear_it_once_an_hour_and_a_reply_made_again_at_once(
    home, serving, add
):
    async with serving() as app:
        await phrase(home, await home.entity(await add(), "tts"))
        marks = app.speech.marks
        marks.given.add(Given("alba", None, "filled", as_asked=True, filled=True))
        await eventually(lambda: _has_cleared(home, 1))
        marks.is_stale = _only_filled_or_unmarked
        marks.given.add(Given("alba", None, "filled again", as_asked=True, filled=True))
        await several_checks(app)
        assert await home.command("clears") == 1
        marks.note_change()
        await eventually(lambda: _has_cleared(home, 2))


async def _only_filled_or_unmarked(given):
    return given.filled or not given.mark


async def test_the_press_says_what_to_add_where_scripts_yaml_is_not_loaded(
    home, serving, monkeypatch
):
    async def press():
        async with aiohttp.request("POST", f"http://{address}/v1/home-assistant/scripts") as reply:
            return reply.status, await reply.json()

    address, line = "127.0.0.1:10201", "script: !include scripts.yaml"
    async with serving(announcements=True, http=address):
        with monkeypatch.context() as patch:
            patch.setattr(scripts, "LOAD_SECONDS", 0.3)
            status, answer = await press()
        assert (status, line in answer["error"]["cure"]) == (409, True)
        (home.folder / "configuration.yaml").write_text(line)
        assert (await press())[1]["missing"] == []
        await home.no_notification("Add the action")


async def test_a_model_that_cannot_load_is_one_notification_until_it_loads(
    home, serving, add, settings
):
    mended, began = threading.Event(), time.monotonic()

    def load(_):
        if not mended.is_set():
            raise ModelError("The download failed.", "Check the network.")

    await asyncio.to_thread(install_voice, settings)
    async with serving(ToneModel(before_load=load), standby=True):
        entity = await home.entity(await add(), "tts")
        told = await home.notification("cannot load a model", patience=120)
        print(f"The notification came after {time.monotonic() - began:.0f} s")  # noqa: T201
        assert "The download failed." in told
        assert "Check the network." in told
        assert len(await home.notifications()) == 1
        stand_in = await phrase(home, entity)
        assert (bool(stand_in), await home.command("clears")) == (True, 0)
        mended.set()
        await home.no_notification("cannot load a model", patience=180)
        await renewed(home, stand_in, "The end of the standby", entity=entity)


class _Whisper(AsyncEventHandler):
    """Describes itself as wyoming-faster-whisper does."""

    async def handle_event(self, event):
        about = {"attribution": Attribution("", ""), "installed": True, "version": None}
        model = AsrModel(name="auto", description="auto", languages=["de", "en"], **about)
        program = AsrProgram(name="faster-whisper", description="", models=[model], **about)
        await self.write_event(Info(asr=[program]).event())
        return True


@asynccontextmanager
async def whisper(port):
    server = AsyncTcpServer("127.0.0.1", port)
    await server.start(_Whisper)
    try:
        yield
    finally:
        await server.stop()


async def test_the_whisper_addon_is_asked_only_in_its_pipelines_languages(home, add, tmp_path):
    async def pipeline(entry, language):
        return await home.ask(
            "assist_pipeline/pipeline/create",
            name=language,
            language=language,
            conversation_engine="conversation.home_assistant",
            conversation_language=language,
            stt_engine=await home.entity(entry, "stt"),
            stt_language=language,
            **dict.fromkeys(("tts_engine", "tts_language", "tts_voice")),
            **dict.fromkeys(("wake_word_entity", "wake_word_id")),
        )

    async with whisper(10300), whisper(10301), MockSupervisor(home) as mock:
        offer = {"config": {"uri": "tcp://127.0.0.1:10300"}, "uuid": "1"}
        offer |= {"name": "Whisper", "slug": "core_whisper"}
        flow = await home.command("start_flow", domain="wyoming", source="hassio", data=offer)
        addon = await home.confirm(flow)
        await pipeline(await add(10301), "en")
        german = await pipeline(addon, "de")
        mock.whisper = {"state": "started", "hostname": "localhost"}
        async with running_addon(Layout(root=tmp_path), mock, [ToneModel()]) as app:
            await until(lambda: app.listening.assist_languages)
            assert app.listening.assist_languages == {"de"}
            await home.ask("assist_pipeline/pipeline/delete", pipeline_id=german["id"])
            await until(lambda: not app.listening.assist_languages)
        await home.command("remove_entry", entry_id=addon)
