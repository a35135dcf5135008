"""The voices folder: listing its files, and changing several of them as one step."""

import hashlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from wyoming_pockettts.audio.decoding import AUDIO_SUFFIXES
from wyoming_pockettts.engines.registry import state_formats
from wyoming_pockettts.errors import BusyError
from wyoming_pockettts.system.files import PARTIAL_SUFFIX, copy_owner_and_mode, remove_abandoned
from wyoming_pockettts.voices.store.details import HIDDEN_PREFIXES

DETAILS_SUFFIX = ".toml"
# Someone who drops a Piper voice in expects a voice, and is told why there is none.
MODEL_SUFFIX = ".onnx"
_PENDING = ".pending-v1"
_LOCK_SECONDS = 10


@dataclass(frozen=True)
class VoiceFile:
    """A file as it was when the folder was listed."""

    path: Path
    size: int
    modified: int
    changed: int  # Also moves when a copy keeps its date, or a permission is mended.

    @classmethod
    def at(cls, path: Path, status: os.stat_result) -> "VoiceFile":
        return cls(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()


def audio_prefix(file: VoiceFile | None) -> str:
    """How the names of a voice's cached sentences begin, so that they can go with its file."""
    if file is None:
        return "0-"
    identity = b"%d %d %b" % (file.size, file.modified, os.fsencode(file.path.name))
    return f"{hashlib.sha256(identity).hexdigest()[:12]}-"


class VoiceFolder:
    """A voice is up to two files, which must change together. Raises OSError.

    A change is prepared in a hidden folder, and decided by renaming that folder. Whoever finds it
    there, the writer or the next reader after a crash, moves its files into place.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._pending = path / _PENDING

    def files(self) -> list[VoiceFile]:
        """The files that may belong to a voice, by name."""
        try:
            names = os.listdir(self.path)  # noqa: PTH208 - runs for every request
        except FileNotFoundError:
            return []
        if _PENDING in names:
            with self.locked():
                return self.files()
        found, listed = [], {*AUDIO_SUFFIXES, *state_formats(), DETAILS_SUFFIX, MODEL_SUFFIX}
        for name in sorted(names):
            path = self.path / name
            if name.startswith(HIDDEN_PREFIXES) or path.suffix.lower() not in listed:
                continue
            try:
                status = path.stat()
            except OSError:
                if path.is_symlink():  # A broken link is reported; a file that has gone is not.
                    found.append(VoiceFile(path, 0, 0, 0))
                continue
            if stat.S_ISREG(status.st_mode):
                found.append(VoiceFile.at(path, status))
        return found

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and processes from changing the folder."""
        from filelock import FileLock, Timeout

        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(timeout=_LOCK_SECONDS)
        except Timeout as error:
            raise BusyError(f"Another process is changing {self.path}.", "Try again.") from error
        with held:
            if self._pending.exists():
                self._finish()
            yield

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """Yield a hidden folder for new files. It is deleted unless it is passed to `commit`."""
        draft = self.path / f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}" / "put"
        draft.mkdir(parents=True)
        remove_abandoned(self.path)
        try:
            yield draft
        finally:
            shutil.rmtree(draft.parent, ignore_errors=True)

    def commit(self, draft: Path, *, drop: Iterable[VoiceFile]) -> None:
        """Delete `drop` and move the draft's files in: all of that or none. Hold the lock."""
        markers = draft.with_name("drop")
        markers.mkdir()
        new = list(draft.iterdir())
        for path in new:
            copy_owner_and_mode(self.path / path.name, path)
        for name in {file.path.name for file in drop} - {path.name for path in new}:
            (markers / name).touch()
        for path in (*new, draft, markers, draft.parent):
            _flush(path)
        draft.parent.rename(self._pending)
        _flush(self.path)
        self._finish()

    def _finish(self) -> None:
        # Deleting comes first: where case is ignored, an old name may be a new one too.
        for marker in list(self._pending.glob("drop/*")):
            (self.path / marker.name).unlink(missing_ok=True)
            marker.unlink()
        for path in list(self._pending.glob("put/*")):
            path.replace(self.path / path.name)
        _flush(self.path)
        shutil.rmtree(self._pending)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # Some network shares cannot flush a folder.
            raise
    finally:
        os.close(descriptor)
