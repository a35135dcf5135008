import subprocess
import sys

import numpy as np
import pytest

from tests.support.qwen import weightless
from tests.support.qwen_gguf import write_gguf
from tests.support.tools import not_quick
from wyoming_pockettts.engines.base import Progress, VoiceSource
from wyoming_pockettts.engines.qwen.checkpoint import find_checkpoint
from wyoming_pockettts.engines.qwen.model import KNOWN_MODELS, recognise_name, recognise_path
from wyoming_pockettts.engines.qwen.prompt import ClonePrompt, serialize_prompt
from wyoming_pockettts.errors import BusyError, ModelError

TALKER = {
    "qwen3-tts.model_type": "custom_voice",
    "qwen3-tts.model_size": "0b6",
    "qwen3-tts.talker.embedding_length": 1024,
    "qwen3-tts.codec.language_names": ["german"],
    "qwen3-tts.codec.language_ids": [2053],
    "qwen3-tts.codec.speaker_names": ["sohee"],
    "qwen3-tts.codec.speaker_ids": [2864],
}
VOCODER = {"qwen3-tts-tokenizer.output_sample_rate": 24000}


@pytest.mark.parametrize(
    ("kind", "size", "presets", "follows"),
    [
        ("custom_voice", "1b7", ["ryan", "serena"], True),
        ("custom_voice", "0b6", ["ryan", "serena"], False),
        ("voice_design", "1b7", ["designed"], True),
        ("base", "1b7", ["unconditioned"], False),
    ],
)
def test_the_kind_comes_from_the_files(tmp_path, settings, kind, size, presets, follows):
    model = recognise_path(weightless(tmp_path / "Base-VoiceDesign", kind, size=size), settings)
    assert [preset.name for preset in model.presets()] == presets
    assert (model.follows_instructions, model.languages) == (follows, ("en", "de"))


def test_each_kind_says_what_it_cannot_be(tmp_path, settings):
    speakers = {
        "CustomVoice": VoiceSource(preset="3061"),
        "VoiceDesign": VoiceSource(design="calm"),
        "Base": VoiceSource(sample=tmp_path / "anna.wav"),
    }
    for kind, own in zip(("custom_voice", "voice_design", "base"), speakers, strict=True):
        model = recognise_path(weightless(tmp_path / kind, kind), settings)
        for label, speaker in speakers.items():
            refusal = model.refusal(speaker)
            assert refusal is None if label == own else f"Qwen3 {label} model" in refusal.cure
    assert "(.pb)" in str(model.refusal(VoiceSource(state=tmp_path / "anna.safetensors")))
    custom = recognise_path(tmp_path / "custom_voice", settings)
    assert "serena (3066), ryan (3061)" in str(custom.refusal(VoiceSource(preset="alba")))


def test_a_prompt_for_another_size_is_refused(tmp_path, settings):
    prompt = tmp_path / "anna.pb"
    prompt.write_bytes(serialize_prompt(ClonePrompt(embedding=np.ones(1024, np.float32))))
    small = recognise_path(weightless(tmp_path / "small", "base", width=1024), settings)
    large = recognise_path(weightless(tmp_path / "large", "base", width=2048), settings)
    assert small.refusal(VoiceSource(state=prompt)) is None
    assert "another model size" in str(large.refusal(VoiceSource(state=prompt)))


def test_published_models_are_known_without_the_network(settings):
    model = recognise_name("qwen/qwen3-tts-12hz-1.7b-customvoice@abc", settings)
    assert (model.name, model.disk_bytes()) == (KNOWN_MODELS[0], 0)
    assert (len(model.presets()), len(model.languages)) == (9, 10)
    assert not recognise_name("Qwen3-TTS-12Hz-0.6B-CustomVoice", settings).follows_instructions
    assert recognise_name("english", settings) is None


def test_a_missing_vocoder_is_found_beside_the_folder_or_named(tmp_path, settings):
    bare = weightless(tmp_path / "bare", vocoder=False)
    with pytest.raises(ModelError, match=r"no vocoder.*Qwen3-TTS-Tokenizer-12Hz"):
        recognise_path(bare, settings)
    whole = weightless(tmp_path / "whole")
    assert find_checkpoint(bare).vocoder == whole / "speech_tokenizer"


def test_other_folders_are_left_alone_and_broken_ones_named(tmp_path, settings):
    assert recognise_path(tmp_path, settings) is None
    with pytest.raises(ModelError, match="not that of a Base"):
        recognise_path(weightless(tmp_path / "odd", "singing"), settings)
    (weightless(tmp_path / "empty") / "model.safetensors").unlink()
    with pytest.raises(ModelError, match=r"no model\.safetensors"):
        recognise_path(tmp_path / "empty", settings)


def test_a_gguf_pair_is_read_from_its_metadata(tmp_path, settings):
    talker = write_gguf(tmp_path / "gguf" / "talker-Q8_0.gguf", TALKER)
    with pytest.raises(ModelError, match="no vocoder"):
        recognise_path(talker, settings)
    sibling = write_gguf(tmp_path / "other" / "vocoder-F32.gguf", VOCODER)
    assert find_checkpoint(talker).vocoder == sibling
    write_gguf(talker.with_name("vocoder-F32.gguf"), VOCODER)
    matching = write_gguf(talker.with_name("vocoder-Q8_0.gguf"), VOCODER)
    assert find_checkpoint(talker).vocoder == matching
    model = recognise_path(talker.parent, settings)
    assert (model.name, model.languages) == ("talker-Q8_0", ("de",))
    assert [(preset.name, preset.language) for preset in model.presets()] == [("sohee", "ko")]
    write_gguf(talker.with_name("second.gguf"), TALKER)
    with pytest.raises(ModelError, match=r"several models: second\.gguf, talker"):
        recognise_path(talker.parent, settings)


def test_a_gguf_file_of_another_layout_is_refused_by_name(tmp_path, settings):
    folder = weightless(tmp_path / "qts")
    (folder / "model.safetensors").unlink()
    write_gguf(folder / "qwen3-tts-0.6b-q8_0.gguf", {"general.architecture": "qwen3-tts"})
    with pytest.raises(ModelError, match=r"qwen3-tts-0\.6b-q8_0\.gguf is not.*work: qwen-talker-"):
        recognise_path(folder, settings)


def test_a_gguf_file_cut_short_is_refused(tmp_path, settings):
    path = write_gguf(tmp_path / "talker.gguf", TALKER)
    content = path.read_bytes()
    for length in range(0, len(content), 7):
        path.write_bytes(content[:length])
        with pytest.raises(ModelError, match="damaged"):
            recognise_path(path, settings)


def test_a_missing_library_is_named_before_any_download(tmp_path, settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "faster_qwen3_tts", None)
    monkeypatch.setitem(sys.modules, "qwentts_cpp", None)
    with pytest.raises(ModelError, match="with its qwen extra"):
        recognise_name(KNOWN_MODELS[0], settings).load(Progress())
    write_gguf(tmp_path / "vocoder.gguf", VOCODER)
    with pytest.raises(ModelError, match="package qwentts-cpp-python"):
        recognise_path(write_gguf(tmp_path / "talker.gguf", TALKER), settings).load(Progress())


def test_a_named_backend_that_is_missing_is_an_error(tmp_path, make_settings, monkeypatch):
    not_quick("PyTorch")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    folder = weightless(tmp_path / "model")
    with pytest.raises(ModelError, match="vulkan runs only GGUF files"):
        recognise_path(folder, make_settings(backend="vulkan")).load(Progress())
    with pytest.raises(ModelError, match=r"finds no cuda device.*--backend"):
        recognise_path(folder, make_settings(backend="cuda")).load(Progress())


def test_loading_can_be_cancelled(tmp_path, settings):
    not_quick("PyTorch")

    class Impatient(Progress):
        def report(self, *arguments):
            super().report(*arguments)
            self.cancelled.set()

    with pytest.raises(BusyError):
        recognise_path(weightless(tmp_path / "model"), settings).load(Impatient())


def test_the_server_side_imports_nothing_heavy():
    code = (
        "import sys, wyoming_pockettts.engines.qwen.engine, wyoming_pockettts.compat.qts.modes\n"
        "print({'torch', 'transformers', 'qwen_tts', 'google.protobuf'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
