"""Compiles the optional native kernel. All else is in pyproject.toml."""

import platform
import sys
from pathlib import Path

from setuptools import Extension, setup

NATIVE = Path("wyoming_pockettts/engines/pocket/native")
KERNEL = Extension(
    ".".join((*NATIVE.parts, "_kernel")),
    sources=sorted(map(str, NATIVE.glob("*.c"))),
    depends=sorted(map(str, NATIVE.glob("*.h"))),
    extra_compile_args=[
        *("-O3", "-g0", "-mavx2", "-mfma", "-mf16c", "-fno-math-errno", "-fvisibility=hidden"),
        # A row must be rounded the same way alone and in a batch.
        "-ffp-contract=off",
    ],
    libraries=["m", "pthread"],
    optional=True,  # With no compiler the package still installs, and the graphs speak.
)

setup(ext_modules=[KERNEL] if (sys.platform, platform.machine()) == ("linux", "x86_64") else [])
