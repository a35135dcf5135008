"""What the cache holds of the user's voices. None of it may outlive its recording."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from wyoming_pockettts.engines.base import recording_digest
from wyoming_pockettts.engines.registry import FAMILIES
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.voices.store.folder import AUDIO_SUFFIXES, VoiceFile

_NO_FILE = "0"


def audio_prefix(file: Path | None) -> str:
    """How the names of a voice's cached sentences begin. Raises OSError."""
    return _prefix(VoiceFile.at(file, file.stat())) if file else f"{_NO_FILE}-"


def _prefix(file: VoiceFile) -> str:
    identity = b"%d %d %b" % (file.size, file.modified, os.fsencode(file.path.name))
    return f"{hashlib.sha256(identity).hexdigest()[:12]}-"


class DerivedFiles:
    """Blocks."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._digests: dict[VoiceFile, str] = {}

    def keep_only_those_of(self, files: Sequence[VoiceFile]) -> None:
        """Delete every other voice state, of any model, and every other sentence and clip."""
        prefixes = (audio_prefix(None), *map(_prefix, files))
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
