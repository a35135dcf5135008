"""The add-on's few options, and the settings that they stand for."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, SecretStr, ValidationError

from wyoming_pockettts.errors import SettingsError, first_fault
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.live import StartNotes
from wyoming_pockettts.settings.sources import make_settings, read_file
from wyoming_pockettts.system.files import read_user_text
from wyoming_pockettts.system.languages import base_language

_LOGGER = logging.getLogger(__name__)

INGRESS_PEER = "172.30.32.2"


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
        from wyoming_pockettts.engines.pocket.sizes import STANDARD, sizes_of

        sizes = {size.label: size.model for size in sizes_of(base_language(self.language))}
        if self.model_size == "auto":
            return "auto" if self.language == "English" else sizes[STANDARD]
        if self.model_size not in sizes:
            _LOGGER.warning("Only English has a %s model. Using the standard one.", self.model_size)
        return sizes.get(self.model_size, sizes[STANDARD])


def settings_for(
    options: Options, layout: Layout, home: tuple[str, SecretStr]
) -> tuple[Settings, StartNotes]:
    """The options, then the user's file, then what the add-on needs. Raises SettingsError.

    A fault in the file is noted and passed over, as the house must go on speaking.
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
        "ha_url": home[0] if options.announcements else None,
        "ha_token": home[1] if options.announcements else None,
    } | ({} if options.announcements else {"mqtt": None})
    if key := options.api_key and options.api_key.get_secret_value().strip():
        fixed |= {"api_key": key, "http_allow": (), "http_trust": INGRESS_PEER}
    origins = {name: f"The option {name}" for name in (*chosen, "api_key")}
    settings = make_settings(chosen | fixed, origins)
    written: dict[str, Any] = {}
    problems = []
    try:
        written = read_file(layout.settings_file) if layout.settings_file.exists() else {}
    except SettingsError as error:
        problems.append(f"None of settings.toml is used. {error}")
    for name in sorted(written.keys() & fixed.keys()):
        problems.append(f"Ignoring {name} in settings.toml: the add-on decides that.")
        del written[name]
    if written:
        written, refused = _usable(written, chosen | fixed)
        settings = make_settings(chosen | written | fixed, origins)
        problems += refused
    for problem in problems:
        _LOGGER.warning("%s", problem)
    sources = dict.fromkeys(chosen, "the add-on's options") | dict.fromkeys(
        written, "settings.toml"
    )
    return settings, StartNotes(sources, tuple(problems))


def _usable(written: dict[str, Any], base: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The part of the user's file that the server starts with, and what is wrong with the rest."""
    if _fault(base | written) is None:
        return written, []
    usable: dict[str, Any] = {}
    problems = []
    for name, value in written.items():
        if fault := _fault(base | usable | {name: value}):
            problems.append(f"Ignoring {name} in settings.toml: {fault.removeprefix(f'{name}: ')}")
        else:
            usable[name] = value
    return usable, problems


def _fault(values: dict[str, Any]) -> str | None:
    from wyoming_pockettts.validation import check_settings, refusals

    try:
        # The Supervisor has not been asked for its broker yet.
        settings = make_settings({"mqtt": "mqtts://broker"} | values, {})
        check_settings(settings)
    except SettingsError as error:
        return str(error)
    return next((str(why) for subject, why in refusals(settings) if subject != "data folder"), None)
