"""The default voice that was chosen on the page or by MQTT."""

import json
from collections.abc import Collection
from contextlib import suppress

from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import write_atomically
from wyoming_pockettts.voices.store.details import name_key

FORMAT_VERSION = 1


class DefaultChoice:
    """Blocks. A choice holds until the `voice` setting is changed."""

    def __init__(self, settings: Settings) -> None:
        self._file = settings.data_dir / "default-voice.json"
        self._setting = settings.voice

    def read(self) -> str | None:
        voice, setting = self._stored()
        return voice if setting == self._setting else None

    def write(self, voice: str) -> None:
        choice = {"version": FORMAT_VERSION, "voice": voice, "setting": self._setting}
        write_atomically(self._file, json.dumps(choice).encode())

    def withdraw(self, voice: str, *, unless: Collection[str]) -> None:
        """Undo the choice if it is of this voice, unless the name still means a preset."""
        chosen = (self._stored()[0] or "").partition("@")[0]
        if name_key(chosen) == name_key(voice) and chosen not in unless:
            self._file.unlink(missing_ok=True)

    def _stored(self) -> tuple[str | None, object]:
        with suppress(OSError, ValueError, LookupError, TypeError):
            choice = json.loads(self._file.read_bytes())
            if choice["version"] == FORMAT_VERSION:
                return str(choice["voice"]), choice["setting"]
        return None, None
