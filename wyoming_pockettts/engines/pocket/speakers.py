"""Finds, derives and checks the voice state of each speaker, for one loaded model."""

import hashlib
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from wyoming_pockettts.engines.base import Progress, VoiceSource
from wyoming_pockettts.engines.pocket.child import run_in_child
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.files import HOW_TO_CLONE, ModelFiles, has_encoder
from wyoming_pockettts.engines.pocket.manifest import Manifest
from wyoming_pockettts.engines.pocket.voice_state import VoiceState, check_state
from wyoming_pockettts.errors import VoiceError
from wyoming_pockettts.files import remove_abandoned

_MOST_REMEMBERED = 1024
# States of recordings that were replaced or removed must not pile up; any can be made again.
_MOST_DERIVED = 64


@dataclass(kw_only=True)
class Speakers:
    """Blocking and thread-safe."""

    files: ModelFiles
    description: Description
    derived_folder: Path
    manifest: Manifest
    max_sample_seconds: float
    progress: Progress = field(default_factory=Progress)
    _known: dict[VoiceSource, tuple[tuple[int, ...], VoiceState]] = field(default_factory=dict)
    _cloning: threading.Lock = field(default_factory=threading.Lock)

    def state(self, source: VoiceSource) -> VoiceState:
        """Raises VoiceError, or ModelError if a download fails."""
        file = source.sample or source.state
        try:
            source_stamp = _stamp(file) if file else ()
            with suppress(KeyError, FileNotFoundError):
                stamp, state = self._known[source]
                if stamp == source_stamp and state.stamp == _stamp(state.path):
                    return state
            state = self._find(source)
        except FileNotFoundError as error:
            raise VoiceError(f"The voice's file {error.filename} is gone.", "voice") from error
        if len(self._known) >= _MOST_REMEMBERED:
            self._known.clear()
        self._known[source] = source_stamp, state
        return state

    def _find(self, source: VoiceSource) -> VoiceState:
        if source.sample:
            return self._derive(source.sample)
        if source.state:
            return self._checked(source.state, self.manifest.voice_signature)
        if not source.preset or source.preset not in self.files.voices():
            raise VoiceError(f"This model has no voice {source.preset!r}.", "voice")
        return self._checked(self.files.voice(source.preset, self.progress))

    def _checked(self, path: Path, signature: Sequence[float] = ()) -> VoiceState:
        stamp = _stamp(path)
        return VoiceState(path, check_state(path, self.manifest.cache_shape, signature), stamp)

    def _derive(self, sample: Path) -> VoiceState:
        with sample.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        path = self.derived_folder / f"{digest}.safetensors"
        with suppress(VoiceError, FileNotFoundError):
            return self._checked(path)
        with self._cloning:
            with suppress(VoiceError, FileNotFoundError):
                return self._checked(path)
            self._clone(sample, path)
            return self._checked(path)

    def _clone(self, sample: Path, path: Path) -> None:
        if reason := self.files.why_no_cloning():
            raise VoiceError(reason, "voice")
        weights = self.files.cloning_weights(self.progress)
        if not has_encoder(weights):
            raise VoiceError(f"These weights have no encoder. {HOW_TO_CLONE}", "voice")
        self.derived_folder.mkdir(parents=True, exist_ok=True)
        remove_abandoned(self.derived_folder)
        by_use = sorted(self.derived_folder.glob("*.safetensors"), key=lambda p: p.stat().st_atime)
        for old in by_use[:-_MOST_DERIVED]:
            old.unlink(missing_ok=True)
        arguments = {
            "paths": {"weights": weights, "sample": sample, "out": path},
            "description": asdict(self.description),
            "max_seconds": self.max_sample_seconds,
        }
        run_in_child("clone", arguments, lambda: self.progress.report("building"))


def _stamp(path: Path) -> tuple[int, ...]:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
