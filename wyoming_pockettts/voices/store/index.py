"""Which voices the folder holds. Reading it is quick, as new files are checked apart from that."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wyoming_pockettts.engines.registry import state_formats
from wyoming_pockettts.errors import BusyError, VoiceError
from wyoming_pockettts.voices.store.checks import VoiceChecks
from wyoming_pockettts.voices.store.details import (
    StoredVoice,
    VoiceDetails,
    check_origin,
    clean_name,
    inherit,
    name_key,
    read_details,
    stored_voice,
)
from wyoming_pockettts.voices.store.folder import DETAILS_SUFFIX, VoiceFile, VoiceFolder
from wyoming_pockettts.voices.store.names import OwnNames

MAX_VOICES = 500
_READ_ATTEMPTS = 3


class VoiceIndex:
    """Its methods block, and are thread-safe."""

    def __init__(
        self,
        folder: VoiceFolder,
        checks: VoiceChecks,
        names: OwnNames,
        presets: Callable[[], Collection[str]],
    ) -> None:
        self.problems: Mapping[str, VoiceError] = {}  # File name -> why it is left out.
        # The name in the folder of each voice that is listed under another, by its `name_key`.
        self.renamed: Mapping[str, str] = {}
        self.unchecked: Mapping[str, Sequence[VoiceFile]] = {}  # By the `name_key` of a voice.
        self.files: list[VoiceFile] | None = []  # None while the folder cannot be read.
        self.lock = threading.RLock()
        self._folder, self._checks, self._names, self._presets = folder, checks, names, presets
        self._voices: list[StoredVoice] = []
        self._by_path: dict[Path | None, VoiceFile] = {}
        self._outdated = True  # An empty folder is read once too, so that `names` learns of it.

    def file_at(self, path: Path | None) -> VoiceFile | None:
        """The file as the last reading found it. Does not block."""
        return self._by_path.get(path)

    def voices(self, *, unchecked: bool = False) -> list[StoredVoice]:
        """By name. One whose file has yet to be checked is left out, unless that is asked for."""
        with self.lock:
            problems = self.problems
            try:
                # Reading again until nothing moves keeps old details apart from a new recording.
                for _ in range(_READ_ATTEMPTS):
                    files = self._folder.files()
                    if files == self.files and not self._outdated:
                        break
                    self._outdated = False
                    self.files, problems = files, self._read(files)
            except (OSError, BusyError) as error:
                # A share that is away for a moment must not empty Home Assistant's menu.
                reason = error.cause if isinstance(error, BusyError) else f"{error.strerror}."
                away = VoiceError(f"The folder cannot be read: {reason}", "Make it readable.")
                problems, self.files = {str(self._folder.path): away}, None
            self.problems = problems
            return [v for v in self._voices if unchecked or name_key(v.name) not in self.unchecked]

    def snapshot(self) -> tuple[list[StoredVoice], list[str]]:
        """The voices, and the keys of those that were `unchecked` at that moment."""
        with self.lock:
            return self.voices(), list(self.unchecked)

    def check(self, keys: Iterable[str]) -> None:
        """Decode the files of these `unchecked` voices. The next reading shows the outcome."""
        for key in keys:
            for file in self.unchecked.get(key, ()):
                self._checks.judge(file)
                self._outdated = True

    def _read(self, files: Sequence[VoiceFile]) -> dict[str, VoiceError]:
        self._checks.load()
        found: list[StoredVoice] = []
        problems: dict[str, VoiceError] = {}
        unchecked: dict[Path | None, list[VoiceFile]] = {}
        # The oldest first, so that a flood of new files pushes no voice out.
        groups = by_voice(sorted(files, key=lambda file: file.changed))
        for group in groups.values():
            if len(found) == MAX_VOICES:
                problems[shown(group[0])] = VoiceError(
                    f"The limit is {MAX_VOICES} voices, so this and all newer ones are left out.",
                    "Remove some.",
                )
                break
            new = [file for file in sort_out(group)[1] if not self._checks.is_judged(file)]
            if voice := self._read_voice(group, problems):
                found.append(voice)
                if new:
                    unchecked[voice.source.file] = new
        presets = self._presets()
        names = self._names.assign(found, presets, groups)
        self._checks.save(files)
        self.renamed = {name_key(new): old for old, new in names.items() if new != old}
        voices = {name_key(names[v.name]): replace(v, name=names[v.name]) for v in found}
        voices = {key: inherit(voices[key], voices.values(), presets) for key in sorted(voices)}
        self._voices, self._by_path = list(voices.values()), {file.path: file for file in files}
        self.unchecked = {
            key: new
            for key, voice in voices.items()
            if (new := unchecked.get(voice.source.file, []))
        }
        return problems

    def _read_voice(
        self, group: list[VoiceFile], problems: dict[str, VoiceError]
    ) -> StoredVoice | None:
        notes, sources = sort_out(group)
        at_fault = (sources or notes)[0]
        try:
            clean_name(at_fault.path.stem)
            faults = {file: self._checks.fault(file) for file in sources}
            problems |= {shown(file): why for file, why in faults.items() if why}
            usable = [file for file in sources if not faults[file]]
            if sources and not usable:
                return None
            sound = [file for file in usable if self._checks.is_judged(file)]
            for used, *spares in filter(None, (sound, notes)):
                why = VoiceError(
                    f"{used.path.name} has the same name and is used.", "Rename or delete one."
                )
                problems |= dict.fromkeys(map(shown, spares), why)
            at_fault = (notes or usable)[0]
            details = read_details(notes[0].path) if notes else VoiceDetails()
            check_origin(details, has_source=bool(usable))
            name = clean_name((usable or notes)[0].path.stem)
        except VoiceError as error:
            problems[shown(at_fault)] = error.with_traceback(None)
            return None
        return stored_voice(name, usable[0].path if usable else None, details)


def by_voice(files: Sequence[VoiceFile]) -> dict[str, list[VoiceFile]]:
    """The files of each voice, by its `name_key`."""
    groups: dict[str, list[VoiceFile]] = {}
    for file in files:
        groups.setdefault(name_key(file.path.stem), []).append(file)
    return groups


def sort_out(group: Sequence[VoiceFile]) -> tuple[list[VoiceFile], list[VoiceFile]]:
    """A voice's TOML files and its sources, the best first."""
    # A recording serves every model, so it goes before a state; then the newest wins.
    files = sorted(group, key=lambda file: (file.suffix in state_formats(), -file.modified))
    notes = [file for file in files if file.suffix == DETAILS_SUFFIX]
    return notes, [file for file in files if file not in notes]


def shown(file: VoiceFile) -> str:
    """The file's name, safe for a log line and for JSON."""
    return "".join(part if part.isprintable() else "?" for part in file.path.name)
