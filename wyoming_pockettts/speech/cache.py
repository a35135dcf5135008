"""Finished sentences on disk, the least recently used dropped first."""

import hashlib
import logging
import os
import threading
import zlib
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from wyoming_pockettts.audio.finishing import FINISHING_VERSION
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import remove_abandoned, write_atomically
from wyoming_pockettts.version import VERSION

_LOGGER = logging.getLogger(__name__)

MAX_SENTENCE_BYTES = 4 * 2**20
_BLOCK_BYTES = 4096  # The least that a file takes, which also bounds the number of entries.


def cache_key(*parts: object) -> str:
    """A name for the sound that `parts` decide. Another version may finish audio differently."""
    return hashlib.sha256(ascii((VERSION, FINISHING_VERSION, parts)).encode()).hexdigest()[:40]


class AudioCache:
    """Blocking and thread-safe. A damaged, missing or unwritable file is only a miss."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.cache_folder / "audio"
        self._max_bytes = settings.max_cache_mb * 2**20
        self._sizes: OrderedDict[str, int] = OrderedDict()
        self._total = 0
        self._warned = False
        self._lock = threading.Lock()

    def open(self) -> None:
        """Count what earlier runs left."""
        remove_abandoned(self._folder)
        found = []
        for path in self._folder.glob("*.pcm"):
            with suppress(OSError):
                stat = path.stat()
                found.append((stat.st_mtime_ns, path.stem, stat.st_size))
        for _, key, size in sorted(found):
            self._note_use(key, size)

    def __contains__(self, key: str | None) -> bool:
        """Whether this process has seen the sentence here. Does not block."""
        return key in self._sizes

    def look_for(self, key: str) -> None:
        """Take note of the sentence if it is there, as another process may have put it."""
        with suppress(OSError):
            self._note_use(key, self._path(key).stat().st_size)

    def get(self, key: str) -> bytes | None:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        pcm = content[4:]
        if not pcm or content[:4] != _checksum(pcm):
            return None
        with suppress(OSError):
            os.utime(self._path(key))
        self._note_use(key, len(content))
        return pcm

    def put(self, key: str, pcm: bytes) -> None:
        try:
            # The checksum catches what a power cut leaves, so the disk need not be waited for.
            write_atomically(self._path(key), _checksum(pcm) + pcm, durable=False)
        except OSError as error:
            if not self._warned:
                _LOGGER.warning("Cannot cache audio in %s: %s", self._folder, error.strerror)
            self._warned = True
        else:
            self._warned = False
            self._note_use(key, len(pcm) + 4)

    def clear(self) -> int:
        """Delete every sentence, and return how many there were."""
        with self._lock:
            self._sizes.clear()
            self._total = 0
            paths = list(self._folder.glob("*.pcm"))
            for path in paths:
                path.unlink(missing_ok=True)
        return len(paths)

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.pcm"

    def _note_use(self, key: str, size: int) -> None:
        with self._lock:
            size = max(size, _BLOCK_BYTES)
            self._total += size - self._sizes.pop(key, 0)
            self._sizes[key] = size
            while self._total > self._max_bytes:
                oldest, freed = self._sizes.popitem(last=False)
                self._total -= freed
                with suppress(OSError):
                    self._path(oldest).unlink()


def _checksum(pcm: bytes) -> bytes:
    return zlib.crc32(pcm).to_bytes(4, "little")
