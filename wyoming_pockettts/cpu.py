"""Refuses a processor on which importing NumPy would end the process without a word."""

import ctypes
import platform

from wyoming_pockettts.errors import PocketTTSError

# The instructions of x86-64-v2 that NumPy is built for, by their bit in ECX of CPUID leaf 1.
_NEEDED = {"SSE3": 0, "SSSE3": 9, "SSE4.1": 19, "SSE4.2": 20, "POPCNT": 23}


def require_supported_cpu() -> None:
    """Call before NumPy is imported. Raises PocketTTSError."""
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
            f"This processor lacks {', '.join(lacking)}, which speech needs. In a virtual machine, "
            'set the CPU type to "host" (in Proxmox: Hardware > Processors > Type), then shut the '
            "machine down and start it again."
        )
