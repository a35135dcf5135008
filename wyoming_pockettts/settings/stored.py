"""The file of the Settings screen, and how it combines with the settings given at start."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.sources import make_settings
from wyoming_pockettts.system.files import read_user_text, write_atomically

FORMAT_VERSION = 1
MAX_ENTRIES = 200
MAX_FILE_BYTES = 2**17
# Whoever opens the page or a backup may set these: none names a file, a port of ours or a secret.
STORABLE = (
    "extra_model",
    "target",
    "quiet_hours",
    "quiet_mode",
    "quiet_volume",
    "alarm_volume",
    "speaker_volume",
    "speaker_lead_in",
    "room_speaker",
    "find_targets",
    "listener",
)

Values = dict[str, Any]
Check = Callable[[Settings], object]


class DamagedError(SettingsError):
    """No release could read these stored settings."""


@dataclass(frozen=True)
class Entry:
    """What is used or left out as one: a plain setting, or one item of a table or list."""

    name: str
    key: str | None
    value: Any
    form: type | None = None  # Of the setting that it is an item of.


@dataclass(frozen=True)
class Combined:
    """The settings in force, and why each stored entry that is not among them is left out."""

    settings: Settings
    left_out: list[tuple[Entry, str]]


def stored_file(settings: Settings) -> Path:
    """In the data folder, so that it needs no setting of its own."""
    return settings.data_dir / "settings.json"


def read_stored(path: Path) -> Values:
    """Raises SettingsError."""
    if not path.is_file():
        return {}
    try:
        text = read_user_text(path)
    except SettingsError as error:
        if isinstance(error.__cause__, OSError):
            raise
        text = ""  # A power cut can leave a file full of zeros.
    return parse_stored(text, str(path))


def parse_stored(text: str, source: str) -> Values:
    """Raises SettingsError."""
    try:
        content = json.loads(text)
        if content["version"] != FORMAT_VERSION:
            raise SettingsError(
                f"{source} is not of version {FORMAT_VERSION}.", "Upgrade this program."
            )
        values = dict(content["settings"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise DamagedError(f"{source} is damaged.") from None
    format_stored(values)
    return values


def format_stored(values: Values) -> bytes:
    """Raises SettingsError if they are past the limits."""
    content = json.dumps({"version": FORMAT_VERSION, "settings": values}, indent=2).encode()
    if len(content) > MAX_FILE_BYTES or len(list(_entries(values))) > MAX_ENTRIES:
        raise SettingsError(
            f"The stored settings may have {MAX_ENTRIES} entries in {MAX_FILE_BYTES // 1024} KiB.",
            "Remove some.",
        )
    return content


def write_stored(path: Path, values: Values) -> None:
    """A damaged file is kept beside the new one. Raises SettingsError or OSError."""
    try:
        read_stored(path)
    except DamagedError:
        path.replace(path.with_suffix(".json.damaged"))
    write_atomically(path, format_stored(values))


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


def combine(given: Settings, values: Values, check: Check) -> Combined:
    """Use all entries that `check` lets pass, so that a bad one never stops the server. Blocks."""
    waiting = list(_entries(values))
    try:
        return Combined(_with_entries(given, waiting, check), [])
    except SettingsError:
        pass
    settings, used = given, list[Entry]()
    while True:  # Again while that helps: a group may come before its members.
        left_out = []
        for entry in waiting:
            try:
                settings = _with_entries(given, [*used, entry], check)
                used.append(entry)
            except SettingsError as error:
                left_out.append((entry, str(error)))
        if len(left_out) == len(waiting):
            return Combined(settings, left_out)
        waiting = [entry for entry, _ in left_out]


def _entries(values: Values) -> Iterator[Entry]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from (Entry(name, key, item, dict) for key, item in value.items())
        elif isinstance(value, list):
            yield from (Entry(name, str(item), item, tuple) for item in value)
        else:
            yield Entry(name, None, value)


def _with_entries(given: Settings, entries: list[Entry], check: Check) -> Settings:
    """What was given wins. Tables and lists hold the items of both."""
    if not entries:
        return given
    values = {name: getattr(given, name) for name in given.model_fields_set}
    for entry in entries:
        _check_storable(entry)
        held = values.get(entry.name, getattr(given, entry.name))
        if entry.form is not (type(held) if isinstance(held, dict | tuple) else None):
            raise SettingsError(f"{entry.name}: the value has the wrong form.")
        if isinstance(held, dict):
            values[entry.name] = held | {entry.key: held.get(entry.key, entry.value)}
        elif isinstance(held, tuple):
            values[entry.name] = held if entry.value in held else (*held, entry.value)
        else:
            values.setdefault(entry.name, entry.value)
    settings = make_settings(values, {})
    check(settings)
    return settings


def _check_storable(entry: Entry) -> None:
    text = str(entry.value).strip()
    if entry.name not in STORABLE:
        raise SettingsError(f"{entry.name[:80]} cannot be set on the Settings screen.")
    if entry.name == "target" and text.startswith("command:"):
        raise SettingsError("A target that runs a program can be given only at start.")
    if entry.name == "extra_model" and _is_path(text):
        raise SettingsError("A model in a folder can be given only at start.")


def _is_path(text: str) -> bool:
    """A relative path looks like a repository, and would be tried first."""
    relative = "/" in text and os.path.exists(text)  # noqa: PTH110 (never raises)
    return relative or text.startswith(("/", "~", ".")) or ".." in text
