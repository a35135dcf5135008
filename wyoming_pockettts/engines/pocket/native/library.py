"""Finds the compiled kernel that suits this processor, and mirrors the types of kernel.h."""

import ctypes
import os
import zlib
from collections.abc import Mapping
from ctypes import Structure, c_double, c_int, c_int64, c_void_p
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# The vector paths that setup.py compiles, the fastest first.
PATHS = ("avx512_vnni", "avx2_vnni", "avx2", "sse4", "neon_dot", "neon")
# For tests and benchmarks: the one path that may be used, or "none".
PATH_VARIABLE = "POCKET_KERNEL"

BLOCK = TURN = 16
KINDS = ("product", "norm", "multiply_add", "attend", "last_rows")
FORMATS = ("float", "int16", "int8", "float16")
ACTIVATIONS = (None, "elu", "silu", "gelu")


@dataclass(frozen=True)
class Kernel:
    """One vector path, and how its weights are packed. `depths` has the formats that it knows."""

    name: str
    library: ctypes.CDLL
    panel: int
    depths: Mapping[str, int]


def kernel() -> Kernel | None:
    """The fastest path that was compiled and that this processor can run."""
    asked = os.environ.get(PATH_VARIABLE)
    return next(filter(None, map(load_kernel, [asked] if asked else PATHS)), None)


@cache
def load_kernel(name: str) -> Kernel | None:
    """Each path is a plain C library, which setup.py compiles where it finds a compiler."""
    spec = find_spec(f"{__package__}._{name}") if name in PATHS else None
    if spec is None or spec.origin is None:
        return None
    try:
        library = ctypes.CDLL(spec.origin)
    except OSError:
        return None
    if not library.is_supported():
        return None
    library.open_threads.argtypes, library.open_threads.restype = [c_int], c_void_p
    library.close_threads.argtypes = [c_void_p]
    library.run.argtypes = [c_void_p, c_void_p, c_int, c_void_p, c_void_p, c_void_p, c_int]
    depths = {form: depth for index, form in enumerate(FORMATS) if (depth := library.depth(index))}
    return Kernel(name, library, library.panel(), depths)


def kernel_version() -> str | None:
    """Changes with the path and the source, as what was built for one may not suit another."""
    found = kernel()
    return f"{found.name}-{_source_checksum()}" if found else None


@cache
def _source_checksum() -> int:
    sources = sorted(Path(__file__).parent.glob("*.[ch]"))
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))


def _fields(kind: type, names: str) -> tuple[tuple[str, type], ...]:
    return tuple((name, kind) for name in names.split())


class View(Structure):
    """Rows of floats in the scratch memory."""

    _fields_ = _fields(c_int64, "offset column stride width rate")


class Op(Structure):
    """One operation of a program."""

    _fields_ = (
        *_fields(c_int64, "kind"),
        *_fields(View, "out a b c"),
        *_fields(c_int64, "weights scales bias format before after taps dilation state"),
        *_fields(c_int64, "layer layers heads key_heads window"),
        *_fields(c_double, "epsilon"),
    )


class Piece(Structure):
    """One piece of speech in a call."""

    _fields_ = (
        *_fields(c_void_p, "shared own states"),
        *_fields(c_int64, "shared_blocks own_blocks position rows"),
    )
