"""The processors of real homes, emulated. Emulation says nothing about speed."""

import os
import platform
import subprocess
import sys
import wave

import numpy as np
import pytest

from tests.support.emulation import ROOT, emulated_python
from tests.support.qwen import decibels_apart
from tests.support.server import COMMAND
from tests.support.standin import pocket_standin
from tests.support.tools import require_program

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="It compares with x86.")


def say(python, precision, folder):
    """The samples of one word, through the whole command line."""
    flags = "--model", pocket_standin(end_bias=-4.5), "--data-dir", folder, "--precision", precision
    flags += "--seed", "1", "--threads", "2", "--no-standby", "-o", folder / "hi.wav"
    subprocess.run([*python, *COMMAND[1:], "say", "Hi.", *flags], cwd=ROOT, check=True)
    with wave.open(str(folder / "hi.wav")) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(float)


@pytest.fixture(scope="module")
def on_x86(tmp_path_factory):
    return say([sys.executable], "float", tmp_path_factory.mktemp("x86"))


@pytest.mark.parametrize(
    ("cpu", "precision", "decibels"), [("cortex-a76", "float", 70), ("cortex-a72", "auto", 30)]
)
def test_a_raspberry_pi_says_what_x86_says(cpu, precision, decibels, on_x86, tmp_path):
    """x86 speaks in float, so `auto` is held to the bar of the build's own check."""
    python = emulated_python(cpu, tmp_path / "pi")
    spoken = say([python], precision, tmp_path)
    assert len(spoken) == len(on_x86)
    assert decibels_apart(spoken, on_x86) > decibels


def on_x86_cpu(cpu, *arguments):
    command = require_program("qemu-x86_64"), "-cpu", cpu, sys.executable, *arguments
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "start",
    [
        COMMAND[1:],
        ("-m", "wyoming_pockettts.cli.addon"),
        ("-c", "from wyoming_pockettts import open_service"),
    ],
    ids=["server", "add-on", "library"],
)
def test_a_virtual_machines_default_processor_is_told_the_cure(start):
    ended = on_x86_cpu("qemu64", *start)
    assert ended.returncode == 1
    assert 'set the CPU type to "host"' in ended.stderr.splitlines()[-1]


@pytest.mark.skipif(
    "OPENBLAS_CORETYPE" in os.environ,
    reason="OPENBLAS_CORETYPE makes NumPy use this machine's instructions under the emulator too",
)
def test_the_oldest_processor_that_is_let_through_can_load_the_libraries():
    ended = on_x86_cpu("Nehalem", "-c", "from wyoming_pockettts import Audio; import onnxruntime")
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize(
    ("cpu", "path"),
    [
        ("Nehalem", "sse4"),
        ("IvyBridge", "sse4"),
        ("Haswell", "avx2"),
        ("Haswell,-f16c", "sse4"),
        ("Haswell,-fma", "sse4"),
        ("cortex-a72", "neon"),
        ("cortex-a76", "neon_dot"),
    ],
)
def test_each_processor_picks_the_vector_path_that_it_can_run(cpu, path, tmp_path):
    code = "from wyoming_pockettts.engines.pocket.native.library import *; print(kernel().name)"
    command = emulated_python(cpu, tmp_path), "-c", code
    assert subprocess.check_output(command, cwd=ROOT, text=True).strip() == path
