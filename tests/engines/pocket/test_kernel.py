"""The native kernel computes what the graphs compute, and the package does without it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.engines.pocket.helpers import decibels, require_kernel
from tests.support.standin import pocket_standin
from wyoming_pockettts.engines.pocket.batch import PIECE_ROOM
from wyoming_pockettts.engines.pocket.build import selfcheck
from wyoming_pockettts.engines.pocket.build.backbone import cache_shape, input_rows
from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.build.network import Attention, Precision, Product
from wyoming_pockettts.engines.pocket.build.program import Program
from wyoming_pockettts.engines.pocket.build.trials import (
    BackboneTrials,
    Candidate,
    DecoderTrials,
    Source,
)
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import read_config
from wyoming_pockettts.engines.pocket.networks import open_backbone, open_decoder
from wyoming_pockettts.engines.pocket.runtime import CodecStream, open_session
from wyoming_pockettts.engines.pocket.voice_state import VoiceState, check_state

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    "config", ["english", "english_drifting_26-09", "english_18m_2026-10", "english_2m_2026-10"]
)
def test_each_architecture_matches_its_graphs_over_the_longest_piece(config, tmp_path):
    require_kernel()
    folder = pocket_standin(config)
    weights, voice = Weights(folder / "model.safetensors"), folder / "embeddings/alba.safetensors"
    description = read_config(folder / "config.yaml")[0]
    sentence = selfcheck.CheckSentence(
        description=description,
        voice=VoiceState(voice, check_state(voice, cache_shape(weights, description)), ()),
        text_rows=input_rows(weights)[-81:],
    )
    source = Source(weights=weights, description=description, weight_levels=63, scratch=tmp_path)
    backbones = BackboneTrials(source, sentence)
    decoders, exact = DecoderTrials(source, backbones), backbones.exact
    latents = np.resize(exact.latents, (PIECE_ROOM - 81, exact.latents.shape[1]))
    audio = selfcheck.decode(open_decoder(decoders.write(Candidate())).open(), latents)
    for scheme in ("float", "int16"):
        parts = (*backbones.parts, *decoders.parts)
        candidate = Candidate(True, tuple((part, Precision(scheme)) for part in parts))
        backbone = open_backbone(backbones.write(candidate), threads=3)
        assert decibels(exact.latents, sentence.trace(backbone, exact).latents) >= 60
        stream = open_decoder(decoders.write(candidate), threads=3).open()
        assert decibels(audio, selfcheck.decode(stream, latents)) >= 58


def convolved(network, product, x):
    """`x` through one product, in calls of one to three rows. Every network needs attention."""
    rows = network.input("x", x.shape[1])
    packed = network.product(rows, Product(np.zeros((x.shape[1], 48), np.float32)))
    attention = Attention(heads=1, key_heads=1, head_size=16, period=100, window=4)
    silent = Product(np.zeros((16, product.taps.shape[2]), np.float32))
    nothing = network.product(network.attend(packed, attention), silent)
    network.output("y", network.product(rows, product, onto=nothing))
    network.facts["steps_per_frame"] = 1
    calls = np.split(x, [1, 3, 6, 9])
    if isinstance(network, Program):
        stream = open_decoder(network.save(), threads=2).open()
        return np.concatenate([stream.decode(call) for call in calls])
    stream, width = CodecStream(open_session(network.save())), product.taps.shape[2]
    return np.concatenate([stream.convert(c, len(c), (len(c), width)).ravel() for c in calls])


@pytest.mark.parametrize("seed", range(24))
def test_a_product_of_any_shape_and_scale_matches(seed, tmp_path):
    require_kernel()
    random = np.random.default_rng(seed)
    scheme, least_db = (("float", 90), ("int16", 58), ("int8", 35))[seed % 3]
    taps, inputs, outputs = random.integers(1, (5, 300, 70))
    product = Product(
        random.normal(size=(taps, inputs, outputs)).astype(np.float32),
        random.normal(size=outputs).astype(np.float32),
        part="decoder",
        before=random.choice([None, "elu", "silu"]),
        after=random.choice([None, "gelu"]),
        dilation=int(random.integers(1, 4)),
    )
    x = (random.normal(size=(12, inputs)) * 10 ** random.uniform(-3, 3, (12, 1))).astype("f")
    expected = convolved(Graph(tmp_path / "a.onnx", {}), product, x)
    program = Program(tmp_path / "b.program", {"decoder": Precision(scheme)})
    assert decibels(expected, convolved(program, product, x)) >= least_db


@pytest.mark.parametrize("scheme", ["int8", "int16"])
@pytest.mark.parametrize("used", [1, 4096])
def test_inputs_that_line_up_with_their_weights_do_not_overflow(scheme, used, tmp_path):
    require_kernel()
    x, matrix = np.zeros((12, 4096), np.float32), np.zeros((4096, 2), np.float32)
    x[:, :used], matrix[:used] = 1, (1, -1)
    program = Program(tmp_path / "a.program", {"decoder": Precision(scheme)})
    result = convolved(program, Product(matrix, part="decoder"), x)
    assert result == pytest.approx([used, -used] * 12, rel=2e-3)


def test_the_package_builds_with_no_compiler(tmp_path):
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    built = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "wyoming_pockettts", tmp_path / "wyoming_pockettts", ignore=built)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=tmp_path,
        env=os.environ | {"CC": str(tmp_path / "absent")},
        check=True,
        capture_output=True,
    )
    names = zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist()
    assert "wyoming_pockettts/engines/pocket/runtime.py" in names
    assert not [name for name in names if name.endswith(".so")]
