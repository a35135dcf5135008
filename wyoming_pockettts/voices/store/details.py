"""A voice's name and details, and the `<name>.toml` file that holds them."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from wyoming_pockettts.errors import SettingsError, VoiceError, first_fault
from wyoming_pockettts.settings.speech import MAX_SPEED, MAX_TEMPERATURE, MAX_VOLUME, MIN_SPEED
from wyoming_pockettts.system.files import read_user_text
from wyoming_pockettts.system.languages import language_tag

FORMAT_VERSION = 1
MAX_NAME_CHARS = 100
HIDDEN_PREFIXES = (".", "~")
_MAX_NAME_BYTES = 240  # A file name has 255, and the longest suffix takes 12.
_JOINERS = "\u200c\u200d"  # Invisible, but Persian words and some emoji need them.
_LANGUAGE = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{2}|\d{3}))?", re.IGNORECASE | re.ASCII)


def clean_name(name: str) -> str:
    """The stored form of a voice's name. Raises VoiceError for one that could be a path."""
    name = unicodedata.normalize("NFC", name).strip()
    if not name:
        fault = "be empty"
    elif "/" in name or "\\" in name:
        fault = "contain a slash"
    elif name.startswith(HIDDEN_PREFIXES):
        fault = "start with a dot or a tilde, as hidden and temporary files do"
    elif "@" in name:
        fault = "contain @, which marks a model in voice@model"
    elif any(_is_control(character) for character in name):
        fault = "contain control characters or broken text"
    elif len(name) > MAX_NAME_CHARS or len(name.encode()) > _MAX_NAME_BYTES:
        fault = f"be longer than {MAX_NAME_CHARS} characters or {_MAX_NAME_BYTES} bytes"
    else:
        return name
    shown = name if len(name) <= 40 else f"{name[:40]}..."
    raise VoiceError(
        f"A voice's name cannot {fault}: {shown!r}.", "Choose another name.", field="name"
    )


def name_key(name: str) -> str:
    """What two names share if some file system would take them for the same."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def _is_control(character: str) -> bool:
    category = unicodedata.category(character)
    return category in {"Cc", "Cf", "Cs", "Zl", "Zp"} and character not in _JOINERS


def _plain_spaces(text: str) -> str:
    """Text copied from a web page has no-break spaces, which look like any other."""
    return text.replace("\xa0", " ")


class VoiceDetails(BaseModel):
    """What is known of a voice, and its own defaults. Use `parse` for outside data."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    language: str | None = Field(default=None, description="The language it speaks, such as de.")
    description: str | None = Field(
        default=None, max_length=200, description="What Home Assistant's menu shows."
    )
    licence: str | None = Field(
        default=None, max_length=200, description="The terms under which it may be used."
    )
    model: str | None = Field(default=None, max_length=500, description="The model that speaks it.")
    base: str | None = Field(
        default=None, max_length=200, description="Another voice, which this one restyles."
    )
    design: str | None = Field(
        default=None, max_length=2000, description="A description for a model that designs voices."
    )
    transcript: str | None = Field(
        default=None,
        max_length=10_000,
        description="What the recording says, for models that use it.",
    )
    instructions: str | None = Field(
        default=None, max_length=2000, description="A speaking style, for models that follow one."
    )
    speed: float | None = Field(
        default=None, ge=MIN_SPEED, le=MAX_SPEED, description="Its speed, at the same pitch."
    )
    volume: float | None = Field(
        default=None, ge=0, le=MAX_VOLUME, description="Its volume, as a factor."
    )
    temperature: float | None = Field(
        default=None, ge=0, le=MAX_TEMPERATURE, description="How much its delivery varies."
    )

    @field_validator("*", mode="before")
    @classmethod
    def _tidy(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("true and false have no meaning here")  # noqa: TRY004
        if isinstance(value, str):
            text = _plain_spaces(unicodedata.normalize("NFC", value)).strip()
            return text or None  # A form's empty field.
        return value

    @field_validator("language")
    @classmethod
    def _check_language(cls, language: str | None) -> str | None:
        if language is None:
            return None
        if not (match := _LANGUAGE.fullmatch(language_tag(language))):
            raise ValueError("use a language code, such as en, de or pt-BR")
        return f"{match[1].lower()}-{match[2].upper()}" if match[2] else match[1].lower()

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check outside data. Raises VoiceError, which names the field."""
        for key in values:
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key, cls.model_fields, n=1)
                cure = (
                    f"Did you mean {close[0]}?" if close else f"Use {', '.join(cls.model_fields)}."
                )
                raise VoiceError(
                    f"A voice has no detail named {key[:40]!r}. {cure}", field=key[:40]
                )
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            field, reason = first_fault(error)
            raise VoiceError(
                f"{field} cannot be {values[field]!r:.40}: {reason[0].lower()}{reason[1:]}.",
                field=field,
            ) from error

    def given(self) -> dict[str, Any]:
        """The details that have a value."""
        return self.model_dump(exclude_none=True)


def read_details(path: Path) -> VoiceDetails:
    """Read a voice's TOML file. Raises VoiceError."""
    try:
        table = tomllib.loads(_plain_spaces(read_user_text(path)))
    except SettingsError as error:
        raise VoiceError(str(error)) from error
    except (ValueError, RecursionError) as error:
        raise VoiceError(
            f"This is not valid TOML: {error}.",
            'Write lines such as base = "alba" and speed = 0.8, '
            "with straight quotes and a decimal point.",
        ) from error
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = written.lower().replace("license", "licence")
        if key in values:
            raise VoiceError(f"{key} is given twice.", "Delete one of the lines.", field=key)
        values[key] = value
    _check_version(values.pop("version", FORMAT_VERSION))
    return VoiceDetails.parse(values)


def _check_version(written: object) -> None:
    match = re.fullmatch(r"([1-9][0-9]{0,8})(\.0)?", str(written))
    if match is None:
        raise VoiceError(
            f"version cannot be {written!r:.40}.", f"Write version = {FORMAT_VERSION}."
        )
    if int(match[1]) > FORMAT_VERSION:
        raise VoiceError(
            f"This voice is stored in version {match[1]} of the format, and this release reads "
            f"version {FORMAT_VERSION}.",
            "Upgrade wyoming-pockettts.",
        )


def format_details(details: VoiceDetails) -> bytes:
    """The content of a voice's TOML file."""
    import tomli_w

    return tomli_w.dumps({"version": FORMAT_VERSION, **details.given()}).encode()
