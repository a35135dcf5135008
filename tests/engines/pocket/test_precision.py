"""The self-check, and the ladder of precisions that it climbs."""

import errno
import re
from unittest.mock import Mock

import numpy as np
import pytest

from tests.engines.pocket.helpers import altered, decibels, loaded, require_kernel, say
from wyoming_pockettts.engines.pocket.arrays import PassResult
from wyoming_pockettts.engines.pocket.build import ladder, selfcheck
from wyoming_pockettts.engines.pocket.build.assembly import Assembly
from wyoming_pockettts.engines.pocket.build.backbone import input_rows
from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.build.network import Precision
from wyoming_pockettts.engines.pocket.build.trials import (
    BackboneTrials,
    Candidate,
    DecoderTrials,
    Source,
)
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.manifest import Manifest
from wyoming_pockettts.engines.pocket.native.library import kernel
from wyoming_pockettts.engines.pocket.networks import open_backbone
from wyoming_pockettts.system.machine import features


def trials_of(folder, scratch, kernel=None, extra_features=()):
    weights = Weights(folder / "model.safetensors")
    sentence = selfcheck.CheckSentence(
        description=Description(), voice=None, text_rows=input_rows(weights)[-12:]
    )
    source = Source(
        weights=weights,
        description=Description(),
        features=(*features(), *extra_features),
        kernel=kernel,
        scratch=scratch,
    )
    backbone = BackboneTrials(source, sentence)
    return sentence, backbone, DecoderTrials(source, backbone)


def timed_as(trials, seconds):
    """A small model's real times are all overhead, and would decide by chance."""
    trials.seconds_per_frame = lambda candidates: [seconds(c) for c in candidates]
    return trials


def precisions(trials):
    verdicts = ladder.choose(trials).verdicts()
    return {part: verdict.precision for part, verdict in verdicts.items()}


def planted(folder, target, within, inputs, factor):
    """Some inputs are huge and their weights tiny: float is unmoved, and int8 is harmed."""

    def plant(tensors):
        for name in [name for name in tensors if re.match(rf"{within}.*linear1\.weight", name)]:
            norm = name.replace("linear1", "norm2")
            tensors[name][:, inputs] /= factor
            tensors[norm][inputs] *= factor
            tensors[norm.replace("weight", "bias")][inputs] *= factor

    return altered(folder, target / "planted", plant)


@pytest.mark.parametrize("scheme", ["int8", "int8 in blocks"])
def test_each_scheme_is_close_to_float_and_the_same_in_a_batch(scheme, pocket_folder, tmp_path):
    sentence, trials, _ = trials_of(pocket_folder, tmp_path)
    candidate = Candidate(precisions=tuple((part, Precision(scheme)) for part in trials.parts))
    backbone = open_backbone(trials.write(candidate))
    assert 35 <= decibels(trials.exact.latents, sentence.trace(backbone, trials.exact).latents) < 90
    assert sentence.is_the_same_in_a_batch(backbone)


def test_a_backbone_whose_rows_depend_on_their_neighbours_is_found_out(pocket_folder, tmp_path):
    sentence, trials, _ = trials_of(pocket_folder, tmp_path)
    backbone = open_backbone(trials.write(Candidate()))
    step = backbone.step
    backbone.step = lambda caches, *rest: PassResult(
        *(column + np.float32(1e-6 * (len(caches) == 3)) for column in step(caches, *rest))
    )
    assert not sentence.is_the_same_in_a_batch(backbone)


@pytest.mark.parametrize(
    ("within", "inputs", "factor", "expected"),
    [
        ("flow_lm", slice(0, 1), 1, "int8"),
        ("flow_lm", slice(0, 64), 1024, "int8 in blocks"),
        ("flow_lm.transformer.layers.1", slice(0, None, 16), 1024, "int8 in blocks, but 1 matrix"),
        ("flow_lm", slice(0, None, 16), 1024, "int8 in blocks, but 2 matrices"),
    ],
)
def test_a_part_steps_down_only_as_far_as_it_must(
    within, inputs, factor, expected, pocket_folder, tmp_path
):
    _, trials, _ = trials_of(planted(pocket_folder, tmp_path, within, inputs, factor), tmp_path)
    chosen = precisions(timed_as(trials, lambda _: 1))
    assert chosen["backbone"].removesuffix(" in float") == expected
    assert chosen["head"].startswith("int8")


def test_float_comes_last_and_the_verdict_names_every_step(pocket_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(selfcheck, "LEAST_LATENT_DB", {"backbone": 80.0, "head": 35.0})
    _, trials, _ = trials_of(pocket_folder, tmp_path)
    verdicts = ladder.choose(timed_as(trials, lambda _: 1)).verdicts()
    assert (verdicts["backbone"].precision, verdicts["head"].precision) == ("float", "int8")
    assert re.findall(r"(?:^|; )(.*?) gives", verdicts["backbone"].reason) == [
        "int8",
        "int8 in blocks",
        *(f"int8 in blocks, but {n} in float" for n in ("1 matrix", "2 matrices", "4 matrices")),
    ]


def test_the_decoders_transformer_steps_down_by_itself(pocket_folder, tmp_path):
    folder = planted(pocket_folder, tmp_path, "mimi.decoder_transformer", slice(0, None, 16), 1024)
    trials = timed_as(trials_of(folder, tmp_path)[2], lambda _: 1)
    assert precisions(trials) == {
        "decoder": "int8 in blocks, but 2 matrices in float",
        "convolutions": "int8",
    }


@pytest.mark.parametrize("fastest", ["int8", "float16", "float"])
def test_of_the_decoders_that_pass_the_fastest_is_kept(fastest, pocket_folder, tmp_path):
    def seconds(candidate):
        chosen = [precision.scheme for _, precision in candidate.precisions]
        return 3 - chosen.count(fastest) if fastest != "float" else 1 + len(chosen)

    trials = timed_as(trials_of(pocket_folder, tmp_path, None, ["asimdhp"])[2], seconds)
    assert set(precisions(trials).values()) == {fastest}


@pytest.mark.parametrize(("graph_seconds", "native"), [(1.5, True), (0.9, True), (0.5, False)])
def test_the_kernel_is_kept_unless_a_graph_is_clearly_faster(
    graph_seconds, native, pocket_folder, tmp_path
):
    require_kernel()
    trials = trials_of(pocket_folder, tmp_path, kernel())[1]
    timed_as(
        trials,
        lambda candidate: 1 if candidate.native else graph_seconds if candidate.precisions else 4,
    )
    expected = "int8 on the native kernel" if native else "int8"
    assert precisions(trials) == {"backbone": expected, "head": expected}


def test_a_kernel_that_computes_wrongly_is_not_used(pocket_folder, tmp_path, monkeypatch):
    require_kernel()
    wrong = None, "silu", "gelu", "elu"
    monkeypatch.setattr("wyoming_pockettts.engines.pocket.build.program.ACTIVATIONS", wrong)
    trials = timed_as(
        trials_of(pocket_folder, tmp_path, kernel())[2], lambda c: 1 if c.native else 9
    )
    assert not any("kernel" in chosen for chosen in precisions(trials).values())


@pytest.mark.parametrize("network", [1, 2], ids=["backbone", "decoder"])
def test_where_blocks_are_slower_than_float_no_part_keeps_them(network, pocket_folder, tmp_path):
    """As on a Pi 4. The outliers rule out plain int8, and blocks would pass."""

    def seconds(candidate):
        costs = {"int8": -0.2, "int8 in blocks": 8}
        return 1 + sum(costs[precision.scheme] for _, precision in candidate.precisions)

    within = "(flow_lm|mimi.decoder_transformer)"
    folder = planted(pocket_folder, tmp_path, within, slice(0, None, 16), 1024)
    trials = timed_as(trials_of(folder, tmp_path)[network], seconds)
    first, second = ladder.choose(trials).verdicts().values()
    assert (first.precision, second.precision) == ("int8, but 2 matrices in float", "int8")
    assert "int8 in blocks is slower than float here" in first.reason


def test_the_kernel_keeps_no_integers_that_are_slower_than_its_floats(pocket_folder, tmp_path):
    require_kernel()
    trials = trials_of(pocket_folder, tmp_path, kernel())[2]
    timed_as(trials, lambda candidate: 1 + len(candidate.precisions) if candidate.native else 9)
    assert set(precisions(trials).values()) == {"float on the native kernel"}


def test_a_kernel_that_is_at_all_slower_than_the_float_graph_is_not_kept(pocket_folder, tmp_path):
    require_kernel()
    trials = trials_of(pocket_folder, tmp_path, kernel())[2]
    timed_as(trials, lambda c: 1 if c.native else 0.95 + len(c.precisions))
    assert set(precisions(trials).values()) == {"float"}


def test_a_rival_that_cannot_be_timed_loses(pocket_folder, tmp_path, monkeypatch):
    require_kernel()
    trials = trials_of(pocket_folder, tmp_path, kernel())[1]
    monkeypatch.setattr(Graph, "_multiply_by_rows", Mock(side_effect=OSError(errno.ENOSPC, "")))
    assert precisions(trials)["backbone"] == "int8 on the native kernel"
    assert not list(tmp_path.glob("*/*.onnx"))
    assert len(list(tmp_path.glob("*/*.weights"))) == len(list(tmp_path.glob("*/*.program")))


def test_a_build_ends_even_if_its_clocks_stand_still(pocket_folder, tmp_path, monkeypatch):
    still = Mock(perf_counter=float, thread_time=float)
    monkeypatch.setattr("wyoming_pockettts.engines.pocket.build.trials.time", still)
    Assembly(
        description=Description(),
        weights=pocket_folder / "model.safetensors",
        out=tmp_path,
        precision="auto",
        features=features(),
        threads=1,
        tokens=[1, 2, 3],
    ).build()
    manifest = Manifest.read(tmp_path)
    assert manifest.verdict.parts["backbone"].precision.startswith("int8")
    assert 0 < manifest.verdict.real_time_factor < np.inf


def test_a_build_whose_manifest_is_damaged_is_made_again(pocket_folder, make_settings):
    settings = make_settings(precision="int8")
    with loaded(pocket_folder, settings) as engine:
        expected = say(engine, "Hello.")
    (file,) = settings.cache_folder.glob("pocket/*/*/manifest.json")
    whole = file.read_text()
    for old, new in (("}", ""), ('pieces": ', 'pieces": 1'), ('file": "d', 'file": "x')):
        file.write_text(whole.replace(old, new))
        assert Manifest.read(file.parent) is None
    with loaded(pocket_folder, settings) as engine:
        assert np.array_equal(say(engine, "Hello."), expected)


def test_the_self_check_hears_hiss_in_a_pause():
    random = np.random.default_rng(0)
    speech = random.normal(0, 0.2, 48000).astype(np.float32)
    speech[:9600] *= 1e-3
    hiss = random.normal(0, 1, 48000).astype(np.float32)
    assert selfcheck.judge_audio(speech, speech + 1e-4 * hiss).passed
    assert not selfcheck.judge_audio(speech, speech + 2e-3 * hiss).passed
