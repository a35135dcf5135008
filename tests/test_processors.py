"""The processors of real homes, emulated. Emulation says nothing about speed."""

import os
import platform
import shlex
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest

from tests.support.qwen import decibels_apart
from tests.support.server import COMMAND
from tests.support.standin import pocket_standin
from tests.support.tools import missing, require_program

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="It compares with x86.")

ROOT = Path(__file__).parents[1]
# What a Raspberry Pi's /proc/cpuinfo says. The emulator would show this machine's.
ARMV8 = "fp asimd evtstrm crc32 cpuid"
PIS = {
    "cortex-a72": ("0xd08", ARMV8),
    "cortex-a76": ("0xd0b", f"{ARMV8} aes pmull sha1 sha2 atomics fphp asimdhp asimdrdm asimddp"),
}


@pytest.fixture(scope="module")
def arm_root():
    require_program("qemu-aarch64-static")
    found = subprocess.run(
        [ROOT / "script" / "setup-arm", "--check"], check=False, capture_output=True
    )
    if found.returncode:
        missing("The arm64 root of script/setup-arm")
    return Path(found.stdout.decode().strip())


def raspberry_pi(cpu, arm_root, folder):
    """A program that is the Python of that board, for its child processes too."""
    (folder / "proc").mkdir(parents=True)
    for name in ("usr", "lib"):
        (folder / name).symlink_to(arm_root / name)
    part, features = PIS[cpu]
    core = f"Features\t: {features}\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    core += f"CPU variant\t: 0x0\nCPU part\t: {part}\nCPU revision\t: 1\n\n"
    cores = (f"processor\t: {number}\n{core}" for number in range(os.cpu_count()))
    (folder / "proc" / "cpuinfo").write_text("".join(cores))
    python = folder / "python"
    variables = f"PYTHONHOME={arm_root}/usr", f"PYTHONEXECUTABLE={python}"
    # Compiling is half the time of an emulated run, so it is done once.
    variables += "PYTHONDONTWRITEBYTECODE=", f"PYTHONPYCACHEPREFIX={arm_root}/bytecode"
    emulator = require_program("qemu-aarch64-static"), "-cpu", cpu, "-L", str(folder)
    command = "env", *variables, *emulator, f"{arm_root}/usr/bin/python3.13"
    python.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    python.chmod(0o755)
    return python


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
    ("cpu", "precision", "decibels"), [("cortex-a72", "float", 70), ("cortex-a76", "auto", 30)]
)
def test_a_raspberry_pi_says_what_x86_says(cpu, precision, decibels, on_x86, arm_root, tmp_path):
    """x86 speaks in float, so `auto` is held to the bar of the build's own check."""
    python = raspberry_pi(cpu, arm_root, tmp_path / "pi")
    spoken = say([python], precision, tmp_path)
    assert len(spoken) == len(on_x86)
    assert decibels_apart(spoken, on_x86) > decibels


def on_x86_cpu(cpu, *arguments):
    command = require_program("qemu-x86_64-static"), "-cpu", cpu, sys.executable, *arguments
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


def test_the_oldest_processor_that_is_let_through_can_load_the_libraries():
    ended = on_x86_cpu("Nehalem", "-c", "from wyoming_pockettts import Audio; import onnxruntime")
    assert ended.returncode == 0, ended.stderr
