"""The processor, and how much of it and of the memory this process may use."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from wyoming_pockettts.errors import PocketTTSError

# The instructions of x86-64-v2 that NumPy is built for, by their bit in ECX of CPUID leaf 1.
_NEEDED = {"SSE3": 0, "SSSE3": 9, "SSE4.1": 19, "SSE4.2": 20, "POPCNT": 23}
_NOTABLE = ("avx2", "avx512f", "avx512_vnni", "avx_vnni", "amx_int8", "asimddp", "asimdhp", "i8mm")


def require_supported_cpu() -> None:
    """Call before NumPy is imported, which would end the process without a word."""
    if platform.machine() != "x86_64":
        return
    # glibc's <sys/platform/x86.h>. Unlike /proc/cpuinfo, it is right under an emulator too.
    read_leaf = getattr(ctypes.CDLL(None), "__x86_get_cpuid_feature_leaf", None)
    if read_leaf is None:  # Before glibc 2.33.
        return
    read_leaf.restype = ctypes.POINTER(ctypes.c_uint)
    ecx = read_leaf(0)[2]
    if lacking := [name for name, bit in _NEEDED.items() if not ecx >> bit & 1]:
        raise PocketTTSError(
            f"This processor lacks {', '.join(lacking)}, which speech needs.",
            "In a virtual machine, "
            'set the CPU type to "host" (in Proxmox: Hardware > Processors > Type), then shut the '
            "machine down and start it again.",
        )


def features() -> tuple[str, ...]:
    """The architecture, and the instruction sets that decide how products are computed."""
    flags: list[str] = []
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        flags = next((line for line in lines if line.startswith(("flags", "Features"))), "").split()
    return (platform.machine().lower(), *(flag for flag in _NOTABLE if flag in flags))


def processor_name() -> str:
    """As Linux names it. For ARM, that is the number of the core's design."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        names = (line for line in lines if line.startswith(("model name", "CPU part")))
        return next(names, "").partition(":")[2].strip()
    return ""


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, less what a container's quota withholds."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.floor(min([cores or 1, *_quotas(root)]) + 0.5))


def core_share(root: Path = Path("/")) -> float:
    """How much of one core a container's quota allows, up to all of it."""
    return min([1.0, *_quotas(root)])


def default_budget_mb(root: Path = Path("/")) -> int:
    """Half of a container's limit, and at most a quarter of the machine, which others share."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _limits(root, "memory", "memory.max", "memory.limit_in_bytes")
    return max(min([machine // 4, *(limit // 2 for limit, *_ in limits)]) // 2**20, 1)


def _quotas(root: Path) -> list[float]:
    limits = _limits(root, "cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return [quota / period for quota, period in limits]


def _limits(root: Path, controller: str, file: str, *old_files: str) -> Iterator[list[int]]:
    """The numbers of each limit on this process's control group and those above it.

    Version 2 of control groups has them in `file`, and version 1 in `old_files`.
    """
    own: dict[str, str] = {}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own |= dict.fromkeys(controllers.split(","), path.lstrip("/"))
    for tree, names in (("", [file]), (controller, old_files)):
        group = PurePosixPath(own.get(tree, ""))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / tree / level
            with suppress(OSError, ValueError):  # "max" and -1 are no limit.
                numbers = [int(n) for name in names for n in (folder / name).read_text().split()]
                if numbers and numbers[0] > 0:
                    yield numbers
