import threading

import numpy as np
import pytest

from tests.support.qwen import weightless
from tests.support.server import open_parts
from tests.support.tone import ToneModel
from tests.support.tools import not_quick
from wyoming_pockettts.compat.qts.modes import apply_fields, fixed_voice
from wyoming_pockettts.compat.qts.shapes import QtsFields
from wyoming_pockettts.engines.base import VoiceSource
from wyoming_pockettts.engines.qwen import voicing
from wyoming_pockettts.engines.qwen.model import recognise_path
from wyoming_pockettts.engines.qwen.prompt import ClonePrompt, read_prompt, serialize_prompt
from wyoming_pockettts.errors import RequestError, SettingsError, VoiceError
from wyoming_pockettts.models.selection import served_models
from wyoming_pockettts.servers.http.speech_body import SpeechBody
from wyoming_pockettts.speech.request import Request


@pytest.fixture
def models(tmp_path, settings):
    kinds = ("custom_voice", "voice_design", "base")
    qwen = {kind: recognise_path(weightless(tmp_path / kind, kind), settings) for kind in kinds}
    return {"tone": ToneModel(), **qwen}


@pytest.fixture
def voices(settings):
    folder = settings.voices_folder
    folder.mkdir(parents=True)
    (folder / "anna.wav").write_bytes(b"RIFF")
    (folder / "anna.pb").write_bytes(serialize_prompt(ClonePrompt(embedding=np.ones(128))))
    return folder


@pytest.fixture
def ask(models, make_settings):
    def ask(fixed=None, language_id=None, request=None, **fields):
        request = Request(text="Hi.", voice="alba", **request or {})
        settings = make_settings(**fixed or {})
        upload = fields.pop("upload", None)
        given = QtsFields(qts_conditioning=fields, language_id=language_id)
        return apply_fields(request, given, upload, settings, models)

    return ask


def test_without_a_mode_pipers_speaker_flag_is_harmless(models, make_settings, ask):
    assert fixed_voice(make_settings(speaker=0), models) is None
    assert ask({"speaker": 0}) == Request(text="Hi.", voice="alba")


def test_each_mode_fixes_a_model_that_can_do_it(models, make_settings, voices):
    not_quick("PyTorch")

    def fixed(**flags):
        voice = fixed_voice(make_settings(**flags), models)
        return voice.model, voice.source, voice.details.language

    wav, prompt = voices / "anna.wav", voices / "anna.pb"
    custom = fixed(mode="custom", speaker="Serena", language_id=2053)
    assert custom == ("custom_voice", VoiceSource(preset="Serena"), "de")
    assert fixed(mode="design") == ("voice_design", VoiceSource(preset="designed"), None)
    cloned = fixed(mode="clone", voice_clone_wav=wav, voice_clone_ref_text="Hum.")
    assert cloned == ("base", VoiceSource(sample=wav, transcript="Hum."), None)
    assert fixed(mode="clone", voice_clone_prompt=prompt)[:2] == ("base", VoiceSource(state=prompt))
    assert fixed(mode="clone")[0] == "base"
    assert fixed(mode="none")[1] == VoiceSource(preset="unconditioned")


@pytest.mark.parametrize(
    ("flags", "folder", "reason"),
    [
        ({"mode": "design"}, "base", "base is a Base model and cannot design"),
        ({"mode": "clone"}, "voice_design", "cannot clone a voice"),
        ({"mode": "custom", "speaker": "ryan"}, "base", "takes a Qwen3 CustomVoice model"),
        ({"mode": "custom"}, "custom_voice", "--speaker"),
        ({"mode": "custom", "speaker": "bob"}, "custom_voice", "no speaker 'bob'"),
        ({"mode": "design", "language_id": 7}, "voice_design", r"id 7.*english \(en, 2050\)"),
        ({"mode": "design", "backend": "vulkan"}, "voice_design", "only GGUF files"),
        ({"mode": "clone", "voice_clone_wav": "gone.wav"}, "base", "not a file"),
        ({"mode": "clone", "voice_clone_wav": "a", "voice_clone_prompt": "b"}, "base", "not both"),
        ({"mode": "none"}, "data", "not a Qwen3 model"),
    ],
)
def test_a_mode_that_cannot_work_stops_the_start(
    tmp_path, models, make_settings, flags, folder, reason
):
    not_quick("PyTorch")
    settings = make_settings(model_dir=tmp_path / folder, **flags)
    models = {name: recognise_path(tmp_path / name, settings) for name in list(models)[1:]}
    with pytest.raises(SettingsError, match=f"Mode {flags['mode']} cannot start.*{reason}"):
        fixed_voice(settings, models)


@pytest.mark.parametrize("also_named", [False, True])
def test_a_model_folder_with_a_published_name_is_not_downloaded(
    tmp_path, make_settings, monkeypatch, also_named
):
    name = "./Qwen3-TTS-12Hz-1.7B-CustomVoice"
    monkeypatch.chdir(tmp_path)
    weightless(tmp_path / name)
    (model,) = served_models(make_settings(model_dir=name, model=[name] * also_named))
    assert model.disk_bytes() > 0
    assert {preset.name for preset in model.presets()} == {"serena", "ryan"}


def test_a_mode_needs_a_qwen_model(make_settings):
    with pytest.raises(SettingsError, match="No Qwen3 model is served"):
        fixed_voice(make_settings(mode="none"), {"tone": ToneModel()})


def test_a_request_for_another_mode_or_speaker_is_refused(ask):
    fixed = {"mode": "custom", "speaker": "ryan", "language_id": 2053}
    with pytest.raises(RequestError, match=r"fixed to mode custom.*asks for design"):
        ask(fixed, type="design", instruct="Calm.")
    with pytest.raises(RequestError, match="one of none, custom, design, clone, not 'Custom'"):
        ask(fixed, type="Custom")
    with pytest.raises(RequestError, match="fixed to the speaker ryan, not 'serena'"):
        ask(fixed, speaker="serena")
    same = ask(fixed, speaker="3061", wav_path="/etc/passwd")
    assert (same.source, same.voice, same.language) == (VoiceSource(preset="ryan"), None, "de")


def test_without_a_fixed_mode_each_request_picks_its_model(ask, voices):
    assert ask(speaker="serena").model == "custom_voice"
    assert ask(type="design", instruct="Calm.").model == "voice_design"
    assert ask(prompt_path="anna.pb").model == "base"
    on_tone = ask(request={"model": "tone"}, wav_path="anna.wav")
    assert (on_tone.model, on_tone.source) == ("tone", VoiceSource(sample=voices / "anna.wav"))
    with pytest.raises(VoiceError, match="cannot design"):
        ask(request={"model": "base"}, type="design", instruct="Calm.")


@pytest.mark.parametrize("mode", ["custom", "design", "clone"])
def test_a_mode_without_its_field_is_refused(ask, mode):
    with pytest.raises(RequestError, match=f"Mode {mode} needs"):
        ask(type=mode)


def test_instruct_wins_over_instructions(ask):
    request = {"instructions": "Loud."}
    assert ask(request=request, type="design", instruct="Calm.").instructions == "Calm."
    assert ask(request=request, type="design", instruct=" ").instructions == "Loud."


def test_references_are_taken_in_the_order_of_qts(ask, voices, tmp_path):
    (own := tmp_path / "own.wav").write_bytes(b"RIFF")
    fixed = {"mode": "clone", "voice_clone_wav": own, "voice_clone_ref_text": "Own."}
    fields = {
        "upload": tmp_path / "up",
        "prompt_path": "anna.pb",
        "wav_path": str(voices / "anna.wav"),
    }
    chosen = []
    for name in [*fields, None]:
        chosen.append(ask(fixed, type="clone", ref_text=" ", **fields).source)
        fields.pop(name, None)
    assert chosen == [
        VoiceSource(sample=tmp_path / "up"),
        VoiceSource(state=voices / "anna.pb"),
        VoiceSource(sample=voices / "anna.wav"),
        VoiceSource(sample=own, transcript="Own."),
    ]


@pytest.mark.parametrize("field", ["wav_path", "prompt_path"])
def test_paths_reach_only_the_voices_folder(ask, voices, field):
    (outside := voices.with_name("voices-private.wav")).write_bytes(b"RIFF")
    (voices / "link.wav").symlink_to(outside)
    (voices / "loop.wav").symlink_to(voices / "loop.wav")
    for name in (
        outside,
        f"../{outside.name}",
        "link.wav",
        "loop.wav",
        "gone",
        ".",
        "a\0",
        "a" * 999,
    ):
        with pytest.raises(VoiceError, match="not a file in the voices folder"):
            ask(**{field: str(name)})


def test_a_language_id_works_without_a_qwen_model_too(ask, settings):
    assert ask(language_id=2053).language == "de"
    request = apply_fields(
        Request(text="Salut."), QtsFields(language_id=2061), None, settings, {"tone": ToneModel()}
    )
    assert request.language == "fr"
    with pytest.raises(RequestError, match="no language with the id 2061"):
        ask(language_id=2061, speaker="ryan")


async def test_a_prompt_is_never_read_on_the_event_loop(models, settings, voices, monkeypatch):
    threads = []

    def read(path):
        threads.append(threading.current_thread())
        return read_prompt(path)

    monkeypatch.setattr(voicing, "read_prompt", read)
    body = SpeechBody(input="Hi.", qts_conditioning={"prompt_path": "anna.pb"})
    async with open_parts(settings, list(models.values()), warm=False) as parts:
        request = await body.to_request(settings, parts.models, parts.voices)
        assert (await parts.service.check(request)).model == "base"
    assert threads
    assert threading.current_thread() not in threads
