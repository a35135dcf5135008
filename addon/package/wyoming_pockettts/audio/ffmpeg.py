"""Loading FFmpeg, which is large, on first use."""

import ctypes
import importlib.util
import os
from functools import cache
from pathlib import Path


@cache
def load_ffmpeg() -> None:
    """Call it off the event loop, before `import av`.

    An import loads shared libraries with Python's global lock held, which stops the event loop
    whatever thread it is on. A call through ctypes lets go of the lock. The import that follows
    finds the libraries loaded, or reports why they cannot be.
    """
    spec = importlib.util.find_spec("av")
    dlopen = getattr(ctypes.CDLL(None), "dlopen", None)
    if dlopen and spec and spec.origin:
        for module in Path(spec.origin).parent.glob("_*.so"):
            dlopen(os.fsencode(module), os.RTLD_NOW)
