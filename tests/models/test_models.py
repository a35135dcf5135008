"""Several models in one service: voices, loading, the memory budget and the standby."""

import asyncio
import threading

import pytest

from tests.engines.pocket.helpers import altered, zero_encoder
from tests.support.hub import MockHub
from tests.support.piper import install_voice
from tests.support.server import PATIENCE, open_parts, until
from tests.support.standin import pocket_standin, publish_as_english
from tests.support.tone import ToneModel
from tests.support.voice_files import recording
from wyoming_pockettts.errors import ModelError, NotFoundError, SettingsError, VoiceError
from wyoming_pockettts.models import pool
from wyoming_pockettts.models.selection import served_models
from wyoming_pockettts.speech.request import Playing, Request
from wyoming_pockettts.voices.store.library import VoiceDetails

pytestmark = pytest.mark.usefixtures("fast_machine")


def two_languages(**options):
    return [
        ToneModel("english", **options),
        ToneModel("german", ("de",), voices=("juergen", "alba"), **options),
    ]


@pytest.mark.parametrize(
    ("asked", "voice"),
    [
        ({}, "alba"),
        ({"language": "de-AT"}, "juergen"),
        ({"model": "german"}, "juergen"),
        ({"voice": "MARIUS"}, "marius"),
        ({"voice": "alba@german"}, "alba@german"),
        ({"voice": "alba@english"}, "alba"),
        ({"voice": "alba", "language": "de"}, "alba@german"),
        ({"voice": "de_DE-thorsten-low"}, "juergen"),
        ({"voice": "nobody", "playing": Playing.REPLY}, "alba"),
        ({"voice": "nobody", "language": "de", "playing": Playing.REPLY}, "juergen"),
    ],
)
async def test_a_request_finds_its_voice(asked, voice, settings):
    async with open_parts(settings, two_languages()) as parts:
        assert (await parts.service.check(Request(text="", **asked))).name == voice


@pytest.mark.parametrize("field", ["voice", "model", "language"])
async def test_an_unknown_name_lists_the_choices(field, service):
    with pytest.raises(NotFoundError, match="Choose from") as caught:
        await service.synthesize(Request(text="Hello.", **{field: "xx"}))
    assert caught.value.field == field


async def test_the_voice_decides_how_numbers_are_read(settings):
    _, german = models = two_languages()
    async with open_parts(settings, models) as parts:
        await parts.service.synthesize(Request(text="Noch 3 Minuten.", voice="juergen"))
    assert german.utterances[0].text == "Noch drei Minuten."


@pytest.mark.parametrize(("language", "notices"), [("auto", 0), ("ja", 1)])
async def test_no_digit_reaches_a_model_of_one_language(language, notices, service, tone):
    async with service.speak(Request(text="3 left.", voice="alba", language=language)) as speech:
        await anext(aiter(speech))
    assert tone.utterances[0].text.lower() == "three left."
    assert len(speech.notices) == notices


@pytest.mark.parametrize(
    ("changes", "notice"),
    [({"voice": "gone"}, "'gone' is missing"), ({"language": "fr"}, "not made for 'fr'")],
)
async def test_a_default_that_cannot_be_had_is_reported(changes, notice, make_settings, tone):
    async with (
        open_parts(make_settings(**changes), [tone]) as parts,
        parts.service.speak(Request(text="Hello.")) as speech,
    ):
        assert notice in speech.notices[0]


async def test_a_request_is_not_starved_by_other_scans(service, parts, monkeypatch):
    scan, loop = parts.library.scan, asyncio.get_running_loop()

    def scan_while_another_client_asks():
        asyncio.run_coroutine_threadsafe(parts.voices.listing(), loop)
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()
        return scan()

    monkeypatch.setattr(parts.library, "scan", scan_while_another_client_asks)
    async with asyncio.timeout(PATIENCE):
        assert (
            await service.check(Request(text="", voice="nobody", playing=Playing.REPLY))
        ).name == "alba"
    monkeypatch.undo()


async def test_a_model_that_fails_does_not_unload_one_that_works(make_settings):
    english, german = models = two_languages(memory_bytes=100 * 2**20)
    german.before_load = lambda _: 1 / 0
    async with open_parts(make_settings(memory_budget_mb=50), models, warm=False) as parts:
        await parts.service.synthesize(Request(text="Hello."))
        with pytest.raises(ModelError):
            await parts.service.synthesize(Request(text="Hallo.", voice="juergen"))
        await parts.service.synthesize(Request(text="Hello."))
    assert english.loads == 1


async def test_warming_goes_on_after_a_fault(make_settings, caplog):
    english, german = models = two_languages()
    english.prepare = lambda _: 1 / 0
    async with open_parts(make_settings(model=("english", "german")), models):
        await until(lambda: german.loads)
    assert "Warming up english failed" in caplog.text


async def test_a_chosen_default_lasts_until_the_setting_changes(make_settings):
    async def default(**changes):
        async with open_parts(make_settings(**changes), two_languages()) as parts:
            return (await parts.voices.find()).name

    async with open_parts(make_settings(), two_languages()) as parts:
        await parts.voices.set_default("juergen")
    assert await default() == "juergen"
    assert await default(voice="marius") == "marius"


async def test_with_a_budget_for_one_the_models_take_turns(make_settings):
    english, german = models = two_languages(memory_bytes=100 * 2**20)
    async with open_parts(make_settings(memory_budget_mb=150), models, warm=False) as parts:
        for voice in ("alba", "juergen", "alba"):
            await parts.service.synthesize(Request(text="Hello.", voice=voice))
        await until(lambda: (english.closes, german.closes) == (1, 1))
        assert [model.state for model in parts.monitor.status().models] == ["ready", "unloaded"]
        assert english.loads == 2


async def test_two_real_models_answer_at_once(make_settings, pocket_folder):
    folders = (str(pocket_folder), str(pocket_standin("german_24l")))
    requests = [Request(text="Hallo.", language=language) for language in ("en", "de")]
    async with open_parts(
        make_settings(model=folders, precision="int8", cache=False, seed=1)
    ) as parts:
        together = await asyncio.gather(*map(parts.service.synthesize, requests))
        assert together == [await parts.service.synthesize(request) for request in requests]
        assert together[0] != together[1]


async def test_a_failed_load_is_explained_and_tried_again(make_settings, monkeypatch):
    settings = make_settings(standby=False)
    monkeypatch.setattr(pool, "FIRST_RETRY_SECONDS", 0.01)
    mended, tries = threading.Event(), []

    def load(_):
        tries.append(1)
        if not mended.is_set():
            raise ModelError("The hub is away.")

    async with open_parts(settings, [ToneModel(before_load=load)]) as parts:
        with pytest.raises(ModelError, match="The hub is away"):
            await parts.service.synthesize(Request(text="Hello."))
        assert (parts.monitor.status().state, parts.monitor.status().speaking) == ("degraded", None)
        await until(lambda: len(tries) >= 3)
        mended.set()
        await until(lambda: parts.monitor.status().state == "ready")


async def test_the_standby_speaks_and_says_so_until_pocket_loads(make_settings, monkeypatch):
    monkeypatch.setattr(pool, "FIRST_RETRY_SECONDS", 0.05)
    settings, mended = make_settings(standby=True), threading.Event()
    await asyncio.to_thread(install_voice, settings)

    def load(_):
        if not mended.is_set():
            raise ModelError("The hub is away.")

    async with open_parts(settings, [ToneModel(before_load=load)]) as parts:
        async with parts.service.speak(Request(text="Hello.")) as speech:
            assert any(b"".join([chunk async for chunk in speech]))
        status = parts.monitor.status()
        assert "Piper standby" in speech.notices[0]
        assert (status.state, status.standby, status.speaking) == (
            "degraded",
            True,
            speech.voice.model,
        )
        assert not speech.as_asked
        await until(lambda: [each.subject for each in parts.problems] == ["model", "standby"])
        mended.set()
        await until(lambda: parts.monitor.status().state == "ready")
        assert parts.monitor.status().speaking == "tone"
        assert not list(parts.problems)


async def test_the_default_model_downloads_once_and_clones_only_with_a_token(
    make_settings, pocket_folder, tmp_path, monkeypatch
):
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no-login"))
    open_folder = altered(pocket_folder, tmp_path / "open", zero_encoder)
    sample, hello = recording(5), Request(text="Hello.", seed=1)
    with MockHub() as hub:
        publish_as_english(hub, pocket_folder, open_folder)
        async with open_parts(make_settings(precision="int8")) as parts:
            first = await parts.service.synthesize(hello)
            with pytest.raises(VoiceError, match=r"accept the terms.*--hf-token"):
                await parts.editor.add("me", sample, VoiceDetails())
        asked = len(hub.requests)
        settings = make_settings(precision="int8", cache=False, hf_token="hf_secret")
        async with open_parts(settings) as parts:
            assert await parts.service.synthesize(hello) == first
            assert len(hub.requests) == asked
            await parts.editor.add("me", sample, VoiceDetails())
            assert (
                await parts.service.synthesize(Request(text="Hello.", voice="me", seed=1)) != first
            )


async def test_a_repository_is_recognised_by_what_it_holds(make_settings, pocket_folder):
    files = {str(p.relative_to(pocket_folder)): p for p in pocket_folder.rglob("*") if p.is_file()}
    with MockHub() as hub:
        hub.add("someone/my-voice", files, "v2")
        settings = make_settings(model=("someone/my-voice@v2",), precision="int8")
        async with open_parts(settings) as parts:
            assert (await parts.service.synthesize(Request(text="Hello.", voice="marius"))).pcm
            assert parts.monitor.status().models[0].kind == "pocket"


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({}, "english"),
        ({"language": "pt-BR"}, "portuguese"),
        ({"voice": "daan"}, "dutch"),
        ({"model": ("kyutai/pocket-tts",), "language": "de"}, "german"),
    ],
)
def test_the_language_or_voice_picks_the_model(changes, name, make_settings):
    assert [model.name for model in served_models(make_settings(**changes))] == [name]


@pytest.mark.parametrize(
    "changes",
    [
        {"language": "xx"},
        *({"model": (name,)} for name in ("englsh", "~xx", "x" * 300, "kyutai/pocket-tts@v1")),
    ],
)
def test_a_model_that_does_not_exist_stops_the_start(changes, make_settings):
    with pytest.raises(SettingsError, match=r"xx|englsh|many models"):
        served_models(make_settings(**changes))
