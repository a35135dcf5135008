"""GGUF stand-ins in the real qwentts.cpp, which no CI has: these run only beside a build of it.

They need the binding, and QWENTTS_CPP_LIBRARY. Mesa's lavapipe will do as the Vulkan device:
26.2 works, and the 22.3 of Debian 12 crashed. To use a card, set GGML_VK_VISIBLE_DEVICES.
"""

import os
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import aiohttp
import pytest

from tests.support.qwen import decibels_apart, speak, utterance
from tests.support.qwen_gguf import FRAMES, write_talker, write_vocoder
from tests.support.server import running, uri_of
from tests.support.server import speak as over_wyoming
from tests.support.voice_files import recording
from wyoming_pockettts.engines.base import Progress, VoiceSource
from wyoming_pockettts.engines.qwen.model import recognise_path
from wyoming_pockettts.engines.qwen.traits import FRAME_SAMPLES, Kind
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.voices.store.library import VoiceDetails

LIBRARY = os.environ.get("QWENTTS_CPP_LIBRARY", "")
TEXT = "The door is open."
RYAN = VoiceSource(preset="ryan")

pytestmark = pytest.mark.skipif(not LIBRARY, reason="QWENTTS_CPP_LIBRARY names no qwentts.cpp")
needs_vulkan = pytest.mark.skipif(
    not any(Path(LIBRARY).parent.glob("libggml-vulkan*")), reason="qwentts.cpp has no Vulkan"
)
on_each_backend = pytest.mark.parametrize(
    "backend", ["cpu", pytest.param("vulkan", marks=needs_vulkan)]
)


@pytest.fixture(scope="module")
def talkers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gguf")
    write_vocoder(folder)
    return {kind: write_talker(folder, kind.value) for kind in Kind}


@pytest.fixture(scope="module")
def hum(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "hum.wav"
    path.write_bytes(recording(1.6))
    return path


@pytest.fixture(autouse=True)
def _suit_lavapipe(monkeypatch):
    """GGML passes over a device in software, and its defaults take minutes on one."""
    if "GGML_VK_VISIBLE_DEVICES" not in os.environ:
        monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "0")
        monkeypatch.setenv("GGML_VK_DISABLE_COOPMAT", "1")
        monkeypatch.setenv("GGML_VK_DISABLE_F16", "1")


@pytest.fixture(scope="module")
def engine_of(talkers, tmp_path_factory):
    with ExitStack() as loaded:

        @cache
        def engine_of(kind, backend):
            settings = Settings(data_dir=tmp_path_factory.mktemp("data"), backend=backend)
            engine = recognise_path(talkers[kind], settings).load(Progress())
            assert loaded.enter_context(closing(engine)).backend == backend
            return engine

        yield engine_of


@on_each_backend
@pytest.mark.parametrize("kind", Kind)
@pytest.mark.usefixtures("fast_machine")
async def test_each_kind_speaks_alike_over_wyoming_and_http(
    kind, backend, talkers, engine_of, hum, make_settings, monkeypatch
):
    voice = {
        Kind.CUSTOM_VOICE: (None, VoiceDetails(base="serena", instructions="Whisper.")),
        Kind.VOICE_DESIGN: (None, VoiceDetails(design="A calm, low narrator.")),
        Kind.BASE: (hum, VoiceDetails()),
    }[kind]
    settings = make_settings(seed=1, cache=False, standby=False, backend=backend)
    model, engine = recognise_path(talkers[kind], settings), engine_of(kind, backend)
    monkeypatch.setattr(model, "load", lambda _: engine)
    monkeypatch.setattr(engine, "close", lambda: None)
    async with running(settings, [model]) as app:
        await app.speech.editor.add("ours", *voice)
        pcm, rate = await over_wyoming(uri_of(app), TEXT, "ours")
        address = f"http://127.0.0.1:{app.http_port}/v1/audio/speech"
        body = {"input": TEXT, "voice": "ours", "response_format": "pcm"}
        async with aiohttp.request("POST", address, json=body) as reply:
            assert (reply.status, await reply.read()) == (200, pcm)
    assert rate == 24000
    assert sum(map(bool, pcm)) > FRAMES * FRAME_SAMPLES


@needs_vulkan
@pytest.mark.parametrize("voice", ["built-in", "described", "cloned", "cloned with a transcript"])
def test_greedy_audio_on_vulkan_matches_the_cpus(voice, engine_of, hum, record_property):
    kind, source = {
        "built-in": (Kind.CUSTOM_VOICE, RYAN),
        "described": (Kind.VOICE_DESIGN, VoiceSource(design="A calm, low narrator.")),
        "cloned": (Kind.BASE, VoiceSource(sample=hum)),
        "cloned with a transcript": (Kind.BASE, VoiceSource(sample=hum, transcript="Hum.")),
    }[voice]
    on_cpu, on_vulkan = (speak(engine_of(kind, backend), source) for backend in ("cpu", "vulkan"))
    assert len(on_cpu) == len(on_vulkan) == FRAMES * FRAME_SAMPLES
    record_property("decibels", decibels := decibels_apart(on_vulkan, on_cpu))
    assert decibels > 40


def test_all_that_is_asked_for_reaches_the_library(engine_of, hum):
    custom, design, base = (
        engine_of(kind, "cpu") for kind in (Kind.CUSTOM_VOICE, Kind.VOICE_DESIGN, Kind.BASE)
    )
    outputs = [
        speak(custom, RYAN),
        speak(custom, RYAN, "Another text."),
        speak(custom, RYAN, language="de"),
        speak(custom, RYAN, instructions="Shout."),
        speak(custom, RYAN, temperature=0.9),
        speak(custom, RYAN, temperature=0.9, seed=2),
        speak(custom, VoiceSource(preset="serena")),
        speak(design, VoiceSource(design="Low.")),
        speak(design, VoiceSource(design="High.")),
        speak(base, VoiceSource(preset="unconditioned")),
        speak(base, VoiceSource(sample=hum)),
        speak(base, VoiceSource(sample=hum, transcript="Hum.")),
    ]
    sounds = [audio.tobytes() for audio in outputs]
    assert [sounds.index(sound) for sound in sounds] == list(range(len(sounds)))


@on_each_backend
def test_a_cap_or_a_cancelled_sentence_leaves_the_next_one_whole(backend, engine_of):
    engine = engine_of(Kind.CUSTOM_VOICE, backend)
    exact = list(engine.synthesize(utterance(RYAN, max_frames=FRAMES)))
    assert not exact[-1].capped
    cut = list(engine.synthesize(utterance(RYAN, max_frames=1)))
    assert (sum(len(frame.samples) for frame in cut), cut[-1].capped) == (FRAME_SAMPLES, True)
    with closing(engine.synthesize(utterance(RYAN, "Never mind."))) as frames:
        next(frame for frame in frames if len(frame.samples))
    assert speak(engine, RYAN).tobytes() == b"".join(frame.samples.tobytes() for frame in exact)


def test_without_a_vulkan_driver_only_auto_takes_the_cpu(talkers, make_settings, monkeypatch):
    for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "none")
    with pytest.raises(ModelError, match=r"vulkan was asked for, but .* finds only cpu"):
        recognise_path(talkers[Kind.BASE], make_settings(backend="vulkan")).load(Progress())
    with closing(recognise_path(talkers[Kind.BASE], make_settings()).load(Progress())) as engine:
        assert engine.backend == "cpu"


def test_a_card_is_taken_before_the_processors_graphics():
    from wyoming_pockettts.engines.qwen.ggml_backend import _devices

    listed = {1: (b"Vulkan0", 2), 2: (b"Vulkan1", 1), 3: (b"BLAS", 3), 4: (b"CPU", 0)}
    native = Mock()
    native.ggml_backend_dev_count.return_value = len(listed)
    native.ggml_backend_dev_get.side_effect = lambda index: index.value + 1
    native.ggml_backend_dev_name.side_effect = lambda device: listed[device.value][0]
    native.ggml_backend_dev_type.side_effect = lambda device: listed[device.value][1]
    library = SimpleNamespace(_lib=native, path=Path(LIBRARY))
    assert list(_devices(library).items()) == [("vulkan", "Vulkan1"), ("cpu", "CPU")]


@pytest.mark.parametrize("name", ["misspelt.so", "text.so", "."])
def test_a_wrong_library_is_named(name, talkers, settings, tmp_path, monkeypatch):
    (tmp_path / "text.so").write_text("No library.")
    monkeypatch.setenv("QWENTTS_CPP_LIBRARY", str(tmp_path / name))
    with pytest.raises(ModelError, match=r"qwentts\.cpp did not load") as refusal:
        recognise_path(talkers[Kind.BASE], settings).load(Progress())
    assert str(tmp_path / name) in refusal.value.cause
    assert "QWENTTS_CPP_LIBRARY" in refusal.value.cure


def test_a_download_that_broke_off_is_named(talkers, make_settings, tmp_path):
    (talker := tmp_path / "half.gguf").write_bytes(talkers[Kind.BASE].read_bytes()[: 2**20])
    (tmp_path / "vocoder.gguf").symlink_to(next(talkers[Kind.BASE].parent.glob("*vocoder.gguf")))
    with pytest.raises(ModelError, match=r"half\.gguf .* is damaged.*Download them again"):
        recognise_path(talker, make_settings(backend="cpu")).load(Progress())
