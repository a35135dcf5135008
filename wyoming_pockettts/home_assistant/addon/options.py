"""The add-on's few options, and the settings that they stand for."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, SecretStr, ValidationError

from wyoming_pockettts.errors import SettingsError, first_fault
from wyoming_pockettts.settings.layers import Entry, Layer
from wyoming_pockettts.settings.sources import read_file
from wyoming_pockettts.settings.stored import STORABLE
from wyoming_pockettts.system.files import read_user_text
from wyoming_pockettts.system.languages import base_language

_LOGGER = logging.getLogger(__name__)

INGRESS_PEER = "172.30.32.2"
# By setting, the names that addon/translations/en.yaml gives the options.
_OPTION_NAMES = MappingProxyType(
    {
        "language": "Language",
        "voice": "Default voice",
        "model": "Model size",
        "speed": "Speed",
        "hf_token": "Hugging Face token",
        "api_key": "API key",
        "announcements": "Announcements",
        "debug": "Detailed log",
    }
)
_DECIDED = (
    *("data_dir", "zeroconf", "ha_url", "ha_token"),
    *("http_allow", "http_host", "http_without_key"),
)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The folders and ports that config.yaml asks the Supervisor for."""

    root: Path = Path("/")
    host: str = "0.0.0.0"  # noqa: S104
    wyoming_port: int = 10200
    ingress_port: int = 10201
    clip_port: int = 10202

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def shared(self) -> Path:
        return self.root / "share" / "pockettts"

    @property
    def settings_file(self) -> Path:
        """Not in /share: other add-ons write there, and a setting can name a program to run."""
        return self.root / "config" / "settings.toml"


class Options(BaseModel):
    """What the add-on's Configuration tab holds. Options of other versions are ignored."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    language: Literal[
        "English", "Dutch", "French", "German", "Italian", "Portuguese", "Spanish"
    ] = "English"
    voice: str | None = None
    model_size: Literal["auto", "tiny", "small", "medium", "standard", "large"] = "auto"
    speed: float = 1.0
    token: SecretStr | None = None
    api_key: SecretStr | None = None
    announcements: bool = True
    debug: bool = False

    @classmethod
    def read(cls, layout: Layout) -> Self:
        """Raises SettingsError, which never repeats a value."""
        try:
            return cls.model_validate_json(read_user_text(layout.data / "options.json"))
        except ValidationError as error:
            field, reason = first_fault(error)
            name = f"The option {field}" if field else "The options"
            raise SettingsError(
                f"{name}: {reason}.", "Save the add-on's configuration again."
            ) from None

    def model(self) -> str:
        """The Pocket model of this language that is nearest to the size, or `auto`."""
        # It brings in NumPy, which must wait for the check of the processor.
        from wyoming_pockettts.engines.registry import STANDARD, sizes_of

        sizes = {size.label: size.model for size in sizes_of(base_language(self.language))}
        if self.model_size == "auto":
            return "auto" if self.language == "English" else sizes[STANDARD]
        if self.model_size not in sizes:
            _LOGGER.warning("Only English has a %s model. Using the standard one.", self.model_size)
        return sizes.get(self.model_size, sizes[STANDARD])


def layers_for(options: Options, layout: Layout, home: tuple[str, SecretStr]) -> list[Layer]:
    """What the add-on needs, then the user's file, then the options.

    A fault in the file is passed over, as the house must go on speaking.
    `home` is Home Assistant's URL and token.
    """
    chosen = {
        "model": options.model(),
        "language": options.language,
        "voice": (options.voice or "").strip() or None,
        "speed": options.speed,
        "hf_token": (options.token and options.token.get_secret_value().strip()) or None,
        "debug": options.debug,
        "voices_dir": layout.shared / "voices",
        "chimes_dir": layout.shared / "chimes",
        "lexicon": layout.shared / "lexicon.txt",
    }
    fixed = {
        "data_dir": layout.data,
        "uri": f"tcp://{layout.host}:{layout.wyoming_port}",
        "zeroconf": False,  # With the Supervisor's offer, it would make two.
        # Home Assistant has checked the login, and passes on whatever name the browser used.
        "http": f"{layout.host}:{layout.ingress_port}",
        "http_allow": INGRESS_PEER,
        "http_host": "*",
        "http_without_key": True,
        "clip_address": f"{layout.host}:{layout.clip_port}",
        "ha_url": home[0],
        "ha_token": home[1],
        "announcements": options.announcements,
    } | ({} if options.announcements else {"mqtt": None})
    if key := options.api_key and options.api_key.get_secret_value().strip():
        fixed |= {"api_key": key, "http_allow": (), "http_trust": INGRESS_PEER}

    def admit(entry: Entry) -> None:
        if entry.name in fixed:
            raise SettingsError("The add-on decides that.", "Remove that line.")

    file = Layer("settings.toml", {}, lenient=True, admit=admit)
    try:
        if layout.settings_file.exists():
            file = replace(file, values=read_file(layout.settings_file))
    except SettingsError as error:
        file = replace(file, fault=error)
    option = "The option {}".format
    return [Layer("the add-on", fixed, option), file, Layer("the add-on's options", chosen, option)]


def in_addon(setting: str) -> str:
    """Where a setting is for the add-on's user."""
    if option := _OPTION_NAMES.get(setting):
        return f"The option is “{option}” on the add-on's Configuration tab."
    if setting in {"uri", "http", "clip_address"}:
        return "The ports are under Network on the add-on's Configuration tab."
    if setting in STORABLE:
        return "It is under Settings on the add-on's web page."
    if setting in _DECIDED:
        return ""
    return f"The setting is {setting} in the add-on's settings.toml."
