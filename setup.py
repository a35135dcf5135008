"""Compiles the optional native kernel. All else is in pyproject.toml."""

import os
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Extension, setup

NATIVE = Path("wyoming_pockettts/engines/pocket/native")
# The same source makes one library for each vector path. native/library.py picks among them.
PATHS = {
    "linux-x86_64": {
        "sse4": "-march=nehalem",
        "avx2": "-march=nehalem -mavx2 -mfma -mf16c",
        "avx2_vnni": "-march=nehalem -mavx2 -mfma -mf16c -mavxvnni",
        "avx512_vnni": "-march=nehalem -mavx512bw -mavx512vnni -mfma",
    },
    "linux-aarch64": {
        "neon": "-march=armv8-a",
        "neon_dot": "-march=armv8.2-a+dotprod+fp16",
    },
}
FLAGS = (
    *("-O2", "-g0", "-mtune=generic", "-fno-math-errno", "-fno-strict-aliasing", "-fwrapv"),
    "-fvisibility=hidden",
    "-ffp-contract=off",  # A row must be rounded the same way alone and in a batch.
)
# With no compiler, or one too old for a path, the package still installs. An image needs them all.
OPTIONAL = not os.environ.get("POCKET_KERNEL_REQUIRED")

KERNELS = [
    Extension(
        ".".join((*NATIVE.parts, f"_{name}")),
        sources=sorted(map(str, NATIVE.glob("*.c"))),
        depends=sorted(map(str, NATIVE.glob("*.h"))),
        extra_compile_args=[*flags.split(), *FLAGS],
        libraries=["m", "pthread"],
        optional=OPTIONAL,
    )
    for name, flags in PATHS.get(sysconfig.get_platform(), {}).items()
]

# Not in the clone. There, the next install would take in files that have since been deleted, and
# what `sudo pip install` leaves would stop script/run.
with TemporaryDirectory() as scratch:
    setup(
        ext_modules=KERNELS,
        options={
            "build": {"build_base": scratch},
            "egg_info": {"egg_base": scratch},
            "build_ext": {"parallel": 0},  # The libraries' object files have the same names.
        },
    )
