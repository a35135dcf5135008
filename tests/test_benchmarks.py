"""The benchmarks still load, and what they assume of speech is true."""

import asyncio
import importlib
import pkgutil
import random

import numpy as np
import pytest

import benchmarks
from benchmarks import crowd, overload, soak, true_lengths
from benchmarks.harness import TEXT, port_of
from tests.engines.pocket.helpers import loaded, say
from tests.support import piper
from tests.support.server import PATIENCE, server_process
from tests.support.standin import pocket_standin
from tests.support.tools import not_quick
from wyoming_pockettts.engines.pocket.batch import Piece
from wyoming_pockettts.engines.pocket.engine import PocketEngine


@pytest.mark.parametrize("name", [each.name for each in pkgutil.iter_modules(benchmarks.__path__)])
def test_a_benchmark_imports(name):
    if name == "parity":
        not_quick("PyTorch")
    assert importlib.import_module(f"benchmarks.{name}").__doc__


def test_true_lengths_are_those_of_pipers_speech():
    assert TEXT in true_lengths.SPEECH_FRAMES
    found = {}
    for text in true_lengths.SPEECH_FRAMES:
        level = np.abs(piper.speech(text))
        found[text] = np.ptp(np.flatnonzero(level > level.max() / 120)) / 1920
    assert found == pytest.approx(true_lengths.SPEECH_FRAMES, abs=2.5)
    assert sum(found.values()) == pytest.approx(sum(true_lengths.SPEECH_FRAMES.values()), rel=0.04)


def test_the_quiet_frames_at_both_ends_are_computed_and_not_counted(settings, monkeypatch):
    for owner, name in ((Piece, "add"), (PocketEngine, "synthesize")):
        monkeypatch.setattr(owner, name, getattr(owner, name))  # To be put back afterwards.
    true_lengths.apply()
    with loaded(pocket_standin(), settings) as engine:
        loud = say(engine, true_lengths.SHORT).reshape(-1, 1920).std(axis=1) > 0.001
    assert list(loud) == [False] * 2 + [True] * 15 + [False] * 5
    assert true_lengths.speech_seconds(true_lengths.SHORT) == pytest.approx(15 * 0.08)


@pytest.mark.parametrize("seed", range(5))
def test_the_soak_tells_a_fill_from_mixed_up_audio(seed):
    dice = random.Random(seed)
    parts = [dice.randbytes(4000), bytes(9600), dice.randbytes(4000), dice.randbytes(4000)]
    right, filled = b"".join(parts), b"".join(soak.FILL * dice.randint(1, 2) + x for x in parts)
    assert soak.is_right(filled, right, whole=True, filled=True)
    assert soak.is_right(filled[: dice.randrange(len(filled))], right, whole=False, filled=True)
    assert not soak.is_right(filled, right, whole=True, filled=False)
    for wrong in (filled[:-2], filled.replace(parts[2], bytes(4000)), filled + bytes(2)):
        assert not soak.is_right(wrong, right, whole=True, filled=True)
    assert not soak.is_right(soak.FILL + parts[2], right, whole=False, filled=True)


async def test_overload_and_crowd_recognise_the_servers_refusals(tmp_path):
    flags = "--model", pocket_standin(end_bias=-4.5), "--data-dir", tmp_path, "--precision", "float"
    async with (
        server_process(*flags, "--write-timeout", 1, "--max-requests", 1) as server,
        asyncio.timeout(PATIENCE),
    ):
        port = port_of(server.uri)
        assert "no audio for 1 s" in await overload.take_nothing(port, server.log)
        outcomes = await crowd.crowd(port, b"", crowd.event("synthesize", text=crowd.TEXT))
    assert crowd.is_clear(outcomes)
    assert not crowd.is_clear([*outcomes, "silent"])
    assert set(outcomes) - {"served"}
