"""Finds, derives and checks the state of each voice, for one loaded model."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from wyoming_pockettts.engines.base import Progress, VoiceSource, recording_digest
from wyoming_pockettts.engines.pocket.child import run_in_child
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.files import (
    STORED_STATES,
    ModelFiles,
    cannot_clone,
    has_encoder,
)
from wyoming_pockettts.engines.pocket.manifest import Manifest
from wyoming_pockettts.engines.pocket.voice_state import VoiceState, check_state
from wyoming_pockettts.errors import VoiceError
from wyoming_pockettts.system.files import remove_abandoned

_MOST_REMEMBERED = 1024
# A recording that came with one request is no stored voice, so nothing else removes its state.
_MOST_OF_UPLOADS = 64


@dataclass(kw_only=True)
class VoiceStates:
    """Blocking and thread-safe. States are derived into folders under `root`."""

    files: ModelFiles
    description: Description
    root: Path
    voices_folder: Path
    manifest: Manifest
    max_sample_seconds: float
    progress: Progress = field(default_factory=Progress)
    _known: dict[VoiceSource, tuple[tuple[int, ...], VoiceState]] = field(default_factory=dict)
    _remembering: threading.Lock = field(default_factory=threading.Lock)
    _cloning: threading.Lock = field(default_factory=threading.Lock)

    def state(self, source: VoiceSource) -> VoiceState:
        """Raises VoiceError, or ModelError if a download or the cloning process fails."""
        try:
            source_stamp = _stamp(source.file) if source.file else ()
            with suppress(KeyError, FileNotFoundError):
                stamp, state = self._known[source]
                if stamp == source_stamp and state.stamp == _stamp(state.path):
                    return state
            state = self._find(source)
        except FileNotFoundError as error:
            raise VoiceError(
                f"The voice's file {error.filename} is gone.", "Add the voice again.", field="voice"
            ) from error
        with self._remembering:
            self._known[source] = source_stamp, state
            if len(self._known) > _MOST_REMEMBERED:
                del self._known[next(iter(self._known))]
        return state

    def prepared_state(self, source: VoiceSource) -> VoiceState:
        """Like `state`, but a recording that was replaced since then is not cloned now.

        Every listener would wait for that. The old voice goes on, or the new one if it is made.
        """
        if source.sample is None or (known := self._known.get(source)) is None:
            return self.state(source)
        if known[1].path.exists():
            return known[1]
        for sample in source.sample.parent.iterdir():  # A replacement may have another ending.
            if sample.stem == source.sample.stem:
                with suppress(VoiceError, OSError):
                    return self._checked(self._path_for(sample))
        raise VoiceError(
            "The voice was changed or removed while it spoke.", "Try again.", field="voice"
        )

    def _find(self, source: VoiceSource) -> VoiceState:
        if source.sample:
            return self._derive(source.sample)
        if source.state:
            return self._checked(source.state, self.manifest.voice_signature)
        if not source.preset or source.preset not in self.files.voices():
            raise VoiceError(
                f"This model has no voice {source.preset!r}.", "Choose another.", field="voice"
            )
        file = self.files.voice(source.preset, self.progress)
        return self._derive(file) if self.files.is_recording(source.preset) else self._checked(file)

    def _checked(self, path: Path, signature: Sequence[float] = ()) -> VoiceState:
        stamp = _stamp(path)
        return VoiceState(path, check_state(path, self.manifest.cache_shape, signature), stamp)

    def _path_for(self, sample: Path) -> Path:
        folder = STORED_STATES if sample.is_relative_to(self.voices_folder) else "uploads"
        return self.root / folder / f"{recording_digest(sample)}.safetensors"

    def _derive(self, sample: Path) -> VoiceState:
        with suppress(VoiceError, FileNotFoundError):
            return self._checked(self._path_for(sample))
        with self._cloning:
            while True:
                stamp, path = _stamp(sample), self._path_for(sample)
                with suppress(VoiceError, FileNotFoundError):
                    return self._checked(path)
                try:
                    with suppress(_ChangedError):
                        self._clone(sample, stamp, path)
                        return self._checked(path)
                finally:
                    if _has_changed(sample, stamp):  # The state may be of either recording.
                        path.unlink(missing_ok=True)

    def _clone(self, sample: Path, stamp: tuple[int, ...], path: Path) -> None:
        def check() -> None:
            self.progress.report("building")
            if _has_changed(sample, stamp):
                raise _ChangedError

        if refusal := self.files.why_no_cloning():
            raise refusal
        weights = self.files.cloning_weights(self.progress)
        if not has_encoder(weights):
            raise cannot_clone("These weights have no encoder, which Kyutai's gated weights have.")
        path.parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned(path.parent)
        uploads = sorted(self.root.glob("uploads/*.safetensors"), key=lambda p: p.stat().st_atime)
        for old in uploads[:-_MOST_OF_UPLOADS]:
            old.unlink(missing_ok=True)
        arguments = {
            "paths": {"weights": weights, "sample": sample, "out": path},
            "description": asdict(self.description),
            "max_seconds": self.max_sample_seconds,
        }
        run_in_child("clone", arguments, check)
        check()


class _ChangedError(Exception):
    """The recording was replaced or deleted while it was being cloned."""


def _has_changed(path: Path, stamp: tuple[int, ...]) -> bool:
    with suppress(FileNotFoundError):
        return _stamp(path) != stamp
    return True


def _stamp(path: Path) -> tuple[int, ...]:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
