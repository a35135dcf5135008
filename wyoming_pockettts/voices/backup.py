"""One ZIP file of what a household has made: voices, chimes, lexicon and stored settings.

All of it blocks. A backup comes from outside, so nothing in it is trusted: a name is used only
if it is a plain file name of a known kind, and sizes are checked before anything is unpacked.
"""

import io
import json
import re
import shutil
import tomllib
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.audio.decoding import AUDIO_SUFFIXES
from wyoming_pockettts.engines.registry import state_formats
from wyoming_pockettts.errors import LimitError, RequestError, SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.layers import Values
from wyoming_pockettts.settings.stored import (
    MAX_FILE_BYTES,
    format_stored,
    parse_stored,
)
from wyoming_pockettts.system.files import (
    MAX_USER_FILE_BYTES,
    PARTIAL_SUFFIX,
    read_user_text,
    replacing,
)
from wyoming_pockettts.system.stored import DamagedError
from wyoming_pockettts.text.lexicon import rules_of
from wyoming_pockettts.text.lexicon_file import Rule
from wyoming_pockettts.voices.store.details import name_key
from wyoming_pockettts.voices.store.folder import (
    DETAILS_SUFFIX,
    VoiceFolder,
)
from wyoming_pockettts.voices.store.names import other_name

FORMAT_VERSION = 1
MAX_MB = 1024
MAX_FILES = 2500
_MANIFEST, _SETTINGS, _LEXICON = "pockettts-backup.json", "settings.json", "lexicon.txt"
_SINGLE_FILES = {
    _MANIFEST: MAX_USER_FILE_BYTES,
    _SETTINGS: MAX_FILE_BYTES,
    _LEXICON: MAX_USER_FILE_BYTES,
}
_SUFFIXES = {
    "voices": (*AUDIO_SUFFIXES, *state_formats(), DETAILS_SUFFIX),
    "chimes": AUDIO_SUFFIXES,
    "designs": (".json",),
}
_IN_WORDS = {
    "voice": "the voice {}",
    "chime": "the chime {}",
    "lexicon": "the whole lexicon",
    "design": "the sound of a designed voice",
}
_UNSAFE_NAME = re.compile(r"^\.|[/\\\x00-\x1f\ud800-\udfff]")
_MAX_NAME_BYTES = 255
_MAX_READ_BYTES = 2**21
_NOT_A_BACKUP = "This file is not a backup of this program, or it is damaged.", "Choose another."
# What a Mac or Windows adds to a folder that is unpacked and zipped again.
_LITTER = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$|desktop\.ini$)", re.IGNORECASE)
_UTF8_FLAG = 0x800

_Item = tuple[str, str]  # A kind, such as voice, and a name.


def write_backup(
    file: IO[bytes],
    settings: Settings,
    stored: Values,
    default_voice: str | None,
    displaced: list[str],
) -> None:
    """Raises LimitError rather than make a backup that could not be restored."""
    voices = VoiceFolder(settings.voices_folder)
    with ExitStack() as stack:
        if voices.files():
            stack.enter_context(voices.locked())
        files = _present(settings)
        _check_limits([path.stat().st_size for path in files.values()])
        archive = stack.enter_context(zipfile.ZipFile(file, "w", strict_timestamps=False))
        # Windows zips a name in a code page that it does not state. Its checksum brings it back.
        names = {name: _checksum_of(path) for name, path in files.items() if not name.isascii()}
        manifest = {"default_voice": default_voice, "names": names, "displaced": displaced}
        archive.writestr(_MANIFEST, json.dumps({"version": FORMAT_VERSION, **manifest}))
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
            raise RequestError(*_NOT_A_BACKUP) from error
        except SettingsError as error:
            raise RequestError(error.cause, error.cure) from error
        # zipfile tells of a damaged or encrypted file in all these ways.
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RuntimeError,
        ) as error:
            raise RequestError(*_NOT_A_BACKUP) from error
        yield backup


def remove_drafts(settings: Settings) -> None:
    """Delete what a killed restore had written aside."""
    folders = (settings.chimes_folder, settings.data_dir / "designs", settings.voices_folder)
    for folder in (*folders, settings.lexicon_file.resolve().parent):
        for path in folder.glob(f".*{PARTIAL_SUFFIX}"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


class Backup:
    """A backup that has been checked. Restoring adds to what is there, and can be done again."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._files = _entries(archive)
        self._rewritten: dict[str, bytes] = {}  # What is restored in place of an entry's content.
        self.renamed: dict[str, str] = {}
        self.hidden: list[str] = []  # The presets whose names its voices keep.
        for name, entry in self._files.items():
            # Other methods unpack a whole block into memory, whatever size it claims.
            packed = entry.compress_type in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
            if not packed or entry.file_size > _SINGLE_FILES.get(name, entry.file_size):
                raise RequestError(*_NOT_A_BACKUP)
        manifest = json.loads(self._read(self._files.pop(_MANIFEST)))
        if manifest["version"] != FORMAT_VERSION:
            raise RequestError("A later release made this backup.", "Upgrade this program.")
        self.default_voice = str(manifest["default_voice"] or "")
        # These files had a preset's name, and their voices did not.
        self._displaced = set(map(str, manifest.get("displaced", ())))
        stored = self._read(self._files.pop(_SETTINGS)).decode("utf-8-sig")
        self.stored = parse_stored(stored, "The backup's settings.json")
        _check_limits([entry.file_size for entry in self._files.values()])
        self.guessed = self._mend_names(manifest.get("names", {}))
        if stray := next((name for name in self._files if not _belongs(name)), None):
            raise RequestError(
                f"A backup cannot hold {stray[:80]!r}.", "Take it out, or choose the saved file."
            )
        for entry in self._files.values():
            with archive.open(entry) as content:
                _checksum(content)  # zipfile checks it at the end.

    def count(self, folder: str) -> int:
        """How many voices, chimes or lexicons it holds."""
        return sum(kind == folder for kind, _ in _by_item(self._files))

    def fit(self, settings: Settings, free_name: Callable[[str], str]) -> list[str]:
        """Prepare for this server. Returns, in words, what would be replaced by something else."""
        present = _present(settings)
        here = _by_item(present)
        self._keep_off_presets(free_name, here)
        found = self._merge_lexicon(settings.lexicon_file) if _LEXICON in present else []
        found += [f"the built-in voice {name} by your own" for name in self.hidden]
        for item, names in _by_item(self._files).items():
            if item in here and not (names == [_LEXICON] and _LEXICON in self._rewritten):
                ours = {_checksum_of(present[name]) for name in here[item]}
                if ours != set(map(self._checksum, names)):
                    found.append(_IN_WORDS[item[0]].format(Path(here[item][0]).stem))
        return list(dict.fromkeys(found))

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
                if name in self._rewritten:
                    path.write_bytes(self._rewritten[name])
                    continue
                with self._archive.open(entry) as content, path.open("wb") as file:
                    shutil.copyfileobj(content, file)
            with voices.locked():
                old = [f for f in voices.files() if ("voice", name_key(f.path.stem)) in items]
                voices.commit(draft, drop=[f for f in old if _belongs(f"voices/{f.path.name}")])
            for name, path in present.items():
                if (item := _item(name))[0] == "chime" and name not in items.get(item, [name]):
                    path.unlink(missing_ok=True)

    def _mend_names(self, checksums: dict[str, int]) -> list[str]:
        """Give each file whose name was changed by zipping the one that it was saved under.

        Returns the names that are left in an unstated code page, and that nothing confirms.
        """
        lost: dict[tuple[object, ...], list[str]] = {}
        for saved, checksum in checksums.items():
            if (name := unicodedata.normalize("NFC", saved)) not in self._files:
                lost.setdefault((checksum, *Path(name).parent.parts, Path(name).suffix), []).append(
                    name
                )
        for name, entry in list(self._files.items()):
            alike = lost.get((entry.CRC, *Path(name).parent.parts, Path(name).suffix))
            if alike and ("?" in name or _stated_name(entry) is None):
                self._files[alike.pop()] = self._files.pop(name)
        known = {Path(name).stem for name in checksums} | {self.default_voice.partition("@")[0]}
        unstated = {Path(name).stem for name, e in self._files.items() if _stated_name(e) is None}
        unstated -= {unicodedata.normalize("NFC", name) for name in known}
        return sorted(name for name in unstated if not name.isascii())

    def _keep_off_presets(self, free_name: Callable[[str], str], here: Collection[_Item]) -> None:
        """A voice that has a preset's name gets another. Its variants and the default follow.

        A server with no voices takes the old one's place, and automations name the voice as before.
        """
        is_new = not any(kind == "voice" for kind, _ in here)
        voices = {
            item: names for item, names in _by_item(self._files).items() if item[0] == "voice"
        }
        details = {name: self._details(name) for names in voices.values() for name in names}
        for item, names in voices.items():
            old = Path(names[0]).stem
            restyles_preset = all(
                str(details[name].get("base")).partition("@")[0] == old for name in names
            )
            if item in here or restyles_preset or old in self._displaced or free_name(old) == old:
                continue
            if is_new:
                self.hidden.append(old)
                continue
            new = self.renamed[old] = other_name(old, [key for _, key in voices])
            for name in names:
                self._files[moved := f"voices/{new}{Path(name).suffix}"] = self._files.pop(name)
                details[moved] = details.pop(name)
        new_names = {name_key(old): new for old, new in self.renamed.items()}
        for name, table in details.items():
            # A base that names a model, as in anna@english, has always meant the preset.
            if base := new_names.get(name_key(str(table.get("base")))):
                import tomli_w

                self._rewritten[name] = tomli_w.dumps(table | {"base": base}).encode()
        plain, at, model = self.default_voice.partition("@")
        self.default_voice = new_names.get(name_key(plain), plain) + at + model

    def _details(self, name: str) -> dict[str, object]:
        """A file that cannot be read is restored as it is, and the library says what is wrong."""
        with suppress(ValueError, RecursionError):
            if name.lower().endswith(DETAILS_SUFFIX):
                return tomllib.loads(self._read(self._files[name]).decode("utf-8-sig"))
        return {}

    def _merge_lexicon(self, path: Path) -> list[str]:
        """The rules that are here stay, but for those that the backup has another reading of."""
        if _LEXICON not in self._files:
            return []
        try:
            ours = read_user_text(path)
            theirs = io.TextIOWrapper(self._archive.open(self._files[_LEXICON]), "utf-8-sig").read()
        except (SettingsError, UnicodeDecodeError):
            return []  # Then it can be replaced only as a whole.
        merged, replaced = _merged_lexicon(ours, theirs)
        self._rewritten[_LEXICON] = merged.encode()
        if len(self._rewritten[_LEXICON]) > MAX_USER_FILE_BYTES:
            raise LimitError("The two lexicons are too large together.", "Shorten this server's.")
        return [f"the lexicon's rule “{rule.written} = {rule.said}”" for rule in replaced]

    def _checksum(self, name: str) -> int:
        rewritten = self._rewritten.get(name)
        return self._files[name].CRC if rewritten is None else zlib.crc32(rewritten)

    def _read(self, entry: zipfile.ZipInfo) -> bytes:
        with self._archive.open(entry) as content:
            return content.read(MAX_USER_FILE_BYTES)


class _BoundedReads(io.BufferedReader):
    """zipfile reads a file's whole directory at once, however large it claims to be."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _MAX_READ_BYTES:
            raise RequestError(*_NOT_A_BACKUP)
        return super().read(size)


def _entries(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The files by their name in a backup, also if their folder was zipped with them."""
    entries = {}
    for entry in archive.infolist():
        name = _stated_name(entry) or entry.filename.encode("cp437").decode("cp850")
        name = unicodedata.normalize("NFC", name).replace("\\", "/")
        if not name.endswith("/") and not _LITTER.search(name):
            entries[name] = entry
    [root] = (name.removesuffix(_MANIFEST) for name in entries if Path(name).name == _MANIFEST)
    return {name.removeprefix(root): entry for name, entry in entries.items()}


def _stated_name(entry: zipfile.ZipInfo) -> str | None:
    """None for a name in a code page. A Mac and `zip` write UTF-8, but may not flag it."""
    if entry.flag_bits & _UTF8_FLAG or entry.filename != entry.orig_filename:
        return entry.filename
    try:
        return entry.filename.encode("cp437").decode()
    except UnicodeError:
        return None


def _merged_lexicon(ours: str, theirs: str) -> tuple[str, list[Rule]]:
    """Our text with their rules, and those of our rules that no longer hold."""
    lines, their_lines = ours.removesuffix("\n").split("\n"), theirs.split("\n")
    # Of two rules for one word, the later one holds.
    our_rules, their_rules = (
        {(rule.key, rule.languages): rule for rule in rules_of(text)} for text in (ours, theirs)
    )
    kept = all(
        key in their_rules and their_rules[key].said == rule.said for key, rule in our_rules.items()
    )
    if kept and set(filter(str.strip, lines)) <= set(their_lines):
        return theirs, []
    by_word: dict[object, list[Rule]] = {}
    for rule in our_rules.values():
        by_word.setdefault(rule.key, []).append(rule)
    replaced, languages = [], None
    for key, rule in their_rules.items():
        old = our_rules.get(key)
        if old and old.said == rule.said:
            continue
        replaced += [
            each
            for each in by_word.get(rule.key, ())
            if each.languages & rule.languages and each.said != rule.said
        ]
        if old:
            lines[old.line - 1] = their_lines[rule.line - 1]
            continue
        if rule.languages != languages:
            languages = rule.languages
            lines += ["", f"[{', '.join(sorted(languages))}]"]
        lines.append(their_lines[rule.line - 1])
    return "\n".join(lines) + "\n", replaced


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


def _item(name: str) -> _Item:
    """A voice may be two files, and they are replaced together."""
    return name.partition("/")[0].removesuffix(".txt").removesuffix("s"), name_key(Path(name).stem)


def _by_item(names: Iterable[str]) -> dict[_Item, list[str]]:
    items: dict[_Item, list[str]] = {}
    for name in names:
        items.setdefault(_item(name), []).append(name)
    return items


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
