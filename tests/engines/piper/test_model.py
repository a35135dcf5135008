import json
import shutil
import sys

import numpy as np
import pytest

from tests.support import piper as real
from tests.support.hub import MockHub
from wyoming_pockettts.engines.base import Progress, Sampling, Utterance, VoiceSource
from wyoming_pockettts.engines.piper import model as piper
from wyoming_pockettts.engines.piper import names
from wyoming_pockettts.errors import ModelError, VoiceError

TEXT = "The door is open."
CONFIG = {
    "audio": {"sample_rate": 16000},
    "espeak": {"voice": "de"},
    "phoneme_id_map": {"_": [0], "^": [1], "$": [2], "a": [3]},
    "num_symbols": 4,
    "num_speakers": 2,
    "speaker_id_map": {"anna": 0, "ben": 1},
}


def frames(engine, text=TEXT, seed=0, temperature=None, voice=real.VOICE):
    utterance = Utterance(
        text=text,
        source=VoiceSource(preset=voice),
        language=None,
        seed=seed,
        sampling=Sampling(temperature=temperature),
    )
    return list(engine.synthesize(utterance))


def spoken(*arguments, **options):
    return np.concatenate([frame.samples for frame in frames(*arguments, **options)])


def write_voice(path, scale=1.0):
    """A graph with Piper's inputs, which says its speaker's number and then one."""
    import onnx.parser

    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 15]>
        voice (int64[1, n] input, int64[1] input_lengths, float[3] scales, int64[1] sid)
            => (float[2] output) <float[1] one = {{{scale}}}> {{
            number = Cast<to = 1>(sid)
            output = Concat<axis = 0>(number, one)
        }}""")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    path.with_suffix(".onnx.json").write_text(json.dumps(CONFIG))
    return path


def test_frames_follow_each_other():
    made = frames(real.engine())
    lengths = [len(frame.samples) for frame in made]
    assert [frame.offset for frame in made] == [0, *np.cumsum(lengths)[:-1]]
    assert {frame.sample_rate for frame in made} == {22050}
    assert set(lengths[:-1]) == {1764}


def test_a_seed_repeats_and_another_differs():
    first, other, again = (spoken(real.engine(), seed=seed) for seed in (1, 2, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_without_noise_it_says_what_pipers_own_library_says():
    from piper import PiperVoice, SynthesisConfig

    still = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    (chunk,) = PiperVoice.load(real.voice_file()).synthesize(TEXT, still)
    ours = spoken(real.engine(), seed=7, temperature=0)
    assert ours == pytest.approx(chunk.audio_float_array, abs=1e-3)


def test_a_last_word_gets_its_full_stop():
    assert np.array_equal(spoken(real.engine(), TEXT[:-1]), spoken(real.engine(), TEXT))


@pytest.mark.parametrize("text", ["", "...", "a\0b", "[[", "[[ ]]", "🙂"])
def test_odd_text_does_not_fail(text):
    assert all(np.abs(frame.samples).max() <= 1 for frame in frames(real.engine(), text))


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("One, and two. " * 60, "."),
        ("one and two, " * 60, ","),
        ("word " * 200, "d"),
        ("字" * 900, "字"),
    ],
    ids=["sentences", "clauses", "words", "unbroken"],
)
def test_long_text_is_cut_at_the_best_places_and_none_is_lost(text, ending):
    pieces = real.engine().split(text)
    assert all(len(piece) <= 200 and piece.endswith(ending) for piece in pieces)
    assert "".join(pieces).replace(" ", "") == text.replace(" ", "")
    assert real.engine().split(TEXT) == [TEXT]


def test_a_voice_is_downloaded_by_name_loads_offline_and_is_removed(settings, tmp_path):
    source = write_voice(tmp_path / "voice.onnx")
    name, folder = "pt_PT-tugão-medium", "pt/pt_PT/tugão/medium"
    model = piper.recognise_name(name, settings)
    assert (model.languages, model.disk_bytes()) == (("pt",), 0)
    with MockHub() as hub:
        files = {"onnx": source, "onnx.json": source.with_suffix(".onnx.json")}
        hub.add(piper.REPO, {f"{folder}/{name}.{end}": file for end, file in files.items()})
        model.download(Progress())
        with pytest.raises(ModelError, match=r"nobody.*404.*Check the name"):
            piper.recognise_name("pt_PT-nobody-low", settings).download(Progress())
        hub.fail(status=503)
        assert len(spoken(model.load(Progress()), "a", voice=name)) == 2
    assert model.disk_bytes() > source.stat().st_size
    model.remove()
    assert model.disk_bytes() == 0
    assert not list(settings.data_dir.rglob("*.onnx*"))


def test_the_real_voice_is_found_by_name(make_settings):
    settings = make_settings(local_files_only=True)
    real.install_voice(settings)
    model = piper.default_model("en-GB", settings)
    model.download(Progress())
    assert model.disk_bytes() > 60e6
    assert [(each.name, each.description) for each in model.presets()] == [
        (real.VOICE, "Piper: ljspeech, en_US, medium")
    ]


def test_each_speaker_of_a_users_voice_is_a_preset(settings, tmp_path):
    model = piper.recognise_path(write_voice(tmp_path / "mine" / "pair.onnx").parent, settings)
    assert [preset.name for preset in model.presets()] == ["pair", "pair-anna", "pair-ben"]
    assert all(each.language == "de" and "Piper" in each.description for each in model.presets())
    engine = model.load(Progress())
    assert [spoken(engine, "a", voice=each.name)[0] > 0 for each in model.presets()] == [0, 0, 1]
    for speaker in (
        VoiceSource(preset="alba"),
        VoiceSource(sample=tmp_path),
        VoiceSource(design="deep"),
    ):
        with pytest.raises(VoiceError, match="Piper"):
            engine.prepare(speaker)
    model.remove()
    assert len(list((tmp_path / "mine").iterdir())) == 2


@pytest.mark.parametrize(
    ("given", "number"),
    [
        ({"voice": "pair", "speaker": "ben"}, 1),
        ({"model": ["somewhere/pair.onnx"], "speaker": "1"}, 1),
        ({"voice": "pair", "speaker": "nobody"}, 0),
        ({"voice": "another", "speaker": "ben"}, 0),
    ],
)
def test_the_speaker_setting_is_for_the_voice_named_at_start(
    make_settings, tmp_path, given, number
):
    model = piper.recognise_path(write_voice(tmp_path / "pair.onnx"), make_settings(**given))
    engine = model.load(Progress())
    assert [spoken(engine, "a", voice=name)[0] for name in ("pair", "pair-anna")] == [number, 0]


@pytest.mark.parametrize(
    ("named", "speakers"),
    [
        ({"anna": 0, "ben": 1}, {"anna": "anna", "ben": "ben", "0": "anna", "1": "ben"}),
        ({"1": 0, "7": 1}, {"1": "1", "7": "7", "0": "1"}),
        ({}, {"0": "0", "1": "1"}),
    ],
)
def test_a_speaker_goes_by_name_and_else_by_number(settings, tmp_path, named, speakers):
    file = write_voice(tmp_path / "pair.onnx")
    names.config_file(file).write_text(json.dumps(CONFIG | {"speaker_id_map": named}))
    own, *_ = piper.recognise_path(file, settings).presets()
    assert own.speakers == {asked: f"pair-{name}" for asked, name in speakers.items()}


def test_a_voice_with_a_standard_name_also_goes_by_its_dataset(settings):
    for name, dataset in (("de_DE-glados-high", "portal"), ("en_GB-alba-medium", "alba")):
        file = write_voice(settings.data_dir / f"{name}.onnx")
        names.config_file(file).write_text(json.dumps(CONFIG | {"dataset": dataset}))
    model = piper.recognise_name("portal", settings)
    assert model.presets()[0].aliases == ("de-glados-high", "portal")
    assert piper.recognise_name("alba", settings) is None  # That is a Pocket voice.


def test_a_changed_file_is_another_voice_to_the_cache(settings, tmp_path):
    model = piper.recognise_path(write_voice(tmp_path / "pair.onnx"), settings)
    before = model.load(Progress())
    assert model.load(Progress()).fingerprint == before.fingerprint
    write_voice(tmp_path / "pair.onnx", scale=-1.0)
    after = model.load(Progress())
    assert after.fingerprint != before.fingerprint
    assert spoken(after, "a", voice="pair")[1] < 0
    assert len(list(settings.cache_folder.rglob("*.onnx"))) == 1


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_a_damaged_graph_is_explained(settings, tmp_path, content):
    write_voice(tmp_path / "pair.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=r"[Dd]ownload (it|them) again"):
        piper.recognise_path(tmp_path / "pair.onnx", settings).load(Progress())


@pytest.mark.parametrize("description", [None, "", "[]", '{"espeak": 3}', "[" * 5000])
def test_a_missing_or_broken_description_is_explained(settings, tmp_path, description):
    (tmp_path / "voice.onnx").touch()
    if description is not None:
        (tmp_path / "voice.onnx.json").write_text(description)
    with pytest.raises(ModelError, match=r"voice\.onnx\.json.*beside"):
        piper.recognise_path(tmp_path / "voice.onnx", settings)


def test_only_pipers_folders_are_claimed(settings, tmp_path):
    (tmp_path / "other.onnx").touch()
    (tmp_path / "model.safetensors").touch()
    assert piper.recognise_path(tmp_path, settings) is None
    assert piper.recognise_path(tmp_path / "model.safetensors", settings) is None
    shutil.copy(
        write_voice(tmp_path / "one.onnx").with_suffix(".onnx.json"), tmp_path / "other.onnx.json"
    )
    with pytest.raises(ModelError, match=r"2 Piper voices.*--model"):
        piper.recognise_path(tmp_path, settings)


def test_names_and_languages(settings):
    assert names.language_of("de_DE-thorsten-low") == "de"
    assert names.language_of("vi_VN-25hours_single-x_low") == "vi"
    for name in ("alba", "english", "de_DE-thorsten", "de_DE-../x-low", "acme/de_DE-thorsten-low"):
        assert names.language_of(name) is piper.recognise_name(name, settings) is None
    for name in piper.KNOWN_MODELS:
        assert piper.default_model(names.language_of(name), settings).name == name
    assert piper.default_model("nb", settings).name.startswith("no_NO")
    assert piper.default_model("tlh", settings) is None


def test_without_the_extra_it_says_what_to_install(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "piper", None)
    assert not piper.is_installed()
    with MockHub() as hub, pytest.raises(ModelError, match=r"wyoming-pockettts\[piper\].*GPL"):
        piper.recognise_name(real.VOICE, settings).load(Progress())
    assert hub.requests == []
