"""The loaded engine: its seeds, its cache of graphs and its choice of precision."""

import itertools
import shutil

import numpy as np
import pytest

from tests.engines.pocket.helpers import altered, decibels, loaded, say, utterance
from tests.support.standin import pocket_standin
from wyoming_pockettts.engines.base import Progress, VoiceSource
from wyoming_pockettts.engines.pocket import model as pocket
from wyoming_pockettts.engines.pocket import processor
from wyoming_pockettts.engines.pocket.build import backbone, selfcheck
from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.runtime import open_session
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import BusyError, ModelError
from wyoming_pockettts.settings import Settings

TEXT = "The washing is done."


@pytest.fixture(scope="module")
def built(tmp_path_factory, pocket_folder):
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"))
    with loaded(pocket_folder, settings):
        return settings


def test_a_seed_gives_the_same_samples_on_any_threads_and_beside_other_speech(pocket_folder, built):
    with loaded(pocket_folder, built.model_copy(update={"threads": 1})) as engine:
        alone = say(engine, TEXT, seed=3)
        assert not np.array_equal(alone[:1920], say(engine, TEXT, seed=4)[:1920])
    with loaded(pocket_folder, built.model_copy(update={"threads": 4})) as engine:
        abandoned = engine.synthesize(utterance("Something else.", seed=1))
        list(itertools.islice(abandoned, 5))
        abandoned.close()
        both = itertools.zip_longest(
            engine.synthesize(utterance(TEXT, seed=3)),
            engine.synthesize(utterance("Other words.", VoiceSource(preset="marius"))),
        )
        together = np.concatenate([frame.samples for frame, _ in both if frame])
    assert np.array_equal(alone, together)


def test_the_first_frame_leaves_alone_and_a_cap_is_reported(settings):
    with loaded(pocket_standin("english_2m_2026-10"), settings) as engine:
        frames = list(engine.synthesize(utterance(TEXT, max_frames=13)))
    assert len(frames[0].samples) == 1920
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


def test_a_cancelled_build_leaves_nothing(pocket_folder, settings):
    class CancelWhileBuilding(Progress):
        def report(self, *stage):
            if list(settings.cache_folder.glob("pocket/*/*.partial")):
                self.cancelled.set()
            super().report(*stage)

    with pytest.raises(BusyError):
        find_model(str(pocket_folder), settings).load(CancelWhileBuilding())
    assert not list(settings.cache_folder.glob("pocket/*/auto-*"))


@pytest.mark.parametrize(("levels", "in_blocks"), [(63, False), (127, False), (63, True)])
def test_int8_stays_close_to_float_on_the_first_latent(levels, in_blocks, pocket_folder, tmp_path):
    levels = min(levels, processor.weight_levels(processor.features()))
    weights = Weights(pocket_folder / "model.safetensors")
    rehearsal = selfcheck.Rehearsal(
        description=Description(),
        voice=pocket_folder / "embeddings" / "alba.safetensors",
        text_rows=backbone.input_rows(weights)[-12:],
    )
    first = []
    for parts in ([], ["backbone", "head"]):
        graph = Graph(tmp_path / f"{len(parts)}.onnx", levels, in_blocks=in_blocks)
        backbone.build_backbone(graph, weights, Description(), parts)
        first.append(rehearsal.trace(open_session(graph.save())).latents[0])
    assert 35 <= decibels(*first) < 90


def outliers(norm, matrix):
    """One input is huge and its weights tiny, or the reverse: float is unmoved, int8 is ruined."""

    def plant(tensors):
        for name in [name for name in tensors if name.endswith(f"{matrix}.weight")]:
            before = name.replace(matrix, norm)
            if before in tensors and name.startswith(plant.within):
                tensors[name][:, ::16] *= 1024
                tensors[before][::16] /= 1024
                tensors[before.replace("weight", "bias")][::16] /= 1024

    return plant


@pytest.mark.parametrize(
    ("part", "within"),
    [("backbone", "flow_lm.transformer"), ("decoder", "mimi.decoder_transformer")],
)
def test_the_self_check_keeps_float_for_only_the_part_with_outliers(
    part, within, pocket_folder, settings, tmp_path
):
    plant = outliers("norm2", "linear1")
    plant.within = within
    folder = altered(pocket_folder, tmp_path / "planted", plant)
    with loaded(folder, settings):
        parts = find_model(str(folder), settings).verdict().parts
    assert {name for name, verdict in parts.items() if verdict.precision == "float"} == {part}


def test_the_self_check_hears_hiss_in_a_pause():
    random = np.random.default_rng(0)
    speech = random.normal(0, 0.2, 48000).astype(np.float32)
    speech[:9600] *= 1e-3
    hiss = random.normal(0, 1, 48000).astype(np.float32)
    assert selfcheck.judge_audio(speech, speech + 1e-4 * hiss).precision == "int8"
    assert selfcheck.judge_audio(speech, speech + 2e-3 * hiss).precision == "float"


def test_a_model_that_is_too_slow_names_a_smaller_one(pocket_folder, built, monkeypatch):
    assert find_model(str(pocket_folder), built).verdict().advice is None
    monkeypatch.setattr(pocket, "LEAST_REAL_TIME_FACTOR", 1e9)
    assert "english_18m_2026-10" in find_model(str(pocket_folder), built).verdict().advice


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
        ("config.yaml", b"flow_lm: {flow: {type: new}}", "must be one of"),
    ],
)
def test_a_broken_folder_is_named(file, content, message, pocket_folder, settings, tmp_path):
    folder = shutil.copytree(pocket_folder, tmp_path / "broken")
    (folder / file).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        find_model(str(folder), settings).load(Progress())


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "10000 100000"}, 1),
        ({"outer/cpu.max": "300000 100000", "outer/inner/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_threads_follow_a_containers_quota(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": "0::/outer/inner\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert processor.usable_cores(tmp_path) == cores
