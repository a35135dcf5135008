"""Gathers settings from flags, then `POCKETTTS_*` variables, then a TOML file."""

import logging
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wyoming_pockettts.errors import SettingsError, flag_of
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.layers import Layer, form_of, merge, suggestion
from wyoming_pockettts.system.files import expand_home, read_user_text

_LOGGER = logging.getLogger(__name__)

PREFIX = "POCKETTTS_"
FILE_VERSION = 1


def load_settings(
    flags: Mapping[str, Any], environment: Mapping[str, str], config: Path | None = None
) -> Settings:
    """Raises SettingsError, naming the setting and where it came from."""
    layers = [
        Layer("the start command", flags, flag_of),
        Layer("a variable", _read_environment(environment), lambda name: PREFIX + name.upper()),
    ]
    if file := config or environment.get(f"{PREFIX}CONFIG"):
        values = read_file(expand_home(Path(file)))
        layers.append(Layer(str(file), values, lambda name: f"{name} in {file}"))
    return merge(layers).settings


def make_settings(values: Mapping[str, Any]) -> Settings:
    """Settings by name, as a program gives them. Raises SettingsError."""
    return merge([Layer("the program", values)]).settings


def _read_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for variable, value in environment.items():
        name = variable.removeprefix(PREFIX).lower()
        if not variable.startswith(PREFIX) or name == "config" or not value.strip():
            continue
        # Kubernetes makes variables like these for a service of our name, so this is no error.
        if name not in Settings.model_fields:
            _LOGGER.warning("Ignoring %s: there is no such setting%s.", variable, suggestion(name))
        elif form_of(name) is tuple:
            values[name] = [item.strip() for item in value.split(",") if item.strip()]
        elif form_of(name) is dict:
            values[name] = re.split(r"[,;\n]\s*(?=[\w-]+=)", value.strip())
        else:
            values[name] = value.strip()
    return values


def read_file(path: Path) -> dict[str, Any]:
    """The values of a TOML file, unchecked. Raises SettingsError."""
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
