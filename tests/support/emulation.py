"""Python on the processors of real homes, under qemu-user. Emulation says nothing about speed."""

import os
import shlex
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock

from tests.support.tools import missing, require_program

ROOT = Path(__file__).parents[2]
# What each one's /proc/cpuinfo says. The emulator would show this machine's.
_ARMV8 = "fp asimd evtstrm crc32 cpuid"
_PIS = {
    "cortex-a72": ("0xd08", _ARMV8),
    "cortex-a76": ("0xd0b", f"{_ARMV8} aes pmull sha1 sha2 atomics fphp asimdhp asimdrdm asimddp"),
}
_NEHALEM = "fpu cx8 cmov mmx fxsr sse sse2 lm pni ssse3 cx16 sse4_1 sse4_2 popcnt lahf_lm"


def emulated_python(cpu, folder, *options):
    """A program that is the Python of one of QEMU's processors, for its children too."""
    (folder / "proc").mkdir(parents=True)
    python = folder / "python"
    variables = [f"PYTHONEXECUTABLE={python}"]
    if cpu in _PIS:
        root, (part, features) = _arm_root(), _PIS[cpu]
        _compile_for_arm()
        for name in ("usr", "lib"):
            (folder / name).symlink_to(root / name)
        core = f"Features\t: {features}\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
        core += f"CPU variant\t: 0x0\nCPU part\t: {part}\nCPU revision\t: 1\n"
        # Compiling is half the time of an emulated run, so it is done once.
        variables += "PYTHONDONTWRITEBYTECODE=", f"PYTHONPYCACHEPREFIX={root}/bytecode"
        variables.append(f"PYTHONHOME={root}/usr")
        emulator, program = "qemu-aarch64", f"{root}/usr/bin/python3.13"
    else:
        core, emulator, program = f"flags\t\t: {_NEHALEM}\n", "qemu-x86_64", sys.executable
        variables.append(f"PYTHONPATH={os.pathsep.join([str(ROOT), *sys.path])}")
    cores = (f"processor\t: {number}\n{core}\n" for number in range(os.cpu_count()))
    (folder / "proc" / "cpuinfo").write_text("".join(cores))
    command = "env", *variables, require_program(emulator), "-cpu", cpu, "-L", folder, *options
    python.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, (*command, program)))} "$@"\n')
    python.chmod(0o755)
    return python


@cache
def _arm_root():
    command = ROOT / "script" / "setup-arm", "--check"
    found = subprocess.run(command, check=False, capture_output=True, text=True)
    if found.returncode:
        missing("The arm64 root of script/setup-arm")
    return Path(found.stdout.strip())


@cache
def _compile_for_arm():
    """By setup.py, beside this machine's own kernel, and only if the source has changed."""
    compiler, build = require_program("aarch64-linux-gnu-gcc"), ROOT / ".cache" / "arm"
    variables = {
        "CC": compiler,
        "CFLAGS": "-fPIC -Wall -Werror",
        "POCKET_KERNEL_REQUIRED": "1",
        "LDSHARED": f"{compiler} -shared",
        "_PYTHON_HOST_PLATFORM": "linux-aarch64",
        "SETUPTOOLS_EXT_SUFFIX": ".cpython-313-aarch64-linux-gnu.so",
    }
    build.mkdir(parents=True, exist_ok=True)
    with FileLock(build / "lock"), tempfile.TemporaryDirectory() as objects:
        command = sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"
        command += "--build-lib", build, "--build-temp", objects
        subprocess.run(command, cwd=ROOT, env=os.environ | variables, check=True)
