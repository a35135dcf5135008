"""The cache of built graphs, keyed by weights, precision, processor and graph version."""

import hashlib
import logging
import os
import shutil
import time
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.pocket.child import run_in_child
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.manifest import GRAPH_VERSION, Manifest, checksums
from wyoming_pockettts.engines.pocket.native.library import kernel_version
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import PARTIAL_SUFFIX, write_atomically
from wyoming_pockettts.system.machine import features, usable_cores

_LOGGER = logging.getLogger(__name__)

_OWNER_FILE = "owner"
# Trying another precision must not cost a server beside it its graphs, so they get a day.
_UNUSED_SECONDS = 24 * 3600


def short_hash(*parts: object) -> str:
    """A file name for whatever `parts` say."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def remove_graphs(settings: Settings, owner: str, but: Path | None = None) -> None:
    """Delete what was built and derived for a model, from any of its weights."""
    for note in settings.cache_folder.glob(f"pocket/*/{_OWNER_FILE}"):
        with suppress(OSError):
            if note.parent != but and note.read_bytes() == owner.encode(errors="replace"):
                shutil.rmtree(note.parent, ignore_errors=True)


class GraphCache:
    """One checkpoint's folder of graphs and derived voices. Safe beside other processes."""

    def __init__(
        self, settings: Settings, owner: str, weights: Path, description: Description
    ) -> None:
        """`owner` names the model, whichever weights it has over time."""
        self._settings = settings
        self._owner = owner
        self._weights = weights
        self._description = description
        self.root = settings.cache_folder / "pocket" / short_hash(self._digest(), description)
        self._machine = short_hash(
            GRAPH_VERSION, features(), version("onnxruntime"), kernel_version()
        )
        self.folder = self.root / f"{settings.precision}-{self._machine}"

    def ensure(self, progress: Progress, tokens: list[int], voice: Path | None) -> Manifest:
        """Build the graphs, unless they are there and whole, and remove those of no more use."""
        with suppress(OSError):
            self._remove_outdated()
        manifest = self._whole() or self._build_once(progress, tokens, voice)
        with suppress(OSError):
            os.utime(self.folder)
            write_atomically(self.root / _OWNER_FILE, self._owner.encode(errors="replace"))
        return manifest

    def _remove_outdated(self) -> None:
        remove_graphs(self._settings, self._owner, but=self.root)
        for folder in self.root.parent.glob("*/*-*"):
            # Never `auto`, whose server may be comparing itself with float. A build replaces it.
            is_other_precision = (
                folder.parent == self.root
                and folder.stem != self.folder.name
                and not folder.name.startswith("auto")
            )
            if not folder.stem.endswith(self._machine) or (
                is_other_precision and time.time() - folder.stat().st_mtime > _UNUSED_SECONDS
            ):
                shutil.rmtree(folder, ignore_errors=True)

    def _build_once(self, progress: Progress, tokens: list[int], voice: Path | None) -> Manifest:
        from filelock import FileLock, Timeout

        self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / f"{self._settings.precision}.lock")
        while not lock.is_locked:
            progress.report("building")
            with suppress(Timeout):
                lock.acquire(timeout=0.2)
        try:
            return self._whole() or self._build(progress, tokens, voice)
        finally:
            lock.release()

    def _whole(self) -> Manifest | None:
        manifest = Manifest.read(self.folder)
        with suppress(OSError):
            if manifest and manifest.checksums == checksums(self.folder):
                return manifest
        return None

    def _build(self, progress: Progress, tokens: list[int], voice: Path | None) -> Manifest:
        precision = self._settings.precision
        if self.folder.exists():
            _LOGGER.warning("The model's build in %s is damaged, so it is made again.", self.folder)
        for outdated in self.root.glob(f"{precision}-*"):
            shutil.rmtree(outdated, ignore_errors=True)
        _LOGGER.info("Building the model for this machine. This is done once.")
        partial = self.folder.with_suffix(PARTIAL_SUFFIX)
        partial.mkdir()
        arguments = {
            "paths": {"weights": self._weights, "out": partial}
            | ({"voice": voice} if voice else {}),
            "description": asdict(self._description),
            "precision": precision,
            "features": features(),
            "threads": self._settings.threads or usable_cores(),
            "tokens": tokens,
        }
        try:
            run_in_child("build", arguments, lambda: progress.report("building"))
            partial.rename(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        if (manifest := Manifest.read(self.folder)) is None:
            raise ModelError(f"{self.folder} was deleted while the model was built.", "Try again.")
        return manifest

    def _digest(self) -> str:
        """The weights' hash, remembered for as long as the file stays as it is."""
        stat = self._weights.stat()
        name = short_hash(str(self._weights), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        note = self._settings.cache_folder / "pocket" / "digests" / name
        with suppress(OSError, ValueError):
            if len(known := note.read_text()) == 64:
                return known
        with self._weights.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        with suppress(OSError):
            write_atomically(note, digest.encode())
        return digest
