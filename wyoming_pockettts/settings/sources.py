"""Gathers settings from flags, then `POCKETTTS_*` variables, then a TOML file."""

import difflib
import logging
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_origin

from pydantic import ValidationError

from wyoming_pockettts.errors import SettingsError, first_fault
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.upgrade import convert_to_utf8
from wyoming_pockettts.system.files import expand_home, read_user_text

_LOGGER = logging.getLogger(__name__)

PREFIX = "POCKETTTS_"
FILE_VERSION = 1


def load_settings(
    flags: Mapping[str, Any], environment: Mapping[str, str], config: Path | None = None
) -> Settings:
    """Raises SettingsError, naming the setting and where it came from."""
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    if config is None and (named := environment.get(f"{PREFIX}CONFIG")):
        config = Path(named)
    for name, value in (read_file(expand_home(config)) if config else {}).items():
        values[name], origins[name] = value, f"{name} in {config}"
    for name, value in _read_environment(environment).items():
        values[name], origins[name] = value, f"{PREFIX}{name.upper()}"
    for name, value in flags.items():
        values[name], origins[name] = value, f"--{name.replace('_', '-')}"
    return make_settings(values, origins)


def make_settings(values: Mapping[str, Any], origins: Mapping[str, str]) -> Settings:
    """Check the values. An error never repeats one, as it may be a secret."""
    shaped = {name: _shape(name, value, origins.get(name, name)) for name, value in values.items()}
    try:
        return Settings(**shaped)
    except ValidationError as error:
        field, reason = first_fault(error)
        name = field if field in values else field.partition(".")[0]
        if name and name not in Settings.model_fields:
            reason = f"there is no such setting{_suggest(name)}"
        raise SettingsError(f"{origins.get(name, name) or 'Settings'}: {reason}.") from None


def _shape(name: str, value: Any, origin: str) -> Any:
    """Let one value stand for a list, and NAME=VALUE items for a table."""
    field = Settings.model_fields.get(name)
    container = get_origin(field.annotation) if field else None
    if container in {tuple, dict} and isinstance(value, str | Path):
        value = [str(value)]
    if container is dict and isinstance(value, list | tuple):
        if not all(isinstance(item, str) and "=" in item for item in value):
            raise SettingsError(f"{origin}: write each one as NAME=VALUE.")
        return {key.strip(): rest.strip() for key, _, rest in (i.partition("=") for i in value)}
    return value


def _read_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for variable, value in environment.items():
        name = variable.removeprefix(PREFIX).lower()
        if not variable.startswith(PREFIX) or name == "config" or not value.strip():
            continue
        # Kubernetes makes variables like these for a service of our name, so this is no error.
        if (field := Settings.model_fields.get(name)) is None:
            _LOGGER.warning("Ignoring %s: there is no such setting%s.", variable, _suggest(name))
        elif get_origin(field.annotation) is tuple:
            values[name] = [item.strip() for item in value.split(",") if item.strip()]
        elif get_origin(field.annotation) is dict:
            values[name] = re.split(r"[,;\n]\s*(?=[\w-]+=)", value.strip())
        else:
            values[name] = value.strip()
    return values


def read_file(path: Path) -> dict[str, Any]:
    """The values of a TOML file, unchecked. Raises SettingsError."""
    convert_to_utf8(path)
    # Lines copied from a web page have no-break spaces. Those in a quoted value stay.
    text = re.sub(r"""(?m)^[^"'\n]+""", lambda m: m[0].replace("\xa0", " "), read_user_text(path))
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(
            f"{path} is not valid TOML: {error}.", 'Write lines like voice = "alba" or speed = 1.1.'
        ) from error
    values = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if str(values.pop("version", FILE_VERSION)) != str(FILE_VERSION):
        raise SettingsError(f"{path} is not of version {FILE_VERSION}.", "Upgrade this program.")
    return values


def _suggest(name: str) -> str:
    close = difflib.get_close_matches(name, Settings.model_fields, n=1)
    return f" (did you mean {close[0]}?)" if close else ""
