"""Settings of the speech itself, shared by every command."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat, SecretStr, field_validator

from wyoming_pockettts.settings.base import SettingsGroup, UserPath
from wyoming_pockettts.system.machine import default_budget_mb
from wyoming_pockettts.system.network import split_address

MIN_SPEED, MAX_SPEED = 0.25, 4.0
MAX_VOLUME = 4.0
MAX_TEMPERATURE = 2.0
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 8000, 96000


def _default_data_dir() -> Path:
    home = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(home) / "wyoming-pockettts"


class ModelSettings(SettingsGroup):
    """Models and storage."""

    model: tuple[str, ...] = Field(
        default=(),
        description="A model to serve: a name, a folder, owner/repo[@revision], or auto for the "
        "best Pocket model of the language that this machine can stream. Default: auto, and any "
        "Pocket model or Piper voice that is on disk.",
    )
    extra_model: tuple[str, ...] = Field(
        default=(),
        description="A model to serve besides those. The Settings screen adds languages this way.",
    )
    voice: str | None = Field(
        default=None, description="The default voice. Default: the language's native voice."
    )
    language: str | None = Field(
        default=None,
        description="The default language, such as de. Default: that of the voice or the first "
        "model, else en.",
    )
    data_dir: UserPath = Field(
        default_factory=_default_data_dir,
        description="Where everything is stored. Default: ~/.local/share/wyoming-pockettts.",
    )
    piper_dir: tuple[UserPath, ...] = Field(
        default=(),
        description="A folder of Piper's voice files, besides the data dir. It is only read.",
    )
    piper_inference: dict[Literal["noise_scale", "noise_w", "length_scale"], NonNegativeFloat] = (
        Field(
            default_factory=dict,
            description="Overrides a Piper voice's own noise_scale, noise_w or length_scale, "
            "as NAME=VALUE.",
        )
    )
    voices_dir: UserPath | None = Field(
        default=None, description="The folder of your own voices. Default: voices in the data dir."
    )
    lexicon: UserPath | None = Field(
        default=None, description="Your pronunciations. Default: lexicon.txt in the data dir."
    )
    chimes_dir: UserPath | None = Field(
        default=None, description="The folder of your own chimes. Default: chimes in the data dir."
    )
    precision: Literal["auto", "float", "int8"] = Field(
        default="auto",
        description="auto uses int8 for each part of a Pocket model that passes a self-check.",
    )
    threads: int | None = Field(
        default=None, ge=1, le=256, description="Cores to use. Default: all that are allowed."
    )
    memory_budget_mb: int = Field(
        default_factory=default_budget_mb,
        ge=1,
        description="Memory for loaded Pocket and Piper models. Past it, the least recently used "
        "is unloaded. Default: a quarter of the machine's, or half of the container's if less.",
    )
    hf_token: SecretStr | None = Field(
        default=None, description="A Hugging Face token, needed for cloning. Default: HF_TOKEN."
    )
    local_files_only: bool = Field(default=False, description="Never download.")
    standby: bool = Field(
        default=True,
        description="Let Piper speak while no Pocket model can be loaded, if it is installed.",
    )
    debug: bool = Field(default=False, description="Log details, including the spoken text.")
    log_format: str = Field(
        default="%(asctime)s %(levelname)s %(message)s", description="The format of log lines."
    )

    @property
    def voices_folder(self) -> Path:
        return self.voices_dir or self.data_dir / "voices"

    @property
    def piper_folders(self) -> tuple[Path, ...]:
        return (self.data_dir, *self.piper_dir)

    @property
    def chimes_folder(self) -> Path:
        return self.chimes_dir or self.data_dir / "chimes"

    @property
    def lexicon_file(self) -> Path:
        return self.lexicon or self.data_dir / "lexicon.txt"

    @property
    def models_folder(self) -> Path:
        """Downloads. They can be fetched again."""
        return self.data_dir / "models"

    @property
    def cache_folder(self) -> Path:
        """Graphs, derived voice states and audio. They can be made again."""
        return self.data_dir / "cache"


class SoundSettings(SettingsGroup):
    """Sound."""

    speed: float = Field(
        default=1.0, ge=MIN_SPEED, le=MAX_SPEED, description="Speed, at the same pitch."
    )
    volume: float = Field(default=1.0, ge=0, le=MAX_VOLUME, description="Volume, as a factor.")
    temperature: float | None = Field(
        default=None,
        ge=0,
        le=MAX_TEMPERATURE,
        description="How much the delivery varies. Default: the model's own.",
    )
    seed: int | None = Field(
        default=None, ge=0, description="Makes the same text sound the same. Default: random."
    )
    instructions: str | None = Field(
        default=None, description="A speaking style or voice description, for Qwen3 models."
    )
    sentence_silence: float = Field(
        default=0.25, ge=0, le=10, description="Seconds of silence between sentences."
    )
    lead_in: float = Field(
        default=0.0,
        ge=0,
        le=10,
        description="Seconds of silence before a message, for speakers that wake slowly.",
    )
    tail: float = Field(default=0.0, ge=0, le=10, description="Seconds of silence after a message.")
    sample_rate: int | None = Field(
        default=None,
        ge=MIN_SAMPLE_RATE,
        le=MAX_SAMPLE_RATE,
        description="The output rate in Hz. Default: the model's.",
    )
    cache: bool = Field(default=True, description="Keep finished sentences on disk.")
    cache_phrases: UserPath | None = Field(
        default=None, description="A file of phrases, one per line, to cache at start."
    )
    listener: str | None = Field(
        default=None,
        description="A Wyoming speech-to-text service that checks our speech, as tcp://HOST:PORT, "
        "or off. Default: none; the add-on uses the Whisper add-on.",
    )

    @field_validator("listener")
    @classmethod
    def _check_listener(cls, listener: str | None) -> str | None:
        address = (listener or "").strip().lower().removeprefix("tcp://").rstrip("/")
        # The page keeps the address of one that is switched off, as "off ADDRESS".
        if not address or address.split()[0] == "off":
            return "off" if address else None
        try:
            split_address(address)
        except ValueError:
            raise ValueError("use tcp://HOST:PORT, such as tcp://192.168.1.5:10300") from None
        return f"tcp://{address}"

    @property
    def listener_uri(self) -> str | None:
        return None if self.listener == "off" else self.listener


class LimitSettings(SettingsGroup):
    """Limits."""

    max_text_chars: int = Field(default=20_000, ge=1, description="Characters per request.")
    max_job_chars: int = Field(default=500_000, ge=1, description="Characters per job.")
    max_requests: int = Field(default=64, ge=1, description="Requests speaking or waiting.")
    max_connections: int = Field(default=256, ge=1, description="Open connections per port.")
    max_event_bytes: int = Field(
        default=2**20, ge=1024, description="A Wyoming header line, event data or payload."
    )
    idle_timeout: float = Field(
        default=600.0, gt=0, description="Seconds before a silent connection is closed."
    )
    write_timeout: float = Field(
        default=60.0, gt=0, description="Seconds before a reader that takes nothing is dropped."
    )
    max_upload_mb: int = Field(default=50, ge=1, description="The size of a voice sample, in MiB.")
    max_upload_seconds: float = Field(
        default=600.0, gt=0, description="The length of a voice sample, in seconds."
    )
    max_pause: float = Field(default=30.0, gt=0, description="One pause, in seconds.")
    max_nesting: int = Field(default=32, ge=1, description="Levels of nested markup.")
    max_cache_mb: int = Field(default=256, ge=1, description="The audio cache, in MiB.")
