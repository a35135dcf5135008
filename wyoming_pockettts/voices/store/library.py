"""The voice library: the user's own voices, as files in a folder that they may edit."""

import io
import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from wyoming_pockettts.engines.registry import state_formats
from wyoming_pockettts.errors import (
    BusyError,
    LimitError,
    NotFoundError,
    SettingsError,
    VoiceError,
)
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.voices.store.checks import HEAD_BYTES, VoiceChecks, suffix_for
from wyoming_pockettts.voices.store.details import (
    VoiceDetails,
    clean_name,
    format_details,
    name_key,
    read_details,
)
from wyoming_pockettts.voices.store.folder import (
    DETAILS_SUFFIX,
    VoiceFile,
    VoiceFolder,
)
from wyoming_pockettts.voices.store.voice import StoredVoice, check_origin, inherit, stored_voice

__all__ = ["MAX_VOICES", "RECLONE_HINT", "StoredVoice", "VoiceDetails", "VoiceLibrary"]

_LOGGER = logging.getLogger(__name__)

MAX_VOICES = 500
RECLONE_HINT = (
    "Home Assistant keeps the phrases that it has heard under this voice's name. "
    "Run its action tts.clear_cache to hear them in the new voice."
)
_SCAN_ATTEMPTS = 3

Vet = Callable[[StoredVoice], object]


class VoiceLibrary:
    """Everything here blocks, and is safe from any thread and beside another process."""

    def __init__(self, settings: Settings) -> None:
        self.problems: Mapping[str, str] = {}  # File name -> why it is left out.
        self._folder = VoiceFolder(settings.voices_folder)
        self._checks = VoiceChecks(settings)
        self._scanning = threading.Lock()
        self._files: list[VoiceFile] | None = []
        self._voices: list[StoredVoice] = []

    def scan(self) -> list[StoredVoice]:
        """The voices, by name. Only new and changed recordings are decoded."""
        with self._scanning:
            problems = self.problems
            try:
                # Reading again until nothing moves keeps old details apart from a new recording.
                for _ in range(_SCAN_ATTEMPTS):
                    files = self._folder.files()
                    if files == self._files:
                        break
                    self._voices, problems = self._read(files)
                    self._files = files
            except (OSError, BusyError) as error:
                # A share that is away for a moment must not empty Home Assistant's menu.
                reason = getattr(error, "strerror", None) or str(error).rstrip(".")
                problems = {str(self._folder.path): f"The folder cannot be read: {reason}."}
                self._files = None
            for file_name, why in sorted(problems.items() - self.problems.items()):
                _LOGGER.warning("Left out of the voices: %s. %s", file_name, why)
            self.problems = problems
            return list(self._voices)

    def add(
        self,
        name: str,
        source: Path | bytes | None,
        details: VoiceDetails,
        *,
        replace: bool = False,
        vet: Vet | None = None,
    ) -> StoredVoice:
        """Store a copy of a recording or state, or with no source a restyled or designed voice.

        `vet` sees the voice before it is stored, and may raise. After an error nothing has changed.
        """
        name = clean_name(name)
        check_origin(details, has_source=source is not None)
        with self._writing(), self._folder.drafting() as draft:
            self._make_room(name, replace=replace)  # Before the slow part, and again after it.
            copy = None if source is None else self._copy(source, draft, name)
            if vet is not None:
                vet(inherit(stored_voice(name, copy, details), self.scan()))
            (draft / f"{name}{DETAILS_SUFFIX}").write_bytes(format_details(details))
            with self._scanning, self._folder.locked():
                self._folder.commit(draft, drop=self._make_room(name, replace=replace))
                if copy is not None:
                    path = self._folder.path / copy.name
                    self._checks.approve(VoiceFile.at(path, path.stat()))
        return self.get(name)

    def would_replace(self, name: str, *, replace: bool) -> bool:
        """Whether `add` would replace a voice. Raises what it would for this name, but at once."""
        with self._writing():
            return bool(self._make_room(clean_name(name), replace=replace))

    def update(self, name: str, details: VoiceDetails, *, vet: Vet | None = None) -> StoredVoice:
        """Change the details that were given. One that is given as None is cleared."""
        name = clean_name(name)
        voices = self.scan()
        with self._writing(), self._folder.drafting() as draft, self._folder.locked():
            notes, sources = _sort_out(self._files_of(name))
            old = read_details(notes[0].path).given() if notes else {}
            new = VoiceDetails.parse(old | details.model_dump(exclude_unset=True))
            check_origin(new, has_source=bool(sources))
            if vet is not None:
                vet(inherit(stored_voice(name, sources[0].path if sources else None, new), voices))
            stem = (notes or sources)[0].path.stem
            (draft / f"{stem}{DETAILS_SUFFIX}").write_bytes(format_details(new))
            self._folder.commit(draft, drop=notes[:1])
        return self.get(name)

    def remove(self, name: str) -> None:
        """Delete a voice's files, usable or not. Raises NotFoundError."""
        key = name_key(clean_name(name))
        users = [
            voice.name
            for voice in self.scan()
            if name_key(voice.details.base or "") == key != name_key(voice.name)
            and name_key(voice.source.preset or "") != key
        ]
        if users:
            raise VoiceError(
                f"{name!r} is the base of {', '.join(map(repr, users))}. Remove that first.", "name"
            )
        with self._writing(), self._folder.drafting() as draft, self._folder.locked():
            self._folder.commit(draft, drop=self._files_of(name))

    def get(self, name: str) -> StoredVoice:
        """One voice. Raises NotFoundError, or VoiceError with the reason that it is left out."""
        for voice in self.scan():
            if name_key(voice.name) == name_key(name):
                return voice
        raise self.fault_of(name) or _not_stored(name)

    def fault_of(self, name: str) -> VoiceError | None:
        """Why the last scan left a voice out, if it did. Does not block."""
        for file_name, why in self.problems.items():
            if name and name_key(Path(file_name).stem) == name_key(name):
                return VoiceError(f"{file_name} cannot be used. {why}", "voice")
        return None

    def _read(self, files: Sequence[VoiceFile]) -> tuple[list[StoredVoice], dict[str, str]]:
        self._checks.load()
        voices: dict[str, StoredVoice] = {}
        problems: dict[str, str] = {}
        # The oldest first, so that a flood of new files pushes no voice out.
        for key, group in _by_voice(sorted(files, key=lambda file: file.changed)).items():
            if len(voices) == MAX_VOICES:
                problems[_shown(group[0])] = (
                    f"The limit is {MAX_VOICES} voices, so this and all newer ones are left out. "
                    "Remove some."
                )
                break
            if voice := self._read_voice(group, problems):
                voices[key] = voice
        self._checks.save(files)
        return [inherit(voices[key], voices.values()) for key in sorted(voices)], problems

    def _read_voice(self, group: list[VoiceFile], problems: dict[str, str]) -> StoredVoice | None:
        notes, sources = _sort_out(group)
        at_fault = (sources or notes)[0]
        try:
            clean_name(at_fault.path.stem)
            faults = {file: self._checks.fault(file) for file in sources}
            problems |= {_shown(file): why for file, why in faults.items() if why}
            usable = [file for file in sources if not faults[file]]
            if sources and not usable:
                return None
            for used, *spares in filter(None, (usable, notes)):
                why = f"{used.path.name} has the same name and is used. Rename or delete one."
                problems |= dict.fromkeys(map(_shown, spares), why)
            at_fault = (notes or usable)[0]
            details = read_details(notes[0].path) if notes else VoiceDetails()
            check_origin(details, has_source=bool(usable))
            name = clean_name((usable or notes)[0].path.stem)
        except VoiceError as error:
            problems[_shown(at_fault)] = str(error)
            return None
        return stored_voice(name, usable[0].path if usable else None, details)

    def _copy(self, source: Path | bytes, draft: Path, name: str) -> Path:
        """Check the copy, not the source: what is stored is then what was checked."""
        try:
            stream = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
        except OSError as error:
            raise VoiceError(f"Cannot read {source!s}: {error.strerror}.") from error
        with stream:
            block = stream.read(HEAD_BYTES)
            suffix = suffix_for(block, source.suffix if isinstance(source, Path) else "")
            copy = draft / f"{name}{suffix}"
            with copy.open("wb") as file:
                while block:
                    self._checks.limit(suffix, file.tell() + len(block))
                    file.write(block)
                    block = stream.read(2**20)
        self._checks.check(copy)
        return copy

    def _make_room(self, name: str, *, replace: bool) -> list[VoiceFile]:
        """The files that must go for a voice of this name."""
        groups = _by_voice(self._folder.files())
        old = groups.get(name_key(name), [])
        if old and not replace:
            raise VoiceError(
                f"The voice {name!r} exists already, as {_shown(old[0])}. "
                "Choose another name, or ask to replace it (--replace).",
                "name",
            )
        if not old and len(groups) >= MAX_VOICES:
            raise LimitError(f"The library is at its limit of {MAX_VOICES} voices. Remove one.")
        return old

    def _files_of(self, name: str) -> list[VoiceFile]:
        files = _by_voice(self._folder.files()).get(name_key(name))
        if not files:
            raise _not_stored(name)
        return files

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SettingsError(
                f"Cannot write to {self._folder.path}: {error.strerror}. "
                "Mend that, or choose another folder with --voices-dir."
            ) from error


def _by_voice(files: Sequence[VoiceFile]) -> dict[str, list[VoiceFile]]:
    groups: dict[str, list[VoiceFile]] = {}
    for file in files:
        groups.setdefault(name_key(file.path.stem), []).append(file)
    return groups


def _sort_out(group: Sequence[VoiceFile]) -> tuple[list[VoiceFile], list[VoiceFile]]:
    """A voice's TOML files and its sources, the best first."""
    # A recording serves every model, so it goes before a state; then the newest wins.
    files = sorted(group, key=lambda file: (file.suffix in state_formats(), -file.modified))
    notes = [file for file in files if file.suffix == DETAILS_SUFFIX]
    return notes, [file for file in files if file not in notes]


def _shown(file: VoiceFile) -> str:
    """The file's name, safe for a log line and for JSON."""
    return "".join(part if part.isprintable() else "?" for part in file.path.name)


def _not_stored(name: str) -> NotFoundError:
    return NotFoundError(
        f"You have no voice of your own named {name!r}. `voices list` shows them; "
        "a model's own voices cannot be changed.",
        "name",
    )
