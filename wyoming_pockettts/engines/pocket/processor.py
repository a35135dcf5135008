"""What this machine's processor can do, and how much of it this process may use."""

import math
import os
import platform
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_NOTABLE = ("avx2", "avx512f", "avx512_vnni", "avx_vnni", "amx_int8", "asimddp", "asimdhp", "i8mm")


def features() -> tuple[str, ...]:
    """The architecture, and the instruction sets that decide how products are computed."""
    flags: list[str] = []
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        flags = next((line for line in lines if line.startswith(("flags", "Features"))), "").split()
    return (platform.machine().lower(), *(flag for flag in _NOTABLE if flag in flags))


def weight_levels(found: Sequence[str]) -> int:
    """The largest int8 weight that is safe: without VNNI, x86 sums pairs in 16 bits."""
    wide_sums = found[0] in {"aarch64", "arm64"} or any("vnni" in flag for flag in found)
    return 127 if wide_sums else 63


def has_float16(found: Sequence[str]) -> bool:
    """Whether it multiplies 16-bit floats itself, as a Pi 5 and a Green do."""
    return "asimdhp" in found


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, less what a container's quota withholds."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.floor(min([cores or 1, *_quotas(root)]) + 0.5))


def core_share(root: Path = Path("/")) -> float:
    """How much of one core a container's quota allows, up to all of it."""
    return min([1.0, *_quotas(root)])


def _quotas(root: Path) -> list[float]:
    groups, own, quotas = root / "sys/fs/cgroup", Path(), []
    with suppress(OSError, StopIteration):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
        own = Path(next(line[4:] for line in lines if line.startswith("0::/")))
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):  # "max" is no limit.
            quota, period = (groups / group / "cpu.max").read_text().split()
            quotas.append(int(quota) / int(period))
    with suppress(OSError, ValueError):
        old = [int((groups / f"cpu/cpu.cfs_{part}_us").read_text()) for part in ("quota", "period")]
        quotas += [old[0] / old[1]] if old[0] > 0 else []
    return quotas
