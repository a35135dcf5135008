"""Clones match the reference's, and voice states travel both ways."""

import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file, save_file

from tests.engines.pocket.helpers import (
    ALBA,
    altered,
    decibels,
    loaded,
    reference,
    reference_says,
    say,
    zero_encoder,
)
from tests.support.standin import pocket_standin
from tests.support.voice_files import recording
from wyoming_pockettts.engines.base import VoiceSource
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import VoiceError
from wyoming_pockettts.settings import Settings

TEXT = "Dinner is ready."


@pytest.fixture(scope="module")
def exact(tmp_path_factory, pocket_folder):
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"), precision="float")
    with loaded(pocket_folder, settings) as engine:
        yield engine


@pytest.fixture
def sample(tmp_path):
    (tmp_path / "sample.wav").write_bytes(recording(6.3, rate=24000))
    return tmp_path / "sample.wav"


@pytest.mark.parametrize("config", ["english_2026-01", "english_7m_2026-10"])
def test_a_clone_matches_the_references_at_any_precision(config, sample, make_settings, tmp_path):
    import torch

    folder = pocket_standin(config)
    with loaded(folder, make_settings(precision="int8")) as engine:
        engine.export(VoiceSource(sample=sample), tmp_path / "ours.safetensors")
    audio = torch.from_numpy(soundfile.read(sample, dtype="float32")[0])[None]
    expected = reference(folder).get_state_for_audio_prompt(audio)
    ours = load_file(tmp_path / "ours.safetensors")
    assert len(ours) == 3 * len(expected)
    for layer, state in expected.items():
        assert ours[f"{layer}/offset"] == state["offset"].numpy()
        assert decibels(state["cache"].numpy(), ours[f"{layer}/cache"]) >= 60


def test_upstream_speaks_with_our_export(exact, pocket_folder, sample, tmp_path):
    exact.export(VoiceSource(sample=sample), tmp_path / "ours.safetensors")
    theirs = reference_says(pocket_folder, TEXT, tmp_path / "ours.safetensors")
    assert decibels(theirs, say(exact, TEXT, VoiceSource(sample=sample), temperature=0)) >= 60


def test_upstreams_old_and_new_states_load(exact, pocket_folder, tmp_path):
    new = pocket_folder / "embeddings" / "alba.safetensors"
    old = {}
    for name, cache in load_file(new).items():
        if name.endswith("/cache"):
            unused = np.full((2, 1, 50, *cache.shape[3:]), np.nan, np.float32)
            old[name] = np.concatenate([cache, unused], axis=2)
            old[name.replace("/cache", "/current_end")] = np.zeros(cache.shape[2], np.float32)
    save_file(old, tmp_path / "old.safetensors")
    for state in (new, tmp_path / "old.safetensors"):
        assert np.array_equal(say(exact, TEXT, VoiceSource(state=state)), say(exact, TEXT, ALBA))


@pytest.mark.parametrize(
    "other", [{"config": "english_2m_2026-10"}, {"config": "english_drifting_26-09", "seed": 1}]
)
def test_a_state_of_other_weights_is_refused_even_in_the_same_shape(other, exact):
    with pytest.raises(VoiceError, match="another model"):
        exact.prepare(
            VoiceSource(state=pocket_standin(**other) / "embeddings" / "alba.safetensors")
        )


@pytest.mark.parametrize("keep", [0, 4, 300, -10])
def test_a_cut_state_is_refused(keep, exact, pocket_folder, tmp_path):
    whole = (pocket_folder / "embeddings" / "alba.safetensors").read_bytes()
    (tmp_path / "cut.safetensors").write_bytes(whole[:keep])
    with pytest.raises(VoiceError, match=r"cut\.safetensors cannot be read"):
        exact.prepare(VoiceSource(state=tmp_path / "cut.safetensors"))


def test_a_state_of_a_later_format_is_refused(exact, pocket_folder, tmp_path):
    tensors = load_file(pocket_folder / "embeddings" / "alba.safetensors")
    save_file(tensors, tmp_path / "later.safetensors", {"version": "2"})
    with pytest.raises(VoiceError, match="newer format"):
        exact.prepare(VoiceSource(state=tmp_path / "later.safetensors"))


def test_a_replaced_recording_is_cloned_again(exact, sample):
    before = say(exact, TEXT, VoiceSource(sample=sample))
    sample.write_bytes(recording(5, rate=24000))
    assert not np.array_equal(before[:1920], say(exact, TEXT, VoiceSource(sample=sample))[:1920])


def test_a_zeroed_encoder_is_never_used(pocket_folder, sample, make_settings, tmp_path):
    folder = altered(pocket_folder, tmp_path / "open", zero_encoder)
    settings = make_settings(precision="int8")
    assert "--hf-token" in str(
        find_model(str(folder), settings).refusal(VoiceSource(sample=sample))
    )
    with loaded(folder, settings) as engine, pytest.raises(VoiceError, match="no encoder"):
        engine.prepare(VoiceSource(sample=sample))
