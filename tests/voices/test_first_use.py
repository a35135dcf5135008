"""In Piper's place, its files are used and its other pipelines are served."""

import json
from pathlib import Path

import pytest

from tests.support.hub import MockHub
from tests.support.piper import VOICE, voice_file
from tests.support.server import describe, open_parts, running, uri_of
from tests.support.tone import ToneModel
from wyoming_pockettts.engines.piper import model as piper
from wyoming_pockettts.engines.pocket import model as pocket
from wyoming_pockettts.speech.request import Playing, Request
from wyoming_pockettts.voices.store.library import VoiceDetails

pytestmark = pytest.mark.usefixtures("fast_machine")


def leave_voice(folder, name, **config):
    """A voice as wyoming-piper stores it. All have the same weights."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.onnx").symlink_to(voice_file())
    described = json.loads(Path(f"{voice_file()}.json").read_bytes()) | config
    (folder / f"{name}.onnx.json").write_text(json.dumps(described))


@pytest.fixture
def hub(monkeypatch):
    """Piper's voices are fetched from it, and then only hum."""

    def load(model, progress):
        model.download(progress)
        return ToneModel(voices=(model.name,))

    monkeypatch.setattr(piper.PiperModel, "load", load)
    voice_file()
    with MockHub() as started:
        yield started


async def speaker_of(service, voice=None, text="Hello.", **request):
    async with service.speak(
        Request(text=text, voice=voice, playing=Playing.REPLY, **request)
    ) as speech:
        assert [chunk async for chunk in speech]
        return speech.voice.name


async def offered(app):
    return {code for voice in (await describe(uri_of(app))).voices for code in voice.languages}


async def test_the_files_in_pipers_folders_speak_with_no_download(hub, make_settings, tmp_path):
    settings = make_settings(voice=VOICE, piper_dir=[tmp_path / "share"])
    leave_voice(settings.data_dir, VOICE)
    leave_voice(settings.data_dir, "de_DE-eva_k-x_low", language={"code": "de_DE"})
    leave_voice(tmp_path / "share", "glados", language={}, espeak={"voice": "en-us"}, dataset="gl")
    (settings.data_dir / "fr_FR-siwis-low.onnx").write_text("cut off")
    (settings.data_dir / "fr_FR-siwis-low.onnx.json").write_text("{")
    async with running(settings) as app:
        assert {"en", "en_US", "en_GB", "en-us", "de_DE", "sv_SE"} <= await offered(app)
        for asked, voice in (
            (None, VOICE),
            ("de_DE-eva_k-x_low", "de_DE-eva_k-x_low"),
            ("de-eva_k-x-low", "de_DE-eva_k-x_low"),
            ("glados", "glados"),
            ("gl", "glados"),
        ):
            assert await speaker_of(app.service, asked) == voice
        assert await speaker_of(app.service, text="Die Tür ist offen.") == "de_DE-eva_k-x_low"
    assert hub.requests == []


async def test_another_pipelines_voice_is_fetched_on_first_use(hub, make_settings):
    settings, name = make_settings(voice=VOICE), "sv_SE-lisa-medium"
    leave_voice(settings.data_dir, VOICE)
    path = f"sv/sv_SE/lisa/medium/{name}.onnx"
    hub.add(piper.REPO, {path: b"weights", f"{path}.json": b"{}"})
    async with open_parts(settings) as parts:
        assert await speaker_of(parts.service, name) == name
        assert await speaker_of(parts.service, language="sv_SE") == name
        for absent, stand_in in (("sv_SE-nobody-low", name), ("fi_FI-nobody-low", VOICE)):
            assert await speaker_of(parts.service, absent) == stand_in
        assert list(parts.models) == [VOICE, name]
        assert parts.monitor.status().state == "ready"


async def test_without_the_extra_pocket_takes_over_the_language(make_settings, tone, monkeypatch):
    german = ToneModel("german", ("de",), voices=("juergen",))
    monkeypatch.setattr(piper, "is_installed", lambda: False)
    monkeypatch.setattr(
        pocket, "recognise_name", lambda name, _: german if name == "german" else None
    )
    for asked in ("de_DE-thorsten-low", "de-thorsten-low", "juergen@german"):
        async with running(make_settings(voice=VOICE), [tone]) as app:
            assert {"en_US", "de_DE"} <= await offered(app)
            assert "sv_SE" not in await offered(app)
            assert await speaker_of(app.service, asked) == "juergen"


async def test_a_server_that_never_was_piper_offers_and_fetches_no_more(hub, settings, tone):
    async with running(settings, [tone]) as app:
        assert await offered(app) == {"en", "en_GB", "en_US"}
        assert await speaker_of(app.service, "de_DE-thorsten-low") == "alba"
    assert hub.requests == []


async def test_the_menu_shows_a_voices_name_beside_its_description(settings, tone):
    described = {"night": "Alba at night", "Oma": "Oma, calmly", "plain": None}
    async with running(settings, [tone]) as app:
        for name, description in described.items():
            details = VoiceDetails(base="alba", description=description)
            await app.speech.editor.add(name, None, details)
        labels = {voice.description for voice in (await describe(uri_of(app))).voices}
    assert labels == {"alba", "marius", "night: Alba at night", "Oma, calmly", "plain"}
