"""Fast local text to speech for Home Assistant. What this module exports is the Python API."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from wyoming_pockettts.errors import (
    BusyError,
    LimitError,
    ModelError,
    NotFoundError,
    PocketTTSError,
    RequestError,
    SettingsError,
    SynthesisError,
    VoiceError,
)
from wyoming_pockettts.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from wyoming_pockettts.api import Audio, Request, open_service

__all__ = [
    "Audio",
    "BusyError",
    "LimitError",
    "ModelError",
    "NotFoundError",
    "PocketTTSError",
    "Request",
    "RequestError",
    "SettingsError",
    "SynthesisError",
    "VoiceError",
    "__version__",
    "open_service",
]

# Nothing reports home. Both libraries read these as they are imported, and every process of ours,
# Piper's use of ONNX Runtime included, passes here first.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def __getattr__(name: str) -> Any:
    # On demand, so that child processes and quick commands do not load the whole service.
    if name in __all__:
        from wyoming_pockettts.system.machine import require_supported_cpu

        require_supported_cpu()
        return getattr(importlib.import_module("wyoming_pockettts.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
