"""One ZIP file of what a household has made: voices, chimes, lexicon and stored settings.

All of it blocks. A backup comes from outside, so nothing in it is trusted: a name is used only
if it is a plain file name of a known kind, and sizes are checked before anything is unpacked.
"""

import io
import json
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.audio.decoding import AUDIO_SUFFIXES as CHIME_SUFFIXES
from wyoming_pockettts.engines.registry import state_formats
from wyoming_pockettts.errors import LimitError, RequestError, SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.stored import (
    MAX_FILE_BYTES,
    DamagedError,
    Values,
    format_stored,
    parse_stored,
)
from wyoming_pockettts.system.files import MAX_USER_FILE_BYTES, replacing
from wyoming_pockettts.voices.store.details import name_key
from wyoming_pockettts.voices.store.folder import (
    AUDIO_SUFFIXES,
    DETAILS_SUFFIX,
    VoiceFolder,
)

FORMAT_VERSION = 1
MAX_MB = 1024
MAX_FILES = 2500
_MANIFEST, _SETTINGS, _LEXICON = "pockettts-backup.json", "settings.json", "lexicon.txt"
_SINGLE_FILES = {
    _MANIFEST: MAX_FILE_BYTES,
    _SETTINGS: MAX_FILE_BYTES,
    _LEXICON: MAX_USER_FILE_BYTES,
}
_SUFFIXES = {
    "voices": (*AUDIO_SUFFIXES, *state_formats(), DETAILS_SUFFIX),
    "chimes": CHIME_SUFFIXES,
    "designs": (".json",),
}
_IN_WORDS = {
    "voice": "the voice {}",
    "chime": "the chime {}",
    "lexicon": "the lexicon",
    "design": "the sound of a designed voice",
}
_UNSAFE_NAME = re.compile(r"^\.|[/\\\x00-\x1f\ud800-\udfff]")
_MAX_NAME_BYTES = 255
_MAX_READ_BYTES = 2**21
_NOT_A_BACKUP = "This file is not a backup of this program, or it is damaged. Choose another."


def write_backup(
    file: IO[bytes], settings: Settings, stored: Values, default_voice: str | None
) -> None:
    """Raises LimitError rather than make a backup that could not be restored."""
    voices = VoiceFolder(settings.voices_folder)
    with ExitStack() as stack:
        if voices.files():
            stack.enter_context(voices.locked())
        files = _present(settings)
        _check_limits([path.stat().st_size for path in files.values()])
        archive = stack.enter_context(zipfile.ZipFile(file, "w", strict_timestamps=False))
        manifest = {"version": FORMAT_VERSION, "default_voice": default_voice}
        archive.writestr(_MANIFEST, json.dumps(manifest))
        archive.writestr(_SETTINGS, format_stored(stored))
        for name, path in files.items():
            archive.write(path, name)


@contextmanager
def open_backup(path: Path) -> Iterator["Backup"]:
    """Raises RequestError for a file that cannot be restored whole."""
    with _BoundedReads(io.FileIO(path)) as file:
        try:
            backup = Backup(zipfile.ZipFile(file))
        except DamagedError as error:
            raise RequestError(_NOT_A_BACKUP) from error
        except SettingsError as error:
            raise RequestError(str(error)) from error
        # zipfile tells of a damaged or encrypted file in all these ways.
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            ValueError,
            LookupError,
            TypeError,
            RuntimeError,
        ) as error:
            raise RequestError(_NOT_A_BACKUP) from error
        yield backup


class Backup:
    """A backup that has been checked. Restoring adds to what is there."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        own = {_MANIFEST, _SETTINGS}
        _check_limits([entry.file_size for entry in entries if entry.filename not in own])
        for entry in entries:
            # Other methods unpack a whole block into memory, whatever size it claims.
            packed = entry.compress_type in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
            if not packed or entry.file_size > _SINGLE_FILES.get(entry.filename, entry.file_size):
                raise RequestError(_NOT_A_BACKUP)
        manifest = json.loads(self._text(_MANIFEST))
        if manifest["version"] != FORMAT_VERSION:
            raise RequestError("A newer version made this backup.", "Upgrade this program.")
        self.default_voice = str(manifest["default_voice"] or "")
        self.stored = parse_stored(self._text(_SETTINGS), "The backup's settings.json")
        self._files = {entry.filename: entry for entry in entries if entry.filename not in own}
        if stray := next((name for name in self._files if not _belongs(name)), None):
            raise RequestError(
                f"A backup cannot hold {stray[:80]!r}.", "Choose one as it was saved."
            )
        for entry in self._files.values():
            with archive.open(entry) as content:
                _checksum(content)  # zipfile checks it at the end.

    def count(self, folder: str) -> int:
        """How many voices, chimes or lexicons it holds."""
        return sum(kind == folder for kind, _ in _by_item(self._files))

    def replaces(self, settings: Settings, stored: Values) -> list[str]:
        """What is here and differs from the backup's item of the same name, in words."""
        present = _present(settings)
        here, found = _by_item(present), []
        for item, names in _by_item(self._files).items():
            theirs = {self._files[name].CRC for name in names}
            if item in here and theirs != {_checksum_of(present[name]) for name in here[item]}:
                kind, _ = item
                found.append(_IN_WORDS[kind].format(Path(names[0]).stem))
        return list(dict.fromkeys(found)) + [
            f"the setting {name.replace('_', ' ')}"
            for name, value in self.stored.items()
            if name in stored and _replaces(stored[name], value)
        ]

    def changes(self, stored: Values) -> Values:
        """The stored settings to change. Tables and lists keep their other items."""
        return {
            name: [*old, *(item for item in value if item not in old)]
            if isinstance(old := stored.get(name), list) and isinstance(value, list)
            else value
            for name, value in self.stored.items()
        }

    def unpack(self, settings: Settings) -> None:
        """All is written aside first, so a full disk changes nothing. Raises OSError."""
        voices, present = VoiceFolder(settings.voices_folder), _present(settings)
        items = _by_item(self._files)
        folders = {"chimes": settings.chimes_folder, "designs": settings.data_dir / "designs"}
        with ExitStack() as stack:
            draft = stack.enter_context(voices.drafting())
            for name, entry in self._files.items():
                folder, _, file_name = name.rpartition("/")
                path = draft / file_name
                if folder != "voices":
                    final = folders[folder] / file_name if folder else settings.lexicon_file
                    path = stack.enter_context(replacing(final.resolve()))
                with self._archive.open(entry) as content, path.open("wb") as file:
                    shutil.copyfileobj(content, file)
            with voices.locked():
                old = [f for f in voices.files() if ("voice", name_key(f.path.stem)) in items]
                voices.commit(draft, drop=[f for f in old if _belongs(f"voices/{f.path.name}")])
            for name, path in present.items():
                if (item := _item(name))[0] == "chime" and name not in items.get(item, [name]):
                    path.unlink(missing_ok=True)

    def _text(self, name: str) -> str:
        with self._archive.open(name) as content:
            return content.read(MAX_FILE_BYTES).decode("utf-8-sig")


class _BoundedReads(io.BufferedReader):
    """zipfile reads a file's whole directory at once, however large it claims to be."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _MAX_READ_BYTES:
            raise RequestError(_NOT_A_BACKUP)
        return super().read(size)


def _present(settings: Settings) -> dict[str, Path]:
    """The user's files, by their name in a backup."""
    files = {
        _LEXICON: settings.lexicon_file,
        # A voice that was made from a description would sound different without its file here.
        **{f"designs/{path.name}": path for path in settings.data_dir.glob("designs/*")},
        **{f"voices/{f.path.name}": f.path for f in VoiceFolder(settings.voices_folder).files()},
        **{f"chimes/{path.name}": path for path in Chimes(settings.chimes_folder).files().values()},
    }
    return {name: path for name, path in files.items() if _belongs(name) and path.is_file()}


def _belongs(name: str) -> bool:
    folder, _, file_name = name.partition("/")
    return name == _LEXICON or (
        Path(file_name).suffix.lower() in _SUFFIXES.get(folder, ())
        and not _UNSAFE_NAME.search(file_name)
        and len(file_name.encode()) <= _MAX_NAME_BYTES
    )


def _item(name: str) -> tuple[str, str]:
    """A voice may be two files, and they are replaced together."""
    return name.partition("/")[0].removesuffix(".txt").removesuffix("s"), name_key(Path(name).stem)


def _by_item(names: Iterable[str]) -> dict[tuple[str, str], list[str]]:
    items: dict[tuple[str, str], list[str]] = {}
    for name in names:
        items.setdefault(_item(name), []).append(name)
    return items


def _replaces(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return any(old.get(key, value) != value for key, value in new.items())
    return bool(old != new) and not isinstance(new, list)


def _check_limits(sizes: list[int]) -> None:
    if len(sizes) > MAX_FILES or sum(sizes) > MAX_MB * 2**20:
        raise LimitError(
            f"A backup may hold {MAX_FILES:,} files of {MAX_MB:,} MiB in all.",
            "Remove some voices, or copy their folder by hand.",
        )


def _checksum(content: IO[bytes]) -> int:
    checksum = 0
    while block := content.read(2**18):
        checksum = zlib.crc32(block, checksum)
    return checksum


def _checksum_of(path: Path) -> int:
    with path.open("rb") as content:
        return _checksum(content)
