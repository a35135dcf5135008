"""Finds the compiled kernel, if there is one that this processor can run."""

import ctypes
import zlib
from ctypes import c_int, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path


@cache
def kernel() -> ctypes.CDLL | None:
    """It is a plain C library, which setup.py compiles where it finds a compiler."""
    spec = find_spec(f"{__package__}._kernel")
    if spec is None or spec.origin is None:
        return None
    try:
        library = ctypes.CDLL(spec.origin)
    except OSError:
        return None
    library.open_threads.argtypes, library.open_threads.restype = [c_int], c_void_p
    library.close_threads.argtypes = [c_void_p]
    library.run.argtypes = [c_void_p, c_void_p, c_int, c_void_p, c_void_p, c_void_p, c_int]
    return library if library.is_supported() else None


@cache
def kernel_version() -> int | None:
    """Changes with the kernel's source, as what was built for one may not suit another."""
    if kernel() is None:
        return None
    sources = sorted(Path(__file__).parent.glob("*.[ch]"))
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))
