"""A stored voice: its name, its details in `<name>.toml`, and how those decide who speaks."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from wyoming_pockettts.engines.base import VoiceSource
from wyoming_pockettts.engines.registry import state_formats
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
                raise VoiceError(f"A voice has no detail named {key[:40]!r}.", cure, field=key[:40])
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            name, reason = first_fault(error)
            raise VoiceError(
                f"{name} cannot be {values[name]!r:.40}: {reason[0].lower()}{reason[1:]}.",
                field=name,
            ) from error

    def given(self) -> dict[str, Any]:
        """The details that have a value."""
        return self.model_dump(exclude_none=True)


def read_details(path: Path) -> VoiceDetails:
    """Read a voice's TOML file. Raises VoiceError."""
    try:
        table = tomllib.loads(_plain_spaces(read_user_text(path)))
    except SettingsError as error:
        raise VoiceError(error.cause, error.cure) from error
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


@dataclass(frozen=True)
class StoredVoice:
    """`details` include those that a stored base lends."""

    name: str
    details: VoiceDetails
    source: VoiceSource
    inherited: frozenset[str] = frozenset()  # Which of its details those are.
    # What was heard in its recording. Only a voice that was just added has them.
    warnings: tuple[str, ...] = field(default=(), compare=False)


def check_origin(details: VoiceDetails, *, has_source: bool) -> None:
    """Raise VoiceError unless exactly one thing says who speaks."""
    origins = {"a file": has_source, "base": details.base, "design": details.design}
    given = [origin for origin, value in origins.items() if value]
    if not given:
        raise VoiceError(
            "A voice needs a recording, a base voice or a design.", "Give one of them."
        )
    if len(given) > 1:
        raise VoiceError(
            f"A voice cannot have both {given[0]} and {given[1]}.", "Drop one.", field=given[1]
        )


def stored_voice(name: str, file: Path | None, details: VoiceDetails) -> StoredVoice:
    """The voice on its own, with any base taken for a preset."""
    if file is None:
        source = VoiceSource(preset=details.base, design=details.design)
    elif file.suffix.lower() in state_formats():
        source = VoiceSource(state=file)
    else:
        source = VoiceSource(sample=file, transcript=details.transcript)
    return StoredVoice(name, details, source)


def inherit(
    voice: StoredVoice, others: Iterable[StoredVoice], presets: Collection[str]
) -> StoredVoice:
    """A base may be a stored voice too. It lends its source, and its details as defaults."""
    if voice.details.base is None:
        return voice
    unseen = {name_key(other.name): other for other in others}
    unseen.pop(name_key(voice.name), None)
    root, values = voice, voice.details.given()
    while base := unseen.pop(name_key(root.details.base or ""), None):
        if root.details.base in presets and root.details.base != base.name:
            break  # alba is the preset, whoever else is called Alba.
        root = base
        lent = base.details.model_dump(exclude_none=True, exclude={"description", "design"})
        values = lent | values
    inherited = frozenset(values.keys() - voice.details.given().keys())
    return StoredVoice(voice.name, VoiceDetails(**values), root.source, inherited)
