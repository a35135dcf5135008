"""Puts the loaded weights on huge pages. Every frame reads them all, so page walks add up."""

import ctypes
import re
from contextlib import suppress
from pathlib import Path

_MADV_COLLAPSE = 25  # Linux 6.1 and later; others refuse it, which is harmless.
_REGION = re.compile(r"(?ms)^(\w+)-(\w+) rw-p \w+ 00:00 0 .*?^Anonymous: +(\d+) kB")
_LEAST_BYTES = 4 * 2**20


def use_huge_pages() -> None:
    """Only regions that are nearly full are asked for, so it takes next to no more memory."""
    with suppress(OSError):
        for first, last, kilobytes in _REGION.findall(
            Path("/proc/self/smaps").read_text("latin-1")
        ):
            start, size = int(first, 16), int(last, 16) - int(first, 16)
            if size >= _LEAST_BYTES and 1024 * int(kilobytes) >= 0.95 * size:
                ctypes.CDLL(None).madvise(
                    ctypes.c_void_p(start), ctypes.c_size_t(size), _MADV_COLLAPSE
                )
