"""The native kernel computes what the graphs compute, and the package does without it."""

import os
import pickle
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.engines.pocket import on_path
from tests.engines.pocket.helpers import decibels, require_kernel
from tests.support.emulation import emulated_python
from tests.support.standin import pocket_standin
from wyoming_pockettts.engines.pocket.arrays import PassResult
from wyoming_pockettts.engines.pocket.batch import PIECE_ROOM
from wyoming_pockettts.engines.pocket.build import selfcheck
from wyoming_pockettts.engines.pocket.build.backbone import cache_shape, input_rows
from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.build.network import Precision, Product
from wyoming_pockettts.engines.pocket.build.program import _round
from wyoming_pockettts.engines.pocket.build.trials import (
    BackboneTrials,
    Candidate,
    DecoderTrials,
    Source,
)
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import read_config
from wyoming_pockettts.engines.pocket.native.library import PATHS, kernel, load_kernel
from wyoming_pockettts.engines.pocket.networks import open_backbone, open_decoder
from wyoming_pockettts.engines.pocket.runtime import CodecStream, open_session
from wyoming_pockettts.engines.pocket.voice_state import VoiceState, check_state
from wyoming_pockettts.system.machine import features

ROOT = Path(__file__).parents[3]
# What a path needs of this processor, and the oldest one that is emulated for it otherwise.
NEEDS = {
    "avx512_vnni": ("avx512_vnni", None),
    "avx2_vnni": ("avx_vnni", None),
    "avx2": ("avx2", "Haswell"),
    "sse4": ("x86_64", None),
    "neon_dot": ("asimddp", "cortex-a76"),
    "neon": ("aarch64", "cortex-a72"),
}
# The least decibels from the float graph, of one product and of a whole network.
BARS = {"float": (90, 58), "int16": (58, 58), "float16": (45, 45), "int8": (35, 35)}
SEEDS = range(12)


def trials_of(config, scratch, rows):
    folder = pocket_standin(config)
    weights, voice = Weights(folder / "model.safetensors"), folder / "embeddings/alba.safetensors"
    description = read_config(folder / "config.yaml")[0]
    sentence = selfcheck.CheckSentence(
        description=description,
        voice=VoiceState(voice, check_state(voice, cache_shape(weights, description)), ()),
        text_rows=input_rows(weights)[-rows:],
    )
    source = Source(
        weights=weights,
        description=description,
        features=features(),
        kernel=kernel(),
        scratch=scratch,
    )
    backbones = BackboneTrials(source, sentence)
    return sentence, backbones, DecoderTrials(source, backbones)


@pytest.mark.parametrize(
    "config", ["english", "english_drifting_26-09", "english_18m_2026-10", "english_2m_2026-10"]
)
def test_each_architecture_matches_its_graphs_over_the_longest_piece(config, tmp_path):
    require_kernel()
    sentence, backbones, decoders = trials_of(config, tmp_path, rows=81)
    exact = backbones.exact
    latents = np.resize(exact.latents, (PIECE_ROOM - 81, exact.latents.shape[1]))
    audio = selfcheck.decode(open_decoder(decoders.write(Candidate())).open(), latents)
    for scheme in ("float", "int16"):
        parts = (*backbones.parts, *decoders.parts)
        candidate = Candidate(True, tuple((part, Precision(scheme)) for part in parts))
        backbone = open_backbone(backbones.write(candidate), threads=3)
        assert decibels(exact.latents, sentence.trace(backbone, exact).latents) >= 60
        stream = open_decoder(decoders.write(candidate), threads=3).open()
        assert decibels(audio, selfcheck.decode(stream, latents)) >= 58


def random_product(seed):
    random = np.random.default_rng(seed)
    taps, inputs, outputs = random.integers(1, (5, 300, 70 if seed % 6 else 2))
    product = Product(
        random.normal(size=(taps, inputs, outputs)).astype(np.float32),
        random.normal(size=outputs).astype(np.float32),
        part="decoder",
        before=random.choice([None, "elu", "silu"]),
        after=random.choice([None, "gelu"]),
        dilation=int(random.integers(1, 4)),
    )
    x = random.normal(size=(12, inputs)) * 10 ** random.uniform(-3, 3, (12, 1))
    return product, x.astype(np.float32)


def lined_up(used):
    """Inputs that point the way of their weights give the largest sums."""
    x, matrix = np.zeros((12, 1024), np.float32), np.zeros((1024, 2), np.float32)
    x[:, :used], matrix[:used] = 1, (1, -1)
    return Product(matrix, part="decoder"), x


def whole_numbers():
    """Each row is 256 long, so that it is rounded to 125 times itself in any order of adding."""
    random = np.random.default_rng(0)
    row = np.repeat([3, 5, 7, 11, 13, 1, 255], [1, 1, 1, 1, 1, 138, 1])
    x = np.stack([random.permutation(row) * random.choice([-1, 1], len(row)) for _ in range(12)])
    matrix = random.normal(size=(len(row), 40)).astype(np.float32)
    return Product(matrix, part="decoder"), x.astype(np.float32)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """What each path is given, and what the graphs make of it."""
    folder = tmp_path_factory.mktemp("paths")
    sentence, backbones, decoders = trials_of("english", folder, rows=11)
    history = PassResult(*(column[:6] for column in backbones.exact))
    products = {seed: random_product(seed) for seed in SEEDS}
    products |= {"one lined up": lined_up(1), "all lined up": lined_up(1024)}
    given = {
        "weights": pocket_standin() / "model.safetensors",
        "sentence": sentence,
        "history": history,
        "latents": backbones.exact.latents[:18],  # More than the decoder's window.
        "products": products | {"whole": whole_numbers()},
    }
    (folder / "cases").write_bytes(pickle.dumps(given))
    stream = open_decoder(decoders.write(Candidate())).open()
    expected = {"latents": history.latents, "audio": selfcheck.decode(stream, given["latents"])}
    for case, (product, x) in products.items():
        graph = on_path.one_product(Graph(folder / "product.onnx", {}), product)
        stream, width = CodecStream(open_session(graph)), product.taps.shape[2]
        calls = (stream.convert(c, len(c), (len(c), width)) for c in np.split(x, on_path.CALLS))
        expected[case] = np.concatenate(list(calls)).ravel()
    return folder, given, expected


@pytest.fixture(scope="module", params=PATHS)
def results(request, cases):
    """By format, what a path computes: on this processor if it can, and otherwise emulated."""
    name, (folder, given, _) = request.param, cases
    feature, cpu = NEEDS[name]
    if feature in features():
        require_kernel()
        assert load_kernel(name), "setup.py did not compile it"
        return on_path.compute(name, given, folder)
    if not cpu or platform.machine() != "x86_64":
        pytest.skip(f"Neither this processor nor an emulator runs {name}")
    python = emulated_python(cpu, folder / cpu)
    subprocess.run([python, "-m", on_path.__name__, name, folder], cwd=ROOT, check=True)
    return pickle.loads((folder / name).read_bytes())


def test_a_path_matches_the_graphs(results, cases):
    for scheme, found in results.items():
        for case, expected in cases[2].items():
            bar = BARS[scheme][case in {"latents", "audio"}]
            if scheme == "float16" and case == "all lined up":
                bar = 20  # A thousand equal steps are all rounded the same way.
            assert decibels(expected[: len(found[case])], found[case]) >= bar, (scheme, case)


def test_a_path_gives_the_same_bytes_alone_and_in_a_batch(results):
    for scheme, found in results.items():
        assert found["same in a batch"], scheme
        assert found["audio"].tobytes().startswith(found["audio alone"].tobytes()), scheme


def test_what_a_used_cache_still_holds_changes_nothing(results):
    for found in results.values():
        assert found["latents in a used cache"].tobytes() == found["latents"].tobytes()


@pytest.mark.parametrize("scheme", ["int8", "int16"])
def test_every_path_sums_the_same_integers(results, scheme):
    product, x = whole_numbers()
    weights, scales = _round(product.taps, scheme)
    sums = (125 * x.astype(np.int64) @ weights[0].astype(np.int64)).astype(np.float32)
    expected = sums * (np.float32(256) * (1 / np.float32(32000))) * scales
    assert results[scheme]["whole"].tobytes() == expected.tobytes()


def test_the_fastest_path_is_picked_unless_another_is_named(monkeypatch):
    require_kernel()
    usable = [name for name in PATHS if NEEDS[name][0] in features()]
    assert kernel().name == usable[0]
    monkeypatch.setenv("POCKET_KERNEL", usable[-1])
    assert kernel().name == usable[-1]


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


def test_an_image_is_not_built_without_the_path_for_the_oldest_processors(tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text(
        '#!/bin/sh\ncase "$*" in *"=nehalem -O2"* | *"=armv8-a -O2"*) exit 1;; esac\n'
    )
    compiler.chmod(0o755)
    command = sys.executable, "setup.py", "build_ext", "-b", tmp_path, "-t", tmp_path
    (setting,) = re.findall(r"RUN (\w+)=(\w+) \S*pip install", (ROOT / "Dockerfile").read_text())
    variables = os.environ | {"CC": str(compiler), "LDSHARED": str(compiler)}
    statuses = [
        subprocess.run(command, cwd=ROOT, env=env, check=False, capture_output=True).returncode
        for env in (variables, variables | dict([setting]))
    ]
    assert statuses == [0, 1]
