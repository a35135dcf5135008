"""The voice library: the user's own voices, as files in a folder that they may edit."""

import dataclasses
import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wyoming_pockettts.audio.decoding import AUDIO_SUFFIXES
from wyoming_pockettts.engines.base import recording_digest
from wyoming_pockettts.engines.registry import FAMILIES, published_presets
from wyoming_pockettts.errors import BusyError, LimitError, NotFoundError, SettingsError, VoiceError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.voices.store.checks import HEAD_BYTES, VoiceChecks, suffix_for
from wyoming_pockettts.voices.store.details import (
    StoredVoice,
    VoiceDetails,
    check_origin,
    clean_name,
    format_details,
    inherit,
    name_key,
    read_details,
    stored_voice,
)
from wyoming_pockettts.voices.store.folder import (
    DETAILS_SUFFIX,
    VoiceFile,
    VoiceFolder,
    audio_prefix,
)
from wyoming_pockettts.voices.store.index import MAX_VOICES, VoiceIndex, by_voice, shown, sort_out
from wyoming_pockettts.voices.store.names import OwnNames, other_name, restyles_preset

__all__ = ["MAX_VOICES", "StoredVoice", "VoiceDetails", "VoiceLibrary"]

_SCAN_ATTEMPTS = 3
# The details that say who speaks, and so go with a source that is replaced.
_OF_THE_SOURCE = {"base", "design", "transcript"}

Vet = Callable[[StoredVoice], object]


class VoiceLibrary:
    """Everything here blocks, and is safe from any thread and beside another process."""

    def __init__(
        self, settings: Settings, presets: Callable[[], Collection[str]] = published_presets
    ) -> None:
        """`presets` gives the names of the models' own voices."""
        self._folder = VoiceFolder(settings.voices_folder)
        self._checks = VoiceChecks(settings)
        self._derived = _DerivedFiles(settings)
        self._presets = presets
        self._names = OwnNames(settings)
        self.index = VoiceIndex(self._folder, self._checks, self._names, presets)

    @property
    def problems(self) -> Mapping[str, VoiceError]:
        """Why each file is left out, by its name. Does not block."""
        return self.index.problems

    def scan(self) -> list[StoredVoice]:
        """The voices, by name, once every new and changed recording has been decoded."""
        voices = self.index.voices()
        for _ in range(_SCAN_ATTEMPTS):
            if self.index.unchecked:
                self.index.check(self.index.unchecked)
                voices = self.index.voices()
        return voices

    def add(  # noqa: PLR0913
        self,
        name: str,
        source: Path | bytes | None,
        details: VoiceDetails,
        *,
        replace: bool = False,
        check_speech: bool = True,
        vet: Vet | None = None,
    ) -> StoredVoice:
        """Store a copy of a recording or state, or with no source a restyled or designed voice.

        A voice that is replaced keeps the details that are not given. `vet` sees the voice before
        it is stored, and may raise. After an error nothing has changed.
        """
        name = clean_name(name)
        check_origin(details, has_source=source is not None)
        with self._writing(), self._folder.drafting() as draft:
            # Before the slow part, and again after it.
            details = _with_old_details(details, self._make_room(name, details, replace=replace))
            copy = None if source is None else self._copy(source, draft, name)
            warnings = self._checks.listen(copy) if copy and check_speech else []
            if vet is not None:
                vet(self._inherit(stored_voice(name, copy, details)))
            (draft / f"{name}{DETAILS_SUFFIX}").write_bytes(format_details(details))
            with self.index.lock, self._folder.locked():
                old = self._make_room(name, details, replace=replace)
                self._folder.commit(draft, drop=old)
                if copy is not None:
                    path = self._folder.path / copy.name
                    self._checks.note(VoiceFile.at(path, path.stat()), None)
        if old:
            self.forget_the_departed()
        return dataclasses.replace(self.get(name), warnings=tuple(warnings))

    def free_name(self, name: str) -> str:
        """`name` if a stored voice may have it, and else one that is like it."""
        with self.index.lock:
            self.index.voices()
            is_free = name not in self._presets() or name in self._names
        return name if is_free else other_name(name)

    def hold_names(self, names: Collection[str]) -> None:
        """Let voices that are about to be restored hide the presets of these names."""
        with self.index.lock:
            self._names.hold(names)

    def displaced(self) -> list[str]:
        """The names in the folder whose voices are called otherwise, as a preset has them."""
        with self.index.lock:
            self.index.voices()
            return sorted(self.index.renamed.values())

    def require(self, name: str) -> None:
        """Raise NotFoundError unless there are files of such a voice, usable or not."""
        self.index.voices()
        with self._writing():
            self._files_of(clean_name(name))

    def would_replace(self, name: str, details: VoiceDetails, *, replace: bool) -> bool:
        """Whether `add` would replace a voice. Raises what it would for this name, but at once."""
        with self._writing():
            return bool(self._make_room(clean_name(name), details, replace=replace))

    def update(self, name: str, details: VoiceDetails, *, vet: Vet | None = None) -> StoredVoice:
        """Change the details that were given. One that is given as None is cleared."""
        name = clean_name(name)
        voices, is_preset = self.index.voices(unchecked=True), self.free_name(name) != name
        with self._writing(), self._folder.drafting() as draft, self._folder.locked():
            notes, sources = sort_out(self._files_of(name))
            old = read_details(notes[0].path).given() if notes else {}
            new = VoiceDetails.parse(old | details.model_dump(exclude_unset=True))
            if is_preset and not restyles_preset(name, new):
                raise VoiceError(
                    f"{name!r} is the name of a voice that comes with a model.",
                    "Make a variant under another name.",
                    field="base",
                )
            check_origin(new, has_source=bool(sources))
            if vet is not None:
                voice = stored_voice(name, sources[0].path if sources else None, new)
                vet(inherit(voice, voices, self._presets()))
            stem = (notes or sources)[0].path.stem
            (draft / f"{stem}{DETAILS_SUFFIX}").write_bytes(format_details(new))
            self._folder.commit(draft, drop=notes[:1])
        return self.get(name)

    def remove(self, name: str) -> None:
        """Delete a voice, usable or not, and all that was derived from it. Raises NotFoundError."""
        self.require(name := clean_name(name))
        users = [
            voice.name
            for voice in self.index.voices(unchecked=True)
            if name_key(voice.details.base or "") == name_key(name) != name_key(voice.name)
            and name_key(voice.source.preset or "") != name_key(name)
        ]
        if users:
            raise VoiceError(
                f"{name!r} is the base of {', '.join(map(repr, users))}.",
                "Remove that first.",
                field="name",
            )
        with self._writing(), self._folder.drafting() as draft, self._folder.locked():
            self._folder.commit(draft, drop=self._files_of(name))
        with self.index.lock:
            self._names.release(name)
        self.forget_the_departed()

    def forget_the_departed(self) -> None:
        """Delete the states and cached audio of recordings that are no longer in the folder."""
        with suppress(OSError, BusyError):
            self._derived.keep_only_those_of(self._folder.files())

    def get(self, name: str) -> StoredVoice:
        """One voice. Raises NotFoundError, or VoiceError with the reason that it is left out."""
        self.index.voices()
        self.index.check([name_key(name)])
        for voice in self.index.voices():
            if name_key(voice.name) == name_key(name):
                return voice
        raise self.fault_of(name) or _not_stored(name)

    def fault_of(self, name: str) -> VoiceError | None:
        """Why the last scan left a voice out, if it did. Does not block."""
        for file_name, why in self.problems.items():
            if name and name_key(Path(file_name).stem) == name_key(name):
                cause = f"{file_name} cannot be used. {why.cause}"
                return VoiceError(cause, why.cure, setting=why.setting, field="voice")
        return None

    def _inherit(self, voice: StoredVoice) -> StoredVoice:
        return inherit(voice, self.index.voices(unchecked=True), self._presets())

    def _copy(self, source: Path | bytes, draft: Path, name: str) -> Path:
        """Check the copy, not the source: what is stored is then what was checked."""
        try:
            stream = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
        except OSError as error:
            raise VoiceError(
                f"Cannot read {source!s}: {error.strerror}.", "Check its path."
            ) from error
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

    def _make_room(self, name: str, details: VoiceDetails, *, replace: bool) -> list[VoiceFile]:
        """The files that must go for a voice of this name."""
        if self.free_name(name) != name and not restyles_preset(name, details):
            raise VoiceError(
                f"{name!r} is the name of a voice that comes with a model.",
                f"Choose another name, such as {other_name(name)!r}.",
                field="name",
            )
        groups = by_voice(self._folder.files())
        old = groups.get(self._key_in_folder(name), [])
        if old and self._means_preset(name, old):
            raise VoiceError(
                f"{name!r} is too like your voice {old[0].path.stem!r}.",
                "Choose another name.",
                field="name",
            )
        if old and not replace:
            raise VoiceError(
                f"The voice {name!r} exists already, as {shown(old[0])}.",
                "Choose another name, or ask to replace it.",
                field="name",
            )
        if not old and len(groups) >= MAX_VOICES:
            raise LimitError(f"The library is at its limit of {MAX_VOICES} voices.", "Remove one.")
        return old

    def _files_of(self, name: str) -> list[VoiceFile]:
        files = by_voice(self._folder.files()).get(self._key_in_folder(name))
        if not files or self._means_preset(name, files):
            raise _not_stored(name)
        return files

    def _key_in_folder(self, name: str) -> str:
        return name_key(self.index.renamed.get(name_key(name), name))

    def _means_preset(self, name: str, files: list[VoiceFile]) -> bool:
        """What is done to the preset alba must not reach the user's Alba, or alba (own)."""
        if name in self.index.renamed.values():
            return True
        return name in self._presets() and all(file.path.stem != name for file in files)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SettingsError(
                f"Cannot write to {self._folder.path}: {error.strerror}.",
                "Mend that, or choose another folder.",
                setting="voices_dir",
            ) from error


def _with_old_details(details: VoiceDetails, old: list[VoiceFile]) -> VoiceDetails:
    if notes := sort_out(old)[0]:
        with suppress(VoiceError):  # Replacing a voice is also a cure for a broken one.
            kept = read_details(notes[0].path).model_dump(exclude=_OF_THE_SOURCE)
            return VoiceDetails(**kept | details.model_dump(exclude_unset=True))
    return details


def _not_stored(name: str) -> NotFoundError:
    return NotFoundError(
        f"You have no voice of your own named {name!r}.",
        "Choose one from the list of voices. Those that come with a model cannot be changed.",
        field="name",
    )


class _DerivedFiles:
    """What the cache holds of the user's voices. None of it may outlive its recording."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._digests: dict[VoiceFile, str] = {}

    def keep_only_those_of(self, files: Sequence[VoiceFile]) -> None:
        """Delete every other voice state, of any model, and every other sentence and clip."""
        prefixes = (audio_prefix(None), *map(audio_prefix, files))
        cache = self._settings.cache_folder
        audio = [*cache.glob("*/*.pcm"), *cache.glob("*/clips/*.wav")]
        unwanted = [path for path in audio if not path.name.startswith(prefixes)]
        finders = [family.derived_states for family in FAMILIES if family.derived_states]
        if states := [path for find in finders for path in find(self._settings)]:
            digests = self._digests_of(files)
            unwanted += [path for path in states if path.stem not in digests]
        for path in unwanted:
            with suppress(OSError):
                path.unlink()

    def _digests_of(self, files: Sequence[VoiceFile]) -> set[str]:
        known, digests = self._digests, {}
        for file in files:
            if file.suffix in AUDIO_SUFFIXES:
                with suppress(OSError):
                    digests[file] = known.get(file) or recording_digest(file.path)
        self._digests = digests
        return set(digests.values())
