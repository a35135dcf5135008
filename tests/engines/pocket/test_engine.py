"""The loaded engine: its frames, its cache of graphs and its folders."""

import os
import shutil

import numpy as np
import pytest

from tests.engines.pocket.helpers import altered, loaded, say, utterance, zero_encoder
from tests.support.standin import pocket_standin
from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import BusyError, ModelError
from wyoming_pockettts.settings import Settings

TEXT = "The washing is done."


@pytest.fixture(scope="module")
def built(tmp_path_factory, pocket_folder):
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"))
    with loaded(pocket_folder, settings):
        return settings


def test_the_first_two_frames_leave_together_and_a_cap_is_reported(settings):
    with loaded(pocket_standin("english_2m_2026-10"), settings) as engine:
        frames = list(engine.synthesize(utterance(TEXT, max_frames=13)))
    assert [len(frame.samples) for frame in frames[:3]] == [0, 3840, 1920]
    assert sum(len(frame.samples) for frame in frames) == 13 * 1920
    assert frames[-1].capped


def test_built_graphs_are_used_again_and_damaged_ones_are_rebuilt(pocket_folder, built):
    (weights,) = built.cache_folder.glob("pocket/*/auto-*/backbone.weights")
    made = weights.stat().st_mtime_ns
    with loaded(pocket_folder, built) as engine:
        expected = say(engine, TEXT)
    assert weights.stat().st_mtime_ns == made
    with weights.open("r+b") as file:
        file.seek(weights.stat().st_size // 2)
        file.write(b"\x7f" * 4096)
    with loaded(pocket_folder, built) as engine:
        assert np.array_equal(say(engine, TEXT), expected)


def test_graphs_of_old_versions_precisions_and_weights_are_removed(
    pocket_folder, make_settings, tmp_path
):
    def load(precision):
        with loaded(folder, make_settings(precision=precision)):
            return sorted(cache.glob("pocket/*/*-*"))

    folder = shutil.copytree(pocket_folder, tmp_path / "english")
    cache = make_settings().cache_folder
    (cache / "pocket/another/auto-0123456789abcdef").mkdir(parents=True)
    (exact,) = load("float")
    _, int8 = load("int8")
    os.utime(exact, (0, 0))
    assert load("int8") == [int8]
    newer = altered(folder, tmp_path / "newer", zero_encoder)
    shutil.copy(newer / "model.safetensors", folder)
    (rebuilt,) = load("int8")
    assert not int8.parent.exists()
    find_model(str(folder), make_settings()).remove()
    assert not rebuilt.parent.exists()


def test_another_precision_leaves_the_graphs_of_a_long_running_server(pocket_folder, built):
    (automatic,) = built.cache_folder.glob("pocket/*/auto-*")
    os.utime(automatic, (0, 0))
    with loaded(pocket_folder, built.model_copy(update={"precision": "float"})):
        assert (automatic / "manifest.json").exists()


def test_a_cancelled_build_leaves_nothing(pocket_folder, settings):
    class CancelWhileBuilding(Progress):
        def report(self, *stage):
            if list(settings.cache_folder.glob("pocket/*/*.partial")):
                self.cancelled.set()
            super().report(*stage)

    with pytest.raises(BusyError):
        find_model(str(pocket_folder), settings).load(CancelWhileBuilding())
    assert not list(settings.cache_folder.glob("pocket/*/auto-*"))


def test_a_folder_without_its_config_is_read_from_its_shapes(make_settings, tmp_path):
    folder = pocket_standin("english_2m_2026-10")
    bare = shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("*.yaml"))
    settings = make_settings(precision="float")
    with loaded(folder, settings) as described, loaded(bare, settings) as inferred:
        assert np.array_equal(say(described, TEXT), say(inferred, TEXT))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", b"", "is damaged"),
        ("tokenizer.json", b"{", "tokenizer .* is damaged"),
        ("config.yaml", b"- [", "not a Pocket TTS configuration"),
        ("config.yaml", b"flow_lm: {flow: {type: new}}", "unknown flow_lm.flow.type"),
    ],
)
def test_a_broken_folder_is_named(file, content, message, pocket_folder, settings, tmp_path):
    folder = shutil.copytree(pocket_folder, tmp_path / "broken")
    (folder / file).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        find_model(str(folder), settings).load(Progress())
