"""The two layers that the server keeps itself: the Settings screen's, and the default voice."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.layers import Entry, Layer, Values, entries_of, form_of
from wyoming_pockettts.system.stored import StoredFile

SCREEN = "the Settings screen"
MAX_ENTRIES = 200
MAX_FILE_BYTES = 2**17
# Whoever opens the page or a backup may set these: none names a file, a port of ours or a secret.
STORABLE = (
    "extra_model",
    "target",
    "quiet_hours",
    "quiet_entity",
    "quiet_room",
    "quiet_mode",
    "quiet_volume",
    "alarm_volume",
    "speaker_volume",
    "speaker_lead_in",
    "room_speaker",
    "use_speaker",
    "find_targets",
    "listener",
)


def stored_file(settings: Settings) -> Path:
    """In the data folder, so that it needs no setting of its own."""
    return settings.data_dir / "settings.json"


def read_stored(path: Path) -> Values:
    """Raises SettingsError."""
    return StoredFile(path).read(_parse) or {}


def parse_stored(text: str, source: str) -> Values:
    """Raises SettingsError."""
    return StoredFile(Path(source)).parse(text.encode(), _parse)


def format_stored(values: Values) -> bytes:
    """Raises SettingsError if they are past the limits."""
    content = StoredFile(Path()).format({"settings": values})
    if len(content) > MAX_FILE_BYTES or len(list(entries_of(values))) > MAX_ENTRIES:
        raise SettingsError(
            f"The stored settings may have {MAX_ENTRIES} entries in {MAX_FILE_BYTES // 1024} KiB.",
            "Remove some.",
        )
    return content


def write_stored(path: Path, values: Values) -> None:
    """A damaged file is kept beside the new one. Raises SettingsError or OSError."""
    StoredFile(path).write({"settings": values}, _parse)


def patched(values: Values, changes: Mapping[str, Any]) -> Values:
    """None removes a setting, or a key of a table. Other keys of the table stay."""
    result = dict(values)
    for name, change in changes.items():
        result[name] = change
        if isinstance(change, dict):
            old = values.get(name)
            table = (old if isinstance(old, dict) else {}) | change
            result[name] = {key: value for key, value in table.items() if value is not None}
    return {name: value for name, value in result.items() if value not in (None, {}, [])}


def screen_layer(values: Values, fault: SettingsError | None = None) -> Layer:
    """What was given at start wins over it, and tables and lists hold the items of both."""
    return Layer(SCREEN, values, _in_words, lenient=True, adds=True, admit=_admit, fault=fault)


def read_voice(given: Settings) -> str | None:
    """The default voice chosen on the page or by MQTT. It holds until `voice` is given anew."""
    with suppress(SettingsError):
        choice = _voice_file(given).read(lambda fields: (str(fields["voice"]), fields["setting"]))
        if choice and choice[1] == given.voice:
            return choice[0]
    return None


def write_voice(given: Settings, voice: str | None) -> None:
    """Raises SettingsError or OSError."""
    if voice is None:
        _voice_file(given).path.unlink(missing_ok=True)
    else:
        _voice_file(given).write({"voice": voice, "setting": given.voice})


def _voice_file(given: Settings) -> StoredFile:
    return StoredFile(given.data_dir / "default-voice.json")


def _parse(fields: Values) -> Values:
    values = dict(fields["settings"])
    format_stored(values)
    return values


def _in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _admit(entry: Entry) -> None:
    text = str(entry.value).strip()
    if entry.name not in STORABLE:
        raise SettingsError(f"{entry.name[:80]} cannot be set on the Settings screen.")
    if entry.form is not form_of(entry.name):
        raise SettingsError(f"{_in_words(entry.name)}: the value has the wrong form.")
    if entry.name == "target" and text.startswith("command:"):
        raise SettingsError("A target that runs a program can be given only at start.")
    if entry.name == "extra_model" and _is_path(text):
        raise SettingsError("A model in a folder can be given only at start.")


def _is_path(text: str) -> bool:
    """A relative path looks like a repository, and would be tried first."""
    relative = "/" in text and os.path.exists(text)  # noqa: PTH110 (never raises)
    return relative or text.startswith(("/", "~", ".")) or ".." in text
